//! The queues that are being read. Sources that name the same queue share what is known of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use queuewake_core::{Query, ReadError, SourceId, Urgency};

use crate::Source;
use crate::frameworks::with_delay_queues;
use crate::last_counts::LastCounts;
use crate::management::DetectedFrameworks;
use crate::pattern::Pattern;
use crate::queue::TrackedQueue;

pub(crate) type TrackedQueues = Arc<[Arc<TrackedQueue>]>;

/// What a source asks for.
pub(crate) enum Selection {
    Named(TrackedQueues),
    Matching(Arc<Pattern>),
}

struct SourceEntry {
    /// For a pattern, those that it matched last.
    queues: TrackedQueues,
    /// How many of them the source names. Dramatiq's delay queues come after those.
    named: usize,
    pattern: Option<Arc<Pattern>>,
    urgency: Urgency,
    last_counts: LastCounts,
}

#[derive(Default)]
pub(crate) struct Registry {
    sources: HashMap<SourceId, SourceEntry>,
    /// Each with the number of sources that name it.
    queues: HashMap<String, (Arc<TrackedQueue>, usize)>,
    /// The names in the vhost, when a pattern last needed them.
    declared: Arc<HashSet<String>>,
    /// The fast poll runs far less often than the settings ask.
    pub stretched: bool,
}

impl Registry {
    pub fn select(&mut self, query: &Query<Source>) -> Result<Selection, ReadError> {
        let mut entry = match self.sources.remove(&query.id) {
            Some(entry) => entry,
            None => self.new_entry(&query.source)?,
        };
        entry.urgency = query.urgency.clone();
        let selection = entry.pattern.clone().map_or(Selection::Named(Arc::clone(&entry.queues)), Selection::Matching);
        self.sources.insert(query.id, entry);
        Ok(selection)
    }

    fn new_entry(&mut self, source: &Source) -> Result<SourceEntry, ReadError> {
        let pattern = source.pattern()?.map(Arc::new);
        let names = if pattern.is_some() { Vec::new() } else { source.names()? };
        let queues: TrackedQueues = names.into_iter().map(|name| self.acquire(name)).collect();
        Ok(SourceEntry {
            last_counts: LastCounts::new(queues.len()),
            named: queues.len(),
            queues,
            pattern,
            urgency: Urgency::default(),
        })
    }

    /// The queues of a source that names them, with the delay queues that they have now.
    pub fn add_delay_queues(
        &mut self,
        id: SourceId,
        queues: TrackedQueues,
        frameworks: &DetectedFrameworks,
    ) -> TrackedQueues {
        let named = &queues[..self.sources.get(&id).map_or(queues.len(), |entry| entry.named)];
        let is_dramatiq = |queue: &&Arc<TrackedQueue>| {
            frameworks.dramatiq_queues.contains(&queue.name) || queue.state.lock().is_dramatiq == Some(true)
        };
        let dramatiq: Vec<_> = named.iter().filter(is_dramatiq).map(|queue| queue.name.as_str()).collect();
        if dramatiq.is_empty() && named.len() == queues.len() {
            return queues;
        }
        let names = named.iter().map(|queue| queue.name.clone()).collect();
        self.note_matches(id, &with_delay_queues(names, |name| dramatiq.contains(&name)))
    }

    /// Returns the same `Arc` while the names are unchanged, so that patterns can reuse their last matches.
    pub fn note_declared(&mut self, names: Arc<HashSet<String>>) -> Arc<HashSet<String>> {
        if names != self.declared {
            self.declared = names;
        }
        Arc::clone(&self.declared)
    }

    /// Makes these the queues of a source. What is known of those that stay is kept.
    pub fn note_matches(&mut self, id: SourceId, names: &[String]) -> TrackedQueues {
        let Some(mut entry) = self.sources.remove(&id) else {
            // It was forgotten during its read.
            return names.iter().map(|name| TrackedQueue::new(name)).collect();
        };
        if !entry.queues.iter().map(|queue| &queue.name).eq(names) {
            let queues = names.iter().map(|name| self.acquire(name)).collect();
            self.release(&entry.queues);
            entry.queues = queues;
            entry.last_counts = LastCounts::new(names.len());
        }
        let queues = Arc::clone(&entry.queues);
        self.sources.insert(id, entry);
        queues
    }

