//! What a watch of pods cannot tell about a wake, and has to be looked up.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Pod, Stuck};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    NoPod { since: Timestamp },
    ImagePull { pod: String, uid: String },
}

#[derive(Debug)]
pub enum LookupResult {
    /// There are pods after all, from before the watch or the sleep began.
    Pods(Vec<Pod>),
    NoPod(Option<Stuck>),
    /// We may not list pods, or `/scale` names no selector.
    PodsHidden,
    ImagePull(Option<Duration>),
}
