//! Runs the real stack under seeded faults and traffic, records what happens, and has the checker judge it.

mod canaries;
mod check;
mod churn;
mod frameworks;
mod history;
mod inject;
mod network;
mod observe;
mod plan;
mod queues;
mod replica;
mod requeue;
mod stack;
mod traffic;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use futures::future::{join_all, select_all};
use queuewake_lab::{example, with_long_timeout, within};
use tokio::time::sleep;

use crate::check::Rule;
use crate::history::{History, Recorder, Time};
use crate::queues::Queue;
use crate::stack::Stack;

/// Traffic without faults, whose samples are the baseline for growth.
const WARM_UP: Duration = Duration::from_secs(10);

/// For the last work to be done and every workload to sleep. A framework may have three long jobs left,
/// and Kubernetes' own controllers back off for up to a minute.
const SETTLE: Duration = Duration::from_secs(240);

/// A framework's worker lingers for 30 s, so in a shorter run it would hardly sleep.
const FRAMEWORKS_FROM_MINUTES: u32 = 5;

#[derive(Parser)]
#[command(about = "Runs the real stack under faults, and checks what queuewake promises")]
struct Arguments {
    /// Decides the faults and the traffic [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// For how long faults and traffic go on. Starting and settling add about a minute
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1440))]
    minutes: u32,
    /// The queuewake to run [default: the one built with this program]
    #[arg(long, value_name = "FILE")]
    queuewake: Option<PathBuf>,
    /// Write all that was recorded to this file, as JSON
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Succeed only if each of these rules is broken, to prove the checker on a faulty build
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    expect: Vec<Rule>,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let (seed, minutes) = (arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), arguments.minutes);
    let queuewake = arguments.queuewake.unwrap_or_else(|| example("soak").with_file_name("../queuewake"));
    ensure!(queuewake.is_file(), "{} is missing: run `make build`, or correct --queuewake", queuewake.display());
    println!("Soak with --seed {seed} --minutes {minutes}. Starting the servers, on loopback.");

    // Any wait may have to outlast a fault.
    let soak = async {
        run(&Stack::start(&queuewake, minutes >= FRAMEWORKS_FROM_MINUTES).await, seed, Time::from(minutes * 60)).await
    };
    let history = with_long_timeout(soak).await;
    let verdict = check::check(&history);
    println!("\nSeed {seed}\n{verdict}");
    if let Some(path) = arguments.history {
        let written = std::fs::write(&path, serde_json::to_vec(&history)?);
        written.with_context(|| format!("cannot write --history {}", path.display()))?;
    }
    let mut passed = verdict.violations.is_empty() == arguments.expect.is_empty();
    for rule in arguments.expect {
        let caught = verdict.violations.iter().any(|(broken, _)| *broken == rule);
        println!("{rule:?} was expected, and was {}.", if caught { "caught" } else { "NOT caught" });
        passed &= caught;
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn run(stack: &Stack, seed: u64, length: Time) -> History {
    let (recorder, mut rng) = (&Recorder::start(), Rng::with_seed(seed));
    let producers = Queue::ALL.map(|queue| Box::pin(traffic::produce(stack, recorder, queue, rng.fork())));
    let story = async {
        tokio::select! {
            () = cause_faults(stack, recorder, seed, length) => {}
            (never, ..) = select_all(producers) => match never {},
            never = frameworks::produce(&stack.frameworks, recorder, stack.job_records(), rng.fork()) => match never {},
        }
        recorder.say("traffic has ended");
        settle(stack, recorder).await;
        traffic::send_last_messages(stack, recorder).await;
        settle(stack, recorder).await;
    };
    tokio::select! {
        () = story => {}
        never = observe::follow_replicas(stack, recorder) => match never {},
        never = replica::supervise(stack, recorder, 0) => match never {},
        never = replica::supervise(stack, recorder, 1) => match never {},
        never = canaries::follow(stack, recorder) => match never {},
        never = requeue::requeue(stack) => match never {},
        never = churn::churn(stack) => match never {},
    }
    for (index, adapter) in stack.replicas.iter().enumerate() {
        let adapter = adapter.lock().await;
        replica::record_life(recorder, index, &adapter, adapter.process().exit_status());
    }
    History { end: recorder.now(), ..std::mem::take(&mut recorder.history()) }
}

async fn cause_faults(stack: &Stack, recorder: &Recorder, seed: u64, length: Time) {
    let left = || Duration::from_secs_f64((length - recorder.now()).max(0.0));
    sleep(WARM_UP).await;
    for episode in plan::episodes(seed).take_while(|episode| episode.seconds() < left().as_secs()) {
        join_all(episode.steps.iter().map(|step| inject::inject(stack, recorder, *step))).await;
        sleep(Duration::from_secs(episode.calm).min(left())).await;
    }
    sleep(left()).await;
}

async fn settle(stack: &Stack, recorder: &Recorder) {
    let settled = within(SETTLE, "all is done and asleep", async || {
        observe::read_journal(stack, recorder);
        frameworks::read_records(recorder);
        ensure!(check::leftovers(&recorder.history()).is_empty());
        Ok(())
    });
    // The checker says what is left.
    let _ = settled.await;
}
