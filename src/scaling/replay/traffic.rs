//! The traces: when jobs come, how long each takes, and what the workers and their broker are like.

use std::f64::consts::PI;
use std::ops::Range;

use fastrand::Rng;

pub const HOUR: u32 = 3600;

/// What the broker shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A live count of arrivals, as in a Redis stream.
    Stream,
    /// The same, renewed every 5 s.
    RabbitMq,
    /// With no limit on the prefetch, every item is in flight as soon as there is a pod.
    UnlimitedPrefetch,
    /// Arrivals are counted only while the list does not turn over, as with RQ or Sidekiq.
    List,
    /// The same, and running jobs are unseen.
    BareList,
}

/// What happens to the workers for a while.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    None,
    /// From that second on, jobs take so many times as long.
    Slower(u32, f64),
    /// No job makes any progress.
    Outage(Range<u32>),
    /// All pods together do no more than this many would.
    Bottleneck(Range<u32>, f64),
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub name: &'static str,
    pub seconds: u32,
    /// The pods that the work arriving in this second would keep busy.
    pub load: fn(u32) -> f64,
    pub job_seconds: f64,
    pub concurrency: u32,
    pub cold_start: u32,
    pub max_wait: u32,
    pub max_replicas: u32,
    pub source: Source,
    pub trouble: Trouble,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub arrives: f64,
    pub seconds: f64,
}

impl Trace {
    /// A flow that needs four pods.
    pub fn steady() -> Self {
        Self {
            name: "steady",
            seconds: 2 * HOUR,
            load: |_| 3.5,
            job_seconds: 1.0,
            concurrency: 1,
            cold_start: 15,
            max_wait: 60,
            max_replicas: 50,
            source: Source::Stream,
            trouble: Trouble::None,
            seed: 1,
        }
    }

    /// Ten times the flow for five minutes in each half hour.
    pub fn bursts() -> Self {
        Self { name: "bursts", load: |second| if second % 1800 >= 1500 { 15.0 } else { 1.5 }, ..Self::steady() }
    }

    /// Ten minutes of one pod's work at once, in each half hour, and nothing else.
    pub fn batches() -> Self {
        Self { name: "batches", load: |second| if second % 1800 == 60 { 600.0 } else { 0.0 }, ..Self::steady() }
    }

    /// From no work to twelve pods' and back, in a day of six hours.
    pub fn daily() -> Self {
        let load = |second| (13.0 * (PI * f64::from(second) / f64::from(6 * HOUR)).sin().powi(2) - 1.0).max(0.0);
        Self { name: "daily curve", seconds: 6 * HOUR, load, ..Self::steady() }
    }

    pub fn slow_down() -> Self {
        Self { name: "slow-down", trouble: Trouble::Slower(HOUR, 3.0), ..Self::steady() }
    }

    pub fn outage() -> Self {
        Self { name: "outage", trouble: Trouble::Outage(HOUR..HOUR + 900), ..Self::steady() }
    }

    /// Arrivals are random, and a job takes from a half to one and a half times the mean.
    pub fn jobs(&self) -> Vec<Job> {
        let mut rng = Rng::with_seed(self.seed);
        let mut jobs = Vec::new();
        for second in 0..self.seconds {
            let rate = (self.load)(second) * f64::from(self.concurrency) / self.job_seconds;
            let slowness = match self.trouble {
                Trouble::Slower(from, times) if second >= from => times,
                _ => 1.0,
            };
            let mut offset = 0.0;
            loop {
                offset -= (1.0 - rng.f64()).ln() / rate;
                if offset.is_nan() || offset >= 1.0 {
                    break;
                }
                let seconds = self.job_seconds * slowness * (0.5 + rng.f64());
                jobs.push(Job { arrives: f64::from(second) + offset, seconds });
            }
        }
        jobs
    }

    /// How fast each of this many pods works in that second.
    pub fn speed(&self, second: u32, pods: usize) -> f64 {
        match &self.trouble {
            Trouble::Outage(during) if during.contains(&second) => 0.0,
            Trouble::Bottleneck(during, most) if during.contains(&second) => (most / pods as f64).min(1.0),
            _ => 1.0,
        }
    }
}
