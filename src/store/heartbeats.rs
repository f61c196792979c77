//! Keeps the pods of the namespaces in which workers' heartbeats have to be joined to them.

use std::collections::BTreeSet;

use super::World;
use crate::resources::Key;
use crate::workloads::Fleet;

impl World {
    /// The namespaces whose pods are needed. It forgets the pods of all others.
    pub fn namespaces_with_heartbeats(&mut self) -> BTreeSet<String> {
        let signals = self.signals.iter().filter(|(_, signal)| signal.has_heartbeats);
        let namespaces: BTreeSet<_> = signals.map(|(key, _)| key.namespace.clone()).collect();
        self.hosts.retain(|namespace, _| namespaces.contains(namespace));
        for namespace in &namespaces {
            self.hosts.entry(namespace.clone()).or_default();
        }
        namespaces
    }

    /// `None` while it is not known which pods work for the signal.
    pub(super) fn fleet(&self, key: &Key) -> Option<Fleet<'_>> {
        let workloads = self.workloads.of_signal(self.signals.get(key)?.labels(key));
        if workloads.is_empty() {
            return None;
        }
        let mut fleet = Fleet::default();
        for (_, workload) in workloads.iter().filter(|(_, workload)| !workload.is_asleep()) {
            let hosts = self.hosts.get(&key.namespace).filter(|hosts| hosts.is_listed)?;
            fleet.add(hosts, workload.selector.as_ref()?);
        }
        Some(fleet)
    }
}
