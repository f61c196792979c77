//! The metrics, and numbers as the HPA counts them.

use std::fmt;
use std::time::Duration;

use strum::VariantArray;

use super::ExactQuantity;

/// A metric that queuewake serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, VariantArray)]
pub enum Metric {
    /// Ready, in flight and due.
    Depth,
    /// The wait of the oldest waiting item, in seconds.
    Age,
    /// Items that come, a second.
    ArrivalRate,
    /// Items that are finished, a second.
    ProcessingRate,
    /// The fewest pods that keep `maxWait`.
    DesiredReplicas,
}

impl Metric {
    /// The name by which an HPA asks for it.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// Its name, and then any aliases.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Depth => &["queue_depth"],
            Self::Age => &["oldest_message_age_seconds", "oldest_message_age"],
            Self::ArrivalRate => &["arrival_rate"],
            Self::ProcessingRate => &["processing_rate"],
            Self::DesiredReplicas => &["desired_replicas"],
        }
    }

    /// The Prometheus gauge of what an HPA gets. No such name contains one that the metrics APIs serve.
    pub fn gauge(self) -> &'static str {
        match self {
            Self::Depth => "queuewake_served_depth",
            Self::Age => "queuewake_served_age_seconds",
            Self::ArrivalRate => "queuewake_served_arrivals_per_second",
            Self::ProcessingRate => "queuewake_served_finished_per_second",
            Self::DesiredReplicas => "queuewake_served_replicas",
        }
    }

    /// Whether it is above 0 with any unfinished work. Such a metric wakes a workload, and has floors.
    pub fn counts_work(self) -> bool {
        match self {
            Self::Depth | Self::DesiredReplicas => true,
            Self::Age | Self::ArrivalRate | Self::ProcessingRate => false,
        }
    }

    /// The metric of that gauge.
    pub fn of_gauge(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|metric| metric.gauge() == name)
    }

    /// Every name that is served.
    pub fn all_names() -> Vec<&'static str> {
        Self::VARIANTS.iter().flat_map(|metric| metric.names()).copied().collect()
    }

    /// The metric of that name. The HPA lower-cases a name before it asks, so case is ignored.
    pub fn named(name: &str) -> Option<Self> {
        let has_name = |metric: &Self| metric.names().iter().any(|known| known.eq_ignore_ascii_case(name));
        Self::VARIANTS.iter().copied().find(has_name)
    }

    /// What an HPA makes of several signals: their largest age, and of any other metric the sum.
    pub fn combine(self, values: impl Iterator<Item = Milli>) -> Milli {
        values.fold(Milli::ZERO, |all, value| match self {
            Self::Depth | Self::ArrivalRate | Self::ProcessingRate | Self::DesiredReplicas => {
                Milli(all.0.saturating_add(value.0))
            }
            Self::Age => all.max(value),
        })
    }
}

/// One served value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetricValue {
    /// The name of the QueueSignal.
    pub signal: String,
    /// What the HPA gets.
    pub value: Milli,
    /// When the broker was read.
    pub read_at: jiff::Timestamp,
}

/// Why there is no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetricUnavailable {
    /// No such signal: a 404 that starts with `no QueueSignal`.
    NoMatch,
    /// A hold: a 503 with exactly this message.
    Withheld(String),
}

/// A number in thousandths, which is how the HPA does its arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Milli(pub u64);

impl Milli {
    /// Nothing.
    pub const ZERO: Self = Self(0);
    /// One item, or one second.
    pub const ONE: Self = Self(1000);
    /// The HPA sums items in 64 bits and keeps `value / target` in 32, where an overflow turns negative.
    const MAX: Self = Self(1_000_000_000 * 1000);

    /// A count of items.
    pub fn count(items: u64) -> Self {
        Self(items.saturating_mul(1000)).min(Self::MAX)
    }

    /// A number of thousandths.
    pub fn thousandths(count: u64) -> Self {
        Self(count).min(Self::MAX)
    }

    /// A time in seconds.
    pub fn seconds(time: Duration) -> Self {
        Self(u64::try_from(time.as_millis()).unwrap_or(u64::MAX)).min(Self::MAX)
    }

    /// Reads a Kubernetes quantity, rounding up as the HPA does. `None` if it is negative or malformed.
    pub fn from_quantity(text: &str) -> Option<Self> {
        ExactQuantity::parse(text)?.whole_thousandths().map(Self)
    }

    /// Rounded up to a whole number.
    pub fn rounded_up(self) -> Self {
        Self::count(self.whole())
    }

    /// The number in whole units, rounded up.
    pub fn whole(self) -> u64 {
        self.0.div_ceil(1000)
    }
}

impl fmt::Display for Milli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_the_hpa_reads_them() {
        let rows = [("100", 100_000), ("500m", 500), ("1.1", 1100), ("2k", 2_000_000), ("1Ki", 1_024_000)];
        for (text, milli) in rows.into_iter().chain([("1e3", 1_000_000), ("1E2", 100_000), ("1500u", 2), ("0", 0)]) {
            assert_eq!(Milli::from_quantity(text), Some(Milli(milli)), "{text}");
        }
        assert_eq!(Milli::from_quantity("0.1n"), Some(Milli(1)));
        for text in ["", "-1", "ten", "1x", "1e", "1.2.3"] {
            assert_eq!(Milli::from_quantity(text), None, "{text}");
        }
    }

    #[test]
    fn the_admission_policies_know_every_metric() {
        let policies = include_str!("../../deploy/admission/policies.yaml");
        for name in Metric::all_names() {
            let fix = "add it to METRICS in deploy/admission/generate.py, and run `make generate`";
            assert!(policies.contains(&format!("'{name}'")), "{name} is missing: {fix}");
        }
    }

    #[test]
    fn values_are_written_as_quantities_and_clamped() {
        assert_eq!(Milli::count(7).to_string(), "7");
        assert_eq!(Milli::seconds(Duration::from_millis(12_300)).to_string(), "12300m");
        assert_eq!(Milli::count(u64::MAX).to_string(), "1000000000");
    }
}
