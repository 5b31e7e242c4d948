//! The `kubectl tend` plugin.

fn main() -> std::process::ExitCode {
    kubectl_tend::cli::main()
}
