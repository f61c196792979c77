//! One trace under one way of scaling.

use std::time::Duration;

use queuewake_core::History;

use super::hpa::{self, Hpa};
use super::traffic::{Job, Trace};
use super::workers::Workers;
use crate::api::{Metric, Milli, Now};
use crate::scaling::Target;
use crate::scaling::rule::{Policy, Reader, Rule, answer};
use crate::scaling::sizing::{ColdStart, Goal, NotDraining, Sizer};

/// What the HPA reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scaling {
    MaxWait,
    /// The same, with queuewake restarted every so many seconds.
    MaxWaitWithRestarts(u32),
    DepthTarget(u64),
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub pod_seconds: u64,
    pub p95_wait: f64,
    /// In each second.
    pub replicas: Vec<u32>,
    pub not_draining: Vec<Option<NotDraining>>,
}

impl Outcome {
    pub fn of(workers: Workers) -> Self {
        let pod_seconds = workers.pod_seconds;
        let mut waits = workers.all_waits();
        let rank = waits.len() * 95 / 100;
        Self { pod_seconds, p95_wait: *waits.select_nth_unstable_by(rank, f64::total_cmp).1, ..Self::default() }
    }
}

pub fn run(trace: &Trace, jobs: &[Job], scaling: Scaling) -> Outcome {
    let seconds = |count: u32| Duration::from_secs(count.into());
    let (metric, target) = match scaling {
        Scaling::MaxWait | Scaling::MaxWaitWithRestarts(_) => (Metric::DesiredReplicas, 1),
        Scaling::DepthTarget(target) => (Metric::Depth, target),
    };
    let goal = Goal { max_wait: seconds(trace.max_wait), longest_job: Duration::from_mins(15) };
    let cold_start = ColdStart { total: seconds(trace.cold_start), after_ready: Duration::ZERO };
    let linger = Some(seconds(30).max(Duration::from_secs_f64(1.5 * trace.job_seconds)));
    let policy = Policy { max_sample_age: seconds(60), linger, ..Policy::default() };
    let mut rule = Rule::new(policy, Now::at(Duration::ZERO).mono);
    let (mut history, mut sizer) = (History::default(), Sizer::default());
    let (mut workers, mut hpa) = (Workers::new(trace, jobs), Hpa::new(trace.max_replicas));
    let (mut replicas, mut not_draining) = (Vec::new(), Vec::new());

    for second in 0..trace.seconds {
        let now = Now::at(seconds(second));
        if let Scaling::MaxWaitWithRestarts(period) = scaling
            && second % period == 0
            && let Some(learned) = sizer.learned()
        {
            (history, sizer) =
                (History::default(), Sizer::resume(learned, sizer.arrival_rate(), sizer.slow_at(), now.mono));
        }
        let reading = history.observe(workers.sample(), now.mono, now.mono);
        let pods = workers.pods();
        let sizing =
            (metric == Metric::DesiredReplicas).then(|| sizer.observe(&reading, pods, goal, cold_start, now.mono));
        rule.read(&reading, sizing.map(|sizing| sizing.replicas), now.mono, now.mono);
        if reading.finished != Some(0) {
            rule.saw_traffic(now.mono);
        }

        if pods.replicas == 0 && reading.has_work() {
            workers.scale(1);
        } else if second % hpa::PERIOD == 7 {
            let reader = Reader {
                hpa: "worker",
                target: Target::AverageValue(Milli::count(target)),
                min_replicas: 0,
                replicas: Some(pods.replicas),
                working_pods: pods.ready,
                busy_replicas: 0,
                is_just_woken: false,
                has_failed_canary: false,
            };
            let served = answer(&[("jobs", &rule)], metric, &[reader], now).unwrap()[0].value;
            workers.scale(hpa.sync(served.0 as f64 / Milli::count(target).0 as f64, pods.replicas));
        }
        replicas.push(workers.pods().replicas);
        not_draining.push(sizing.and_then(|sizing| sizing.not_draining));
        workers.run_a_second();
    }
    Outcome { replicas, not_draining, ..Outcome::of(workers) }
}
