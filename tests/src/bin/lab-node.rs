//! Holds the one-node cluster that tests share, and prints its administrator's token when it is ready.

fn main() {
    tend_lab::node::with_own_node(|cluster| {
        println!("{}", cluster.token());
        loop {
            std::thread::park();
        }
    });
}
