//! The metrics of one reading, as the HPA counts them.

use queuewake_core::Reading;

use crate::api::{Metric, Milli};

/// The least that each metric is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Values {
    pub depth: Milli,
    age: Milli,
    has_age: bool,
    /// The arrival rate and the processing rate.
    rates: Option<[Milli; 2]>,
}

impl Values {
    pub fn read(reading: &Reading) -> Self {
        Self {
            depth: Milli::count(reading.depth().least()),
            age: Milli::seconds(reading.age.value.unwrap_or(reading.age.wait.least())),
            has_age: reading.age.value.is_some(),
            rates: reading.rates.map(|rates| [rates.arrival_milli, rates.processing_milli].map(Milli::thousandths)),
        }
    }

    pub fn of_depth(depth: Milli) -> Self {
        Self { depth, ..Self::default() }
    }

    pub fn max(self, other: Self) -> Self {
        let rates = [Metric::ArrivalRate, Metric::ProcessingRate].map(|rate| self.of(rate).max(other.of(rate)));
        Self { depth: self.depth.max(other.depth), age: self.age.max(other.age), has_age: true, rates: Some(rates) }
    }

    pub fn of(self, metric: Metric) -> Milli {
        let [arrival_rate, processing_rate] = self.rates.unwrap_or_default();
        match metric {
            Metric::Depth => self.depth,
            Metric::Age => self.age,
            Metric::ArrivalRate => arrival_rate,
            Metric::ProcessingRate => processing_rate,
        }
    }

    pub fn knows(self, metric: Metric) -> bool {
        match metric {
            Metric::Depth => true,
            Metric::Age => self.has_age,
            Metric::ArrivalRate | Metric::ProcessingRate => self.rates.is_some(),
        }
    }
}
