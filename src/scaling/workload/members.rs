//! The pods of one workload, by the names and addresses under which a broker knows them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::api::Pod;

/// A consumer's name is searched for a pod's only up to this many words.
const MOST_WORDS: usize = 16;

/// What decides whether a scale-down stops a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopOrder {
    /// In a ReplicaSet, its deletion cost.
    Cost(Option<i32>),
    /// In a StatefulSet, the highest goes first.
    Ordinal(u32),
    Unknown,
}

impl StopOrder {
    pub(super) fn of(name: &str, pod: &Pod) -> Self {
        match pod.owner_kind() {
            Some("ReplicaSet" | "ReplicationController") => Self::Cost(pod.deletion_cost()),
            Some("StatefulSet") => {
                name.rsplit('-').next().and_then(|it| it.parse().ok()).map_or(Self::Unknown, Self::Ordinal)
            }
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub order: StopOrder,
    pub grace_period: Duration,
    pub is_ready: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Members {
    /// Those that have started, and have not been told to stop.
    pub(super) by_name: BTreeMap<String, Member>,
    /// From a host name or an address to the pod's name. `None` where several pods have it.
    names: HashMap<String, Option<String>>,
}

impl Members {
    pub(super) fn insert<'a>(
        &mut self,
        name: &str,
        member: Option<Member>,
        known_as: impl Iterator<Item = &'a String>,
    ) {
        self.by_name.extend(member.map(|member| (name.to_owned(), member)));
        for alias in known_as {
            self.names.entry(alias.clone()).and_modify(|pod| *pod = None).or_insert(Some(name.to_owned()));
        }
    }

    /// Takes in our own write before the watch brings it back.
    pub fn set_cost(&mut self, pod: &str, cost: Option<i32>) {
        if let Some(member) = self.by_name.get_mut(pod) {
            member.order = StopOrder::Cost(cost);
        }
    }

    /// The pod with this address or host name, or whose host name stands as whole words in it, as in
    /// `consumer-mail-0:17`. The longest such name counts.
    pub fn find(&self, holder: &str) -> Option<&str> {
        if let Some(pod) = self.names.get(holder) {
            return pod.as_deref();
        }
        let breaks = holder.match_indices(|letter: char| !letter.is_alphanumeric()).take(MOST_WORDS);
        let (mut starts, mut ends) = (vec![0], vec![holder.len()]);
        for (at, separator) in breaks {
            starts.push(at + separator.len());
            ends.push(at);
        }
        let parts = starts.iter().flat_map(|&start| ends.iter().filter_map(move |&end| holder.get(start..end)));
        let (_, pod) = parts.filter_map(|part| Some((part.len(), self.names.get(part)?))).max()?;
        pod.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_a_pod_only_by_its_whole_name_or_an_address_of_its_own() {
        let mut members = Members::default();
        for (pod, address) in [("mail-1", "10.0.0.1"), ("mail-10", "10.0.0.9"), ("mail-2", "10.0.0.9")] {
            members.insert(pod, None, [pod.to_owned(), address.to_owned()].iter());
        }
        for holder in ["mail-1", "10.0.0.1", "mail-1.mail.shop.svc", "consumer-mail-1:17", "é_mail-1-4"] {
            assert_eq!(members.find(holder), Some("mail-1"), "{holder}");
        }
        assert_eq!(members.find("mail-10-4"), Some("mail-10"));
        for holder in ["", "consumer", "email-1", "mail-11", "10.0.0.12", "110.0.0.1", "10.0.0.9"] {
            assert_eq!(members.find(holder), None, "{holder}");
        }
    }
}
