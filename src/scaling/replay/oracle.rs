//! What is possible for someone who knows every job in advance.
//!
//! The oracle starts pods a cold start before they are needed, and in steps of any size. It keeps each for the HPA's
//! scale-down window. Its schedule is the cheapest of a family, and so not proven to be the cheapest of all.

use super::hpa::{PERIOD, SCALE_DOWN_WINDOW};
use super::run::Outcome;
use super::traffic::{Job, Trace, Trouble};
use super::workers::Workers;

/// The cheapest schedule that keeps the p95 within `maxWait`, or where none does, the cheapest that keeps up.
pub fn best(trace: &Trace, jobs: &[Job]) -> Outcome {
    let work = work_by_second(trace, jobs);
    let mut outcomes = Vec::new();
    for spread in [trace.max_wait / 2, trace.max_wait, 2 * trace.max_wait, 5 * trace.max_wait] {
        let (mut too_low, mut enough) = (0.5, 4.0);
        for _ in 0..8 {
            let factor = f64::midpoint(too_low, enough);
            let outcome = follow(trace, jobs, &schedule(trace, &work, spread as usize, factor));
            if outcome.p95_wait <= limit(trace) {
                enough = factor;
                outcomes.push(outcome);
            } else {
                too_low = factor;
            }
        }
    }
    outcomes.into_iter().min_by_key(|outcome| outcome.pod_seconds).expect("some schedule keeps up")
}

/// No number of pods shortens an outage.
pub fn limit(trace: &Trace) -> f64 {
    let outage = if let Trouble::Outage(during) = &trace.trouble { during.len() } else { 0 };
    f64::from(trace.max_wait).max(outage as f64)
}

/// The pod-seconds of work that become possible in each second.
fn work_by_second(trace: &Trace, jobs: &[Job]) -> Vec<f64> {
    let mut work = vec![0.0; trace.seconds as usize];
    for job in jobs {
        let second = match &trace.trouble {
            Trouble::Outage(during) if during.contains(&(job.arrives as u32)) => during.end,
            _ => job.arrives as u32,
        };
        work[second as usize] += job.seconds / f64::from(trace.concurrency);
    }
    work
}

/// The pods to have at work in each of the HPA's periods, if each job is spread over the seconds after it arrives.
fn schedule(trace: &Trace, work: &[f64], spread: usize, factor: f64) -> Vec<u32> {
    let spread = spread.max(trace.job_seconds as usize);
    // A longer spread looks both ways, or the pods would come too late.
    let ahead = spread.saturating_sub((trace.max_wait as usize).max(trace.job_seconds as usize)) / 2;
    let pods_at = |second: usize| {
        let end = second + PERIOD as usize + ahead;
        let near: f64 = work[end.saturating_sub(spread).min(work.len())..end.min(work.len())].iter().sum();
        ((factor * near / spread as f64).ceil() as u32).min(trace.max_replicas)
    };
    (0..work.len()).step_by(PERIOD as usize).map(pods_at).collect()
}

fn follow(trace: &Trace, jobs: &[Job], schedule: &[u32]) -> Outcome {
    let mut workers = Workers::new(trace, jobs);
    let lead = trace.cold_start.div_ceil(PERIOD) as usize;
    let window = (SCALE_DOWN_WINDOW / PERIOD) as usize;
    for period in 0..schedule.len() {
        let asked = &schedule[(period + lead + 1).saturating_sub(window)..(period + lead + 1).min(schedule.len())];
        workers.scale(asked.iter().copied().max().unwrap_or(0));
        (0..PERIOD).for_each(|_| workers.run_a_second());
    }
    Outcome::of(workers)
}
