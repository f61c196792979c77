//! Benchmarks on the lab's real servers. A suite is a module and a subcommand: it prints its figures and returns its
//! targets.

mod cost;
mod fleet;
mod keda;
mod latencies;
mod machine;
mod max_wait;
mod observer;
mod queues;
mod scenario;
mod schedule;
mod target;
mod tenants;
mod usage;
mod wake;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use queuewake_lab::{example, with_long_timeout};

use crate::target::Target;

#[derive(Parser)]
#[command(about = "Measures queuewake on real servers, and fails if a target is missed")]
struct Arguments {
    /// The queuewake to measure [default: the one built with this program]
    #[arg(long, global = true)]
    queuewake: Option<PathBuf>,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Subcommand)]
enum Suite {
    /// The time from a message to `spec.replicas` above 0
    Wake(wake::Options),
    /// Memory, CPU, connections, writes and latencies, by the number of sleeping signals
    Cost(cost::Options),
    /// The fleet that `init` writes, with Secrets and canaries: asleep, locked out, and busy with pods that come and go
    Fleet(tenants::Options),
    /// CPU and memory with a million scheduled Sidekiq jobs
    Schedule,
    /// Pod-seconds and waits with maxWait on the real HPA. It takes 16 minutes
    MaxWait,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match with_long_timeout(run(Arguments::parse())).await {
        Ok(targets) => {
            println!();
            targets.iter().for_each(|target| println!("{target}"));
            if targets.iter().all(|target| target.met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            eprintln!("The benchmark could not run: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn run(arguments: Arguments) -> Result<Vec<Target>> {
    let queuewake = arguments.queuewake.unwrap_or_else(|| example("bench").with_file_name("../queuewake"));
    ensure!(queuewake.is_file(), "{} is missing: run `make bench`, or pass --queuewake", queuewake.display());
    if cfg!(debug_assertions) {
        println!("This is a debug build, so its figures mean little. `make bench` makes an optimized one.");
    }
    match arguments.suite {
        Suite::Cost(options) => cost::run(&queuewake, &options).await,
        Suite::Fleet(options) => tenants::run(&queuewake, &options).await,
        Suite::MaxWait => max_wait::run(&queuewake).await,
        Suite::Schedule => schedule::run(&queuewake).await,
        Suite::Wake(options) => wake::run(&queuewake, &options).await,
    }
}
