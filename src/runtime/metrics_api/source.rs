//! Where the served numbers come from.

use parking_lot::Mutex;

use crate::api::{Metric, MetricUnavailable, MetricValue, Now, Selector};
use crate::scaling::workload::Route;
use crate::store::Store;

/// A trait, so that the server can be tested without a store. Every call answers from memory.
pub trait MetricSource: Send + Sync + 'static {
    /// For depth, one item for each matching signal. For age, one item. The selector is not empty.
    fn external(
        &self,
        namespace: &str,
        metric: Metric,
        selector: &Selector,
    ) -> Result<Vec<MetricValue>, MetricUnavailable>;

    /// The value of one signal.
    fn object(&self, namespace: &str, metric: Metric, name: &str) -> Result<MetricValue, MetricUnavailable>;

    /// The names of the signals that match, in any order.
    fn names(&self, namespace: &str, selector: &Selector) -> Vec<String>;

    /// Has busy pods marked where the answer could lower replicas, and says whether that is still to be done.
    fn is_marking_pods(&self, namespace: &str, metric: Metric, route: &Route) -> bool;
}

impl MetricSource for Mutex<Store> {
    fn external(
        &self,
        namespace: &str,
        metric: Metric,
        selector: &Selector,
    ) -> Result<Vec<MetricValue>, MetricUnavailable> {
        self.lock().answer(namespace, metric, &Route::External(selector.clone()), Now::read())
    }

    fn object(&self, namespace: &str, metric: Metric, name: &str) -> Result<MetricValue, MetricUnavailable> {
        let mut values = self.lock().answer(namespace, metric, &Route::Object(name.into()), Now::read())?;
        values.pop().ok_or(MetricUnavailable::NoMatch)
    }

    fn names(&self, namespace: &str, selector: &Selector) -> Vec<String> {
        let store = self.lock();
        let selected = store.selected(namespace, &Route::External(selector.clone()));
        selected.into_iter().map(|(key, _)| key.name.clone()).collect()
    }

    fn is_marking_pods(&self, namespace: &str, metric: Metric, route: &Route) -> bool {
        self.lock().mark_before_answering(namespace, metric, route, Now::read())
    }
}
