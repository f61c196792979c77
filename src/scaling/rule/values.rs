//! The metrics of one reading, as the HPA counts them.

use queuewake_core::Reading;

use crate::api::{Metric, Milli};

/// The least that each metric is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Values {
    pub depth: Milli,
    age: Milli,
    has_age: bool,
    arrival_rate: Milli,
    processing_rate: Milli,
    has_rates: bool,
    /// `None` with no `maxWait`.
    pub replicas: Option<Milli>,
}

impl Values {
    pub fn read(reading: &Reading, replicas: Option<u32>) -> Self {
        Self {
            depth: Milli::count(reading.depth().least()),
            age: Milli::seconds(reading.age.value.unwrap_or(reading.age.wait.least())),
            has_age: reading.age.value.is_some(),
            arrival_rate: Milli::thousandths(reading.rates.map_or(0, |rates| rates.arrival_milli)),
            processing_rate: Milli::thousandths(reading.rates.map_or(0, |rates| rates.processing_milli)),
            has_rates: reading.rates.is_some(),
            replicas: replicas.map(|replicas| Milli::count(replicas.into())),
        }
    }

    pub fn of_work(depth: Milli, replicas: Option<Milli>) -> Self {
        Self { depth, replicas, ..Self::default() }
    }

    /// The higher of each metric. An unknown one counts as 0 here, which is right for a peak: it adds nothing.
    pub fn max(self, other: Self) -> Self {
        Self {
            depth: self.depth.max(other.depth),
            age: self.age.max(other.age),
            has_age: true,
            arrival_rate: self.arrival_rate.max(other.arrival_rate),
            processing_rate: self.processing_rate.max(other.processing_rate),
            has_rates: true,
            replicas: self.replicas.max(other.replicas),
        }
    }

    pub fn of(self, metric: Metric) -> Milli {
        match metric {
            Metric::Depth => self.depth,
            Metric::Age => self.age,
            Metric::ArrivalRate => self.arrival_rate,
            Metric::ProcessingRate => self.processing_rate,
            Metric::DesiredReplicas => self.replicas.unwrap_or_default(),
        }
    }

    pub fn knows(self, metric: Metric) -> bool {
        match metric {
            Metric::Depth => true,
            Metric::Age => self.has_age,
            Metric::ArrivalRate | Metric::ProcessingRate => self.has_rates,
            Metric::DesiredReplicas => self.replicas.is_some(),
        }
    }
}
