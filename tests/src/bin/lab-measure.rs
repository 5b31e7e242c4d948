//! Runs a command and prints its wall time in nanoseconds and its peak memory in bytes.
//!
//! A process inherits the peak of the one that started it, so the starter has to be this small.

use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use wait4::Wait4;

fn main() -> std::io::Result<ExitCode> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdout(Stdio::null());
    let start = Instant::now();
    let usage = command.spawn()?.wait4()?;
    println!("{} {}", start.elapsed().as_nanos(), usage.rusage.maxrss);
    Ok(if usage.status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
