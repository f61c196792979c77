//! Joins signals to the HPAs that they name in `spec.hpa`, which read them through Prometheus.

use std::collections::{BTreeMap, BTreeSet};

use super::hpa::{Hpa, HpaMetric};
use super::route::Route;
use crate::api::{Key, Metric, Milli};
use crate::scaling::Target;

/// From an HPA to the signals that name it.
#[derive(Debug, Default)]
pub struct NamedHpas(BTreeMap<Key, BTreeSet<String>>);

impl NamedHpas {
    /// From each signal's key and its `spec.hpa`.
    pub fn of<'a>(signals: impl IntoIterator<Item = (Key, Option<&'a str>)>) -> Self {
        let mut named = Self::default();
        signals.into_iter().for_each(|(signal, hpa)| named.change(&signal, None, hpa));
        named
    }

    pub fn change(&mut self, signal: &Key, before: Option<&str>, after: Option<&str>) {
        if let Some(hpa) = before.map(|name| signal.sibling(name))
            && let Some(signals) = self.0.get_mut(&hpa)
        {
            signals.remove(&signal.name);
            if signals.is_empty() {
                self.0.remove(&hpa);
            }
        }
        if let Some(name) = after {
            self.0.entry(signal.sibling(name)).or_default().insert(signal.name.clone());
        }
    }

    /// Gives the HPA metrics for the signals that name it. With none at all, it is nothing to do with us.
    pub fn join(&self, key: &Key, mut hpa: Hpa) -> Hpa {
        hpa.metrics.retain(|metric| !metric.via_prometheus);
        for signal in self.0.get(key).into_iter().flatten() {
            let names_it = |metric: &&HpaMetric| metric.route.names().is_some_and(|names| names.contains(signal));
            if hpa.metrics.iter().any(|metric| names_it(&metric)) {
                continue;
            }
            let mut read: Vec<_> = hpa.gauges.iter().filter(names_it).map(|it| (it.metric, it.target)).collect();
            // Another adapter, such as KEDA's, may have given the gauge a name of its own.
            if !read.iter().any(|(metric, _)| metric.counts_work()) {
                read.push((Metric::Depth, hpa.other_target.unwrap_or(Target::AverageValue(Milli::ONE))));
            }
            for (metric, target) in read {
                hpa.metrics.push(HpaMetric {
                    metric,
                    route: Route::Object(signal.clone()),
                    target,
                    via_prometheus: true,
                });
            }
        }
        hpa
    }
}
