//! The table, and the targets.

use std::time::Duration;

use crate::latencies::{Latencies, show};
use crate::scenario::Scenario;
use crate::target::Target;

/// RabbitMQ has to be polled, so its target allows for a poll and a read.
const POLL_ALLOWANCE: Duration = Duration::from_millis(150);

pub struct Outcome {
    pub scenario: Scenario,
    pub wakes: Latencies,
    /// The bare writes that were made between these wakes.
    pub floor: Option<Latencies>,
}

pub fn print_table(outcomes: &[Outcome]) {
    let row = |title: &str, [count, lost, p50, p95, max]: [String; 5]| {
        println!("{title:<26} {count:>5} {lost:>5} {p50:>10} {p95:>10} {max:>10}");
    };
    let cells = |latencies: &Latencies| {
        let [p50, p95, max] = [50, 95, 100].map(|percent| show(latencies.percentile(percent)));
        [latencies.count().to_string(), latencies.lost().to_string(), p50, p95, max]
    };
    row("Message to replicas", ["wakes", "lost", "p50", "p95", "max"].map(str::to_owned));
    for outcome in outcomes {
        row(outcome.scenario.title(), cells(&outcome.wakes));
        if let Some(floor) = &outcome.floor {
            row("  the floor meanwhile", cells(floor));
        }
    }
}

pub fn targets(outcomes: &[Outcome]) -> Vec<Target> {
    let all = outcomes.iter().flat_map(|outcome| outcome.floor.iter().chain([&outcome.wakes]));
    let lost: usize = all.map(Latencies::lost).sum();
    let none_lost = Target { claim: format!("Every wake happens: {lost} lost"), met: lost == 0 };
    outcomes.iter().flat_map(speed_targets).chain([none_lost]).collect()
}

fn speed_targets(Outcome { scenario, wakes, floor }: &Outcome) -> Vec<Target> {
    let Some(floor) = floor else { return Vec::new() };
    let target = |percent, factor, allowance: Duration| {
        let more = if allowance.is_zero() { String::new() } else { format!(" + {allowance:?}") };
        let what = format!("{}, p{percent} within {factor} x the floor's{more}", scenario.title());
        let limit = floor.percentile(percent).saturating_mul(factor).saturating_add(allowance);
        Target::at_most(&what, wakes.percentile(percent), limit)
    };
    match scenario {
        Scenario::Redis => vec![target(50, 2, Duration::ZERO), target(95, 3, Duration::ZERO)],
        Scenario::Classic | Scenario::Quorum => vec![target(95, 2, POLL_ALLOWANCE)],
        Scenario::Hpa | Scenario::Keda | Scenario::KedaFast => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::latencies::NEVER;

    fn met(scenario: Scenario, wakes: impl IntoIterator<Item = Duration>) -> Vec<bool> {
        let floor = Some([ms(10)].into_iter().collect());
        let outcome = Outcome { scenario, wakes: wakes.into_iter().collect(), floor };
        targets(&[outcome]).iter().map(|target| target.met).collect()
    }

    fn ms(milliseconds: u64) -> Duration {
        Duration::from_millis(milliseconds)
    }

    #[test]
    fn a_target_is_met_up_to_its_limit() {
        assert_eq!(met(Scenario::Redis, [ms(20), ms(30)]), [true, true, true]);
        assert_eq!(met(Scenario::Redis, [ms(21), ms(30)]), [false, true, true]);
        assert_eq!(met(Scenario::Redis, [ms(20), ms(31)]), [true, false, true]);
        assert_eq!(met(Scenario::Classic, [ms(170)]), [true, true]);
        assert_eq!(met(Scenario::Quorum, [ms(171)]), [false, true]);
    }

    #[test]
    fn one_lost_wake_fails_a_run_whose_percentiles_are_good() {
        assert_eq!(met(Scenario::Redis, [ms(10); 49].into_iter().chain([NEVER])), [true, true, false]);
    }
}
