//! Answers the metrics APIs from memory.

use super::Store;
use crate::api::{Key, Metric, Now, Selector};
use crate::runtime::metrics_api::{Item, MetricSource, Refusal};
use crate::scaling::rule::answer;
use crate::scaling::workload::Route;

impl Store {
    pub fn answer(&self, namespace: &str, metric: Metric, route: &Route, now: Now) -> Result<Vec<Item>, Refusal> {
        if !self.listed {
            return Err(Refusal::Withheld("queuewake is starting and has not listed its resources yet".into()));
        }
        let selected = self.selected(namespace, route);
        if selected.is_empty() {
            return Err(Refusal::NoMatch);
        }
        let labels: Vec<_> = selected.iter().map(|(key, signal)| signal.labels(key)).collect();
        let rules: Vec<_> = selected.iter().map(|(key, signal)| (key.name.as_str(), &signal.rule)).collect();
        let readers = self.workloads.readers(&labels, metric, Some(route));
        let served = answer(&rules, metric, &readers, now).map_err(|why| Refusal::Withheld(why.to_string()))?;
        let items = served.into_iter().map(|served| {
            let signal = self.signals.get(&Key::new(namespace, served.signal));
            let read_at = signal.and_then(|signal| signal.rule.read_at()).unwrap_or(now.mono);
            Item { signal: served.signal.to_owned(), value: served.value, read_at: now.wall_of(read_at) }
        });
        Ok(items.collect())
    }
}

impl MetricSource for super::Shared {
    fn external(&self, namespace: &str, metric: Metric, selector: &Selector) -> Result<Vec<Item>, Refusal> {
        self.lock().answer(namespace, metric, &Route::External(selector.clone()), Now::read())
    }

    fn object(&self, namespace: &str, metric: Metric, name: &str) -> Result<Item, Refusal> {
        self.lock().answer(namespace, metric, &Route::Object(name.into()), Now::read())?.pop().ok_or(Refusal::NoMatch)
    }

    fn names(&self, namespace: &str, selector: &Selector) -> Vec<String> {
        let world = self.lock();
        let selected = world.selected(namespace, &Route::External(selector.clone()));
        selected.into_iter().map(|(key, _)| key.name.clone()).collect()
    }
}