    /// The read of a source failed before it came to its queues.
    pub fn interrupt(&self, id: SourceId) {
        for queue in self.sources.get(&id).iter().flat_map(|entry| entry.queues.iter()) {
            queue.state.lock().interrupt();
        }
    }

    /// `None` once the source is forgotten, or has other queues than these.
    pub fn last_counts(&mut self, id: SourceId, queues: &TrackedQueues) -> Option<&mut LastCounts> {
        self.sources.get_mut(&id).filter(|entry| Arc::ptr_eq(&entry.queues, queues)).map(|entry| &mut entry.last_counts)
    }

    /// `None` once the source is forgotten, or has another queue in this place.
    pub fn last_counts_at(&mut self, id: SourceId, index: usize, name: &str) -> Option<&mut LastCounts> {
        let entry = self.sources.get_mut(&id)?;
        if entry.queues.get(index)?.name == name { Some(&mut entry.last_counts) } else { None }
    }

    /// The queues for the fast poll, each with its source and its place among that source's queues.
    pub fn urgent(&self) -> impl Iterator<Item = (SourceId, usize, &Arc<TrackedQueue>)> {
        self.sources.iter().filter(|(_, entry)| entry.urgency.is_on()).flat_map(|(&id, entry)| {
            let found = entry.queues.iter().enumerate().filter(|&(index, _)| entry.last_counts.has_found(index));
            found.map(move |(index, queue)| (id, index, queue))
        })
    }

    fn acquire(&mut self, name: &str) -> Arc<TrackedQueue> {
        let (queue, users) = self.queues.entry(name.to_owned()).or_insert_with(|| (TrackedQueue::new(name), 0));
        *users += 1;
        Arc::clone(queue)
    }

    pub fn forget(&mut self, id: SourceId) {
        if let Some(entry) = self.sources.remove(&id) {
            self.release(&entry.queues);
        }
    }

    fn release(&mut self, queues: &[Arc<TrackedQueue>]) {
        for queue in queues {
            let Some((_, users)) = self.queues.get_mut(&queue.name) else { continue };
            *users -= 1;
            if *users == 0 {
                self.queues.remove(&queue.name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_queue_is_kept_until_its_last_source_is_forgotten() {
        let mut registry = Registry::default();
        for (id, names) in [(1, ["a", "b"]), (2, ["b", "b"]), (1, ["a", "b"])] {
            let source = Arc::new(Source { queues: names.map(String::from).into(), ..Source::default() });
            registry
                .select(&Query { id: SourceId(id), source, look_ahead: Duration::ZERO, urgency: Default::default() })
                .unwrap();
        }
        registry.forget(SourceId(1));
        assert_eq!(registry.queues.keys().collect::<Vec<_>>(), ["b"]);
        registry.forget(SourceId(2));
        assert!(registry.queues.is_empty() && registry.sources.is_empty());
    }

    #[test]
    fn a_pattern_keeps_only_its_latest_matches_and_nothing_once_forgotten() {
        let (mut registry, id) = (Registry::default(), SourceId(1));
        let source = Arc::new(Source { pattern: Some(".".into()), ..Source::default() });
        registry.select(&Query { id, source, look_ahead: Duration::ZERO, urgency: Default::default() }).unwrap();
        let before = registry.note_matches(id, &["a", "b"].map(String::from));
        let after = registry.note_matches(id, &["b", "c"].map(String::from));
        assert!(Arc::ptr_eq(&before[1], &after[0]) && !registry.queues.contains_key("a"));
        assert!(registry.last_counts(id, &before).is_none() && registry.last_counts(id, &after).is_some());
        assert!(registry.last_counts_at(id, 1, "b").is_none() && registry.last_counts_at(id, 0, "b").is_some());

        registry.forget(id);
        assert_eq!(registry.note_matches(id, &["d".into()]).len(), 1);
        assert!(registry.queues.is_empty() && registry.sources.is_empty());
    }
}
