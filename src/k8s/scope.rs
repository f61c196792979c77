//! The namespaces that queuewake serves, and which of them it has listed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

/// How far the first lists of a namespace are. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    Awaited,
    Forbidden,
    Done,
}

/// The key `None` is the whole cluster. Clones share their state.
#[derive(Clone, Debug)]
pub struct Scope(Arc<Mutex<BTreeMap<Option<String>, Listing>>>);

impl Scope {
    /// With no namespace, it is the whole cluster.
    pub fn new(namespaces: Vec<String>) -> Self {
        let parts = if namespaces.is_empty() { vec![None] } else { namespaces.into_iter().map(Some).collect() };
        Self(Arc::new(Mutex::new(parts.into_iter().map(|part| (part, Listing::Awaited)).collect())))
    }

    /// What to watch, one by one.
    pub fn parts(&self) -> Vec<Option<String>> {
        self.0.lock().keys().cloned().collect()
    }

    /// Says whether startup is over. A namespace that was deleted, and its Role with it, must not keep the others down.
    pub fn note(&self, part: Option<&str>, listing: Listing) -> bool {
        let mut parts = self.0.lock();
        parts.entry(part.map(Into::into)).and_modify(|known| *known = listing.max(*known));
        parts.values().all(|it| *it != Listing::Awaited) && parts.values().any(|it| *it == Listing::Done)
    }

    /// Why no metric is served in this namespace. It names no other, since tenants read it.
    pub fn refusal(&self, namespace: &str) -> Option<String> {
        let parts = self.0.lock();
        if parts.contains_key(&None) {
            return None;
        }
        match parts.get(&Some(namespace.into())) {
            None => Some(format!(
                "queuewake does not watch namespace {namespace:?}: \
                 add it to the chart's watchNamespaces, or to --watch-namespaces"
            )),
            Some(Listing::Forbidden) => Some(format!(
                "queuewake may not list its resources in namespace {namespace:?}: \
                 upgrade the chart, which makes the Role queuewake-workloads there"
            )),
            // The store answers for the time of startup.
            Some(Listing::Awaited | Listing::Done) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn startup_waits_for_every_namespace_that_may_be_listed_and_for_at_least_one() {
        let scope = Scope::new(["shop", "gone", "shop"].map(Into::into).into());
        assert_eq!(scope.parts().len(), 2);
        assert!(!scope.note(Some("gone"), Listing::Forbidden));
        assert!(!scope.note(Some("shop"), Listing::Forbidden));
        assert!(scope.note(Some("shop"), Listing::Done));
        assert!(scope.note(Some("shop"), Listing::Forbidden), "what was listed stays known");
        assert_eq!(scope.refusal("shop"), None);
        assert!(scope.refusal("gone").unwrap().contains("may not list"));
        assert!(scope.refusal("other").unwrap().contains("does not watch"));

        let scope = Scope::new(["fast", "slow"].map(Into::into).into());
        assert!(!scope.note(Some("fast"), Listing::Done));

        let cluster = Scope::new(Vec::new());
        assert!(!cluster.note(None, Listing::Forbidden) && cluster.note(None, Listing::Done));
        assert_eq!(cluster.refusal("any"), None);
    }
}
