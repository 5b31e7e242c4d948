//! kubectl runs a program of this name to complete a plugin's arguments. The plugin beside it does the work.

use std::{
    env, io,
    process::{Command, Stdio},
};

fn main() -> io::Result<()> {
    let plugin = env::current_exe()?
        .canonicalize()?
        .with_file_name(format!("kubectl-tend{}", env::consts::EXE_SUFFIX));
    // A warning would garble the line that is being typed.
    Command::new(plugin)
        .args(["complete", "--"])
        .args(env::args_os().skip(1))
        .stderr(Stdio::null())
        .status()
        .map(drop)
}
