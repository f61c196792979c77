//! `make bench BENCH=replay`: `maxWait` beside the oracle and the fixed depth targets.

use super::oracle;
use super::run::{Outcome, Scaling, run};
use super::traffic::{HOUR, Trace};

const DEPTH_TARGETS: [u64; 14] = [1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100, 300, 1000, 3000];
const MOST_OVER_THE_ORACLE: f64 = 1.25;

struct Row {
    trace: Trace,
    ours: Outcome,
    oracle: Outcome,
    /// In the order of [`DEPTH_TARGETS`].
    depth_targets: Vec<Outcome>,
}

impl Row {
    fn of(trace: Trace) -> Self {
        let jobs = trace.jobs();
        Self {
            ours: run(&trace, &jobs, Scaling::MaxWait),
            oracle: oracle::best(&trace, &jobs),
            depth_targets: DEPTH_TARGETS.map(|target| run(&trace, &jobs, Scaling::DepthTarget(target))).into(),
            trace,
        }
    }

    fn keeps_the_wait(&self, outcome: &Outcome) -> bool {
        outcome.p95_wait <= oracle::limit(&self.trace)
    }

    fn print(&self) {
        let show = |outcome: &Outcome| format!("{}, {:.0} s", outcome.pod_seconds, outcome.p95_wait);
        let keeping = DEPTH_TARGETS.iter().zip(&self.depth_targets).filter(|(_, it)| self.keeps_the_wait(it));
        let best = keeping.min_by_key(|(_, outcome)| outcome.pod_seconds);
        let best = best.map_or("none keeps the wait".into(), |(target, it)| format!("{} (at {target})", show(it)));
        let (name, ours, oracle) = (self.trace.name, show(&self.ours), show(&self.oracle));
        println!("| {name} | {ours} | {oracle} | {:.2} | {best} |", self.over_the_oracle());
    }

    fn over_the_oracle(&self) -> f64 {
        self.ours.pod_seconds as f64 / self.oracle.pod_seconds as f64
    }
}

#[test]
#[ignore = "a benchmark"]
fn benchmark() {
    let traces = [
        Trace::steady(),
        Trace { name: "steady, 10 ms jobs", job_seconds: 0.01, seconds: HOUR, ..Trace::steady() },
        Trace { name: "steady, 10 min jobs", job_seconds: 600.0, seconds: 12 * HOUR, ..Trace::steady() },
        Trace::bursts(),
        Trace { name: "bursts, cold start 60 s", cold_start: 60, ..Trace::bursts() },
        Trace::batches(),
        Trace::daily(),
        Trace::slow_down(),
        Trace::outage(),
    ];
    println!("\nPod-seconds and p95 wait, with maxWait: 60s\n");
    println!("| Traffic | `maxWait` | Oracle | Ratio | Best depth target |\n|---|---|---|---|---|");
    let rows = traces.map(|trace| {
        let row = Row::of(trace);
        row.print();
        row
    });
    println!();

    let mut targets = Vec::new();
    for row in &rows {
        let (name, wait, ratio) = (row.trace.name, row.ours.p95_wait, row.over_the_oracle());
        let limit = oracle::limit(&row.trace);
        targets.push((row.keeps_the_wait(&row.ours), format!("{name}: p95 {wait:.0} s, limit {limit} s")));
        targets.push((ratio <= MOST_OVER_THE_ORACLE, format!("{name}: {ratio:.2} times the oracle's pod-seconds")));
    }
    // A depth target has to keep the wait wherever `maxWait` does.
    let ours: u64 = rows.iter().map(|row| row.ours.pod_seconds).sum();
    for (index, target) in DEPTH_TARGETS.iter().enumerate() {
        if rows.iter().all(|row| row.keeps_the_wait(&row.depth_targets[index]) || !row.keeps_the_wait(&row.ours)) {
            let theirs: u64 = rows.iter().map(|row| row.depth_targets[index].pod_seconds).sum();
            targets.push((
                ours < theirs,
                format!("all traces: {ours} pod-seconds, and {theirs} at a depth target of {target}"),
            ));
        }
    }
    for (is_met, claim) in &targets {
        println!("{:<7} {claim}", if *is_met { "met" } else { "MISSED" });
    }
    assert!(targets.iter().all(|(is_met, _)| *is_met), "a target was missed");
}
