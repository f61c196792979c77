//! The command line.

mod canary;
mod completions;
mod connection;
mod crds;
mod doctor;
mod import;
mod init;
pub mod manifest;
mod output;
mod passwords;
mod probe;
mod serve;
mod served_value;
mod status;
mod threads;
mod wake;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Lets the stock HPA take queue workers to zero replicas and back.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit status: 0 fine, 1 a signal could not be read or a check failed, 2 bad input or usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the metrics adapter
    Serve(Box<serve::Args>),
    /// Print the manifests that let a worker sleep, or list the queues on a broker
    Init(Box<init::Args>),
    /// Read each QueueSignal in some files once, with no cluster
    Probe(probe::Args),
    /// Show each signal, its workload and its wakes
    Status(status::Args),
    /// Raise sleeping workloads to one replica, and wait for them
    Wake(wake::Args),
    /// See whether scale-to-zero is safe, and pays, for a workload
    #[command(subcommand)]
    Canary(canary::Command),
    /// Convert the manifests of another autoscaler
    #[command(subcommand)]
    Import(import::Command),
    /// Find what keeps a workload from scaling, with the cause and the fix
    Doctor(doctor::Args),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    passwords::refuse_misplaced(std::env::args_os()).and_then(|()| run(parse().command)).unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(2)
    })
}

/// As a kubectl plugin, help and errors name the command as the user typed it.
fn parse() -> Cli {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-queuewake");
    let command = if is_plugin { Cli::command().bin_name("kubectl queuewake") } else { Cli::command() };
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let runtime = threads::build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Init(args) => init::run(*args).await,
            Command::Probe(args) => probe::run(args).await,
            Command::Status(args) => status::run(args).await,
            Command::Wake(args) => wake::run(args).await,
            Command::Canary(command) => canary::run(command).await,
            Command::Completions(args) => completions::run(&args, Cli::command()),
            Command::Import(command) => import::run(command),
            Command::Doctor(args) => doctor::run(args).await,
            Command::Crds => crds::run(),
        }
    });
    // A name lookup cannot be cancelled, and must not keep the process.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_of_every_command_are_consistent() {
        Cli::command().debug_assert();
    }
}
