//! One HPA, the replicas of its target, and our own write to them.

use std::time::{Duration, Instant};

use super::hpa::{Hpa, HpaMetric};
use super::index::Labels;
use super::pods::Pods;
use super::sleep::Demand;
use crate::api::{Key, Scale, Selector};
use crate::scaling::rule::Reader;

/// Two syncs of a stock HPA, after which a status that has not changed is about the new replica too.
const STATUS_IS_CURRENT_AFTER: Duration = Duration::from_secs(35);

#[derive(Clone, Debug)]
pub struct Workload {
    pub hpa: Hpa,
    /// The newer of our last look at `/scale` and the HPA's last sync.
    pub replicas: Option<u32>,
    /// Its pods, once `/scale` has said.
    pub selector: Option<Selector>,
    /// `None` until they have been listed.
    pub pods: Option<Pods>,
    /// They have to be counted again.
    pub pods_changed: bool,
    /// Rises when the count may have changed, so that a read which began earlier is not believed.
    pub epoch: u64,
    /// Why our last write failed.
    pub write_failure: Option<String>,
    /// Its canary has failed, with `onFailure: KeepAwake`.
    pub kept_awake: bool,
    pub demand: Demand,
    /// It is at zero, and its HPA took it there.
    pub is_sleeper: bool,
    /// We raised it then, and the HPA has not wanted a replica since.
    woken_at: Option<Instant>,
    writing: bool,
    read_dropped: bool,
}

impl Workload {
    pub(super) fn new(hpa: Hpa, replicas: Option<u32>, epoch: u64) -> Self {
        Self {
            hpa,
            replicas,
            selector: None,
            pods: None,
            pods_changed: false,
            epoch,
            write_failure: None,
            kept_awake: false,
            demand: Demand::default(),
            is_sleeper: false,
            woken_at: None,
            writing: false,
            read_dropped: false,
        }
    }

    pub fn is_asleep(&self) -> bool {
        self.replicas == Some(0)
    }

    pub fn metrics_on<'a>(&'a self, signal: Labels<'a>) -> impl Iterator<Item = &'a HpaMetric> {
        self.hpa.metrics.iter().filter(move |metric| metric.route.selects(signal))
    }

    pub(super) fn reader<'a>(&self, hpa: &'a Key, metric: &HpaMetric) -> Reader<'a> {
        Reader {
            hpa: &hpa.name,
            target: metric.target,
            min_replicas: self.hpa.min_replicas,
            replicas: self.replicas,
            working_pods: match &self.pods {
                Some(pods) if pods.crashing > 0 => 0,
                Some(pods) => pods.ready,
                None => self.replicas.unwrap_or(0),
            },
            woken: self.woken_at.is_some(),
            kept_awake: self.kept_awake,
        }
    }

    /// Takes in a new version of the HPA with the same target. Says whether its counts changed.
    pub(super) fn update(&mut self, hpa: Hpa) -> bool {
        let changed = std::mem::replace(&mut self.hpa, hpa).counts != self.hpa.counts;
        if changed {
            (self.replicas, self.epoch) = (self.hpa.counts.map(|counts| counts.left).or(self.replicas), self.epoch + 1);
            self.woken_at.take_if(|_| self.hpa.wants_a_replica());
        }
        changed
    }

    pub(super) fn expire_floor(&mut self, now: Instant) {
        self.woken_at.take_if(|at| now > *at + STATUS_IS_CURRENT_AFTER && self.hpa.wants_a_replica());
    }

    /// Another process woke it.
    pub fn resume_floor(&mut self, now: Instant) {
        if !self.hpa.wants_a_replica() {
            self.woken_at = Some(now);
        }
    }

    /// The floor goes up first: the HPA may see the new replica before we see our own answer.
    pub fn begin_write(&mut self, now: Instant) {
        (self.writing, self.woken_at) = (true, Some(now));
    }

    /// Says whether `/scale` should be read again.
    pub fn end_write(&mut self, failure: Option<String>, refused: bool) -> bool {
        self.woken_at.take_if(|_| refused);
        let unknown = failure.is_some() && !refused;
        (self.writing, self.write_failure, self.epoch) = (false, failure, self.epoch + 1);
        std::mem::take(&mut self.read_dropped) || unknown
    }

    /// A read that overlaps our write could take our own replica for someone else's, so it is put off until after.
    pub fn puts_off_read(&mut self) -> bool {
        self.read_dropped |= self.writing;
        self.writing
    }

    pub fn set_scale(&mut self, scale: Scale) {
        self.woken_at.take_if(|_| scale.replicas == 0);
        self.pods_changed |= self.selector != scale.selector;
        (self.replicas, self.selector) = (Some(scale.replicas), scale.selector);
    }
}
