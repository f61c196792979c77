//! Tasks that come and go with what is in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use tokio::task::{AbortHandle, JoinSet};

/// One task for each of a changing set of namespaces.
#[derive(Default)]
pub struct PerNamespace {
    tasks: JoinSet<()>,
    running: BTreeMap<String, AbortHandle>,
}

impl PerNamespace {
    /// Starts a task for each of these that has none, and ends those of all others.
    pub fn keep<F>(&mut self, namespaces: BTreeSet<String>, start: impl Fn(&str) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.running.extract_if(.., |namespace, _| !namespaces.contains(namespace)).for_each(|(_, task)| task.abort());
        for namespace in namespaces {
            self.running.entry(namespace).or_insert_with_key(|namespace| self.tasks.spawn(start(namespace)));
        }
        propagate_panics(&mut self.tasks);
    }
}

/// Reaps the tasks that have ended. A panic in one goes on to the caller, and so ends the process.
pub fn propagate_panics(tasks: &mut JoinSet<()>) {
    while let Some(ended) = tasks.try_join_next() {
        if let Err(Ok(panic)) = ended.map_err(|error| error.try_into_panic()) {
            std::panic::resume_unwind(panic);
        }
    }
}
