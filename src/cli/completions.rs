//! `queuewake completions`.

use std::process::ExitCode;

use super::output;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  source <(queuewake completions bash)
  queuewake completions fish > ~/.config/fish/completions/queuewake.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The library panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "queuewake", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
