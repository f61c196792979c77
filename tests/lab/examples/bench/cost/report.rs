//! The table, and the targets.

use std::fmt;
use std::time::Duration;

use super::Broker;
use super::case::{BURST, FULL};
use super::reads::{A_SECOND, Reads};
use crate::latencies::{Latencies, show};
use crate::target::Target;

pub struct Row {
    pub is_keda: bool,
    pub broker: Broker,
    pub signals: usize,
    pub ready: Option<Duration>,
    pub used: Use,
    pub reads: Reads,
    pub wakes: Latencies,
    pub burst: Option<Burst>,
    pub outage: Option<Outage>,
}

/// In MiB, millicores, and writes a minute.
pub struct Use {
    pub resident: f64,
    pub peak: f64,
    pub cpu: f64,
    pub broker_cpu: f64,
    pub connections: usize,
    pub lease_writes: f64,
    pub other_writes: f64,
    pub fresh: usize,
}

pub struct Burst {
    pub took: Duration,
    pub floor: Duration,
}

/// Reads with the broker down. "Alone" is with the HPA controller frozen.
pub struct Outage {
    pub reads: Reads,
    pub alone: Reads,
    pub alone_before: Reads,
}

pub fn print_head() {
    let use_ = "MiB (peak) | Millicores | Connections | Broker's millicores | Writes a minute: Lease + other";
    println!("| | Broker | Signals | {use_} | Read p50 / p99 | Wake p50 / p95 | Ready |\n{}|", "|---".repeat(11));
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Use { resident, peak, cpu, broker_cpu, connections, lease_writes, other_writes, .. } = self.used;
        write!(f, "| {} | {:?} | {} ", if self.is_keda { "KEDA" } else { "queuewake" }, self.broker, self.signals)?;
        write!(f, "| {resident:.1} ({peak:.0}) | {cpu:.0} | {connections} | {broker_cpu:.0} ")?;
        write!(f, "| {lease_writes:.0} + {other_writes:.0} | {} / {}", show(self.reads.p50), show(self.reads.p99))?;
        if !keeps_up(&self.reads) {
            write!(f, " at {:.0} a second", self.reads.a_second)?;
        }
        let [p50, p95] = [50, 95].map(|percent| show(self.wakes.percentile(percent)));
        write!(f, " | {p50} / {p95} | {} |", self.ready.map(show).unwrap_or_default())
    }
}

fn keeps_up(reads: &Reads) -> bool {
    reads.a_second >= 0.98 * f64::from(A_SECOND)
}

pub fn targets(rows: &[Row]) -> Vec<Target> {
    let mut targets = Vec::new();
    for row in rows.iter().filter(|row| !row.is_keda) {
        let beside = |signals| rows.iter().find(|it| !it.is_keda && it.broker == row.broker && it.signals == signals);
        let what = |part: &str| format!("{:?}, {} signals: {part}", row.broker, row.signals);
        let at_most = |part: &str, measured: f64, limit: f64| Target::up_to(&what(part), measured, limit);
        let fast = |part: &str, reads: &Reads, alone: &Reads| {
            let target = Target::at_most(&what(part), reads.p99, Duration::from_millis(2));
            let claim = format!("{} ({} with the HPA controller frozen)", target.claim, show(alone.p99));
            Target { claim, met: target.met && keeps_up(reads) }
        };
        let used = &row.used;
        targets.push(at_most(
            "stale signals and lost wakes",
            (row.signals.abs_diff(used.fresh) + row.wakes.lost()) as f64,
            0.0,
        ));
        if row.signals == 0 {
            targets.push(at_most("MiB", used.resident, 20.0));
        }
        if row.signals == FULL && row.broker == Broker::Redis {
            targets.push(at_most("MiB", used.resident, 45.0));
            targets.push(at_most("millicores", used.cpu, 30.0));
            targets.push(at_most("connections", used.connections as f64, 3.0));
            targets.push(at_most("status and Event writes", used.other_writes, 0.0));
            let limit = beside(0).map(|one| one.wakes.percentile(95).saturating_mul(2));
            targets.extend(limit.map(|limit| Target::at_most(&what("wake p95"), row.wakes.percentile(95), limit)));
        }
        if let Some(outage) = &row.outage {
            targets.push(fast("read p99", &row.reads, &outage.alone_before));
            targets.push(fast("read p99 with the broker down", &outage.reads, &outage.alone));
        }
        if let Some(Burst { took, floor }) = row.burst {
            let limit = floor.saturating_add(floor / 2);
            targets.push(Target::at_most(&what(&format!("{BURST} wakes at once")), took, limit));
        }
        if row.signals == 10 * FULL {
            if let Some(Row { used: tenth, .. }) = beside(FULL) {
                targets.push(at_most("MiB", used.resident, 10.0 * tenth.resident));
                targets.push(at_most("millicores", used.cpu, 10.0 * tenth.cpu));
            }
            targets.extend(row.ready.map(|ready| Target::at_most(&what("ready"), ready, Duration::from_secs(15))));
        }
    }
    targets
}
