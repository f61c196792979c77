//! What an autoscaler costs, and how fast it is, while its workloads sleep.
//! `docs/reference/performance.md` has the method.

mod case;
mod contender;
mod reads;
mod report;

use std::path::Path;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

use self::case::Case;
pub use self::contender::{USER, count};
use crate::target::Target;
use crate::{keda, machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Broker {
    Redis,
    Rabbitmq,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Who {
    Queuewake,
    Keda,
}

#[derive(Args)]
pub struct Options {
    /// The numbers of signals to measure at
    #[arg(long, value_delimiter = ',', default_value = "0,100,1000,10000")]
    signals: Vec<usize>,
    /// The brokers to measure on
    #[arg(long, value_delimiter = ',', default_value = "redis,rabbitmq")]
    brokers: Vec<Broker>,
    /// The controller manager's limit of requests a second. 70 syncs 1,000 HPAs in each period, and 20 is stock
    #[arg(long, default_value_t = 70, value_parser = value_parser!(u32).range(1..))]
    hpa_qps: u32,
    /// Measure only this one [default: queuewake, and KEDA if QUEUEWAKE_BENCH_KEDA names its folder]
    #[arg(long)]
    only: Option<Who>,
}

pub async fn run(queuewake: &Path, options: &Options) -> Result<Vec<Target>> {
    let release = keda::Release::from_environment()?.filter(|_| options.only != Some(Who::Queuewake));
    let mut contenders = vec![None];
    if options.only == Some(Who::Keda) {
        release.as_ref().with_context(|| format!("to measure KEDA, set {} to its folder", keda::FOLDER))?;
        contenders.clear();
    }
    if release.is_some() {
        keda::isolate()?;
        contenders.push(release.as_ref());
    }
    report::print_head();
    let mut rows = Vec::new();
    for keda in contenders {
        for &broker in &options.brokers {
            for &signals in &options.signals {
                let row = Case { queuewake, keda, broker, signals, hpa_qps: options.hpa_qps }.measure().await;
                let row = row.with_context(|| format!("{signals} signals on {broker:?}"))?;
                println!("{row}");
                rows.push(row);
            }
        }
    }
    println!("\n{}; load {}", machine::hardware(), machine::load());
    Ok(report::targets(&rows))
}
