//! One HPA, the replicas of its target, and our own write to them.

use std::time::{Duration, Instant};

use super::busy::BusyPods;
use super::drop_to_zero::HpaDemand;
use super::hpa::{Hpa, HpaMetric};
use super::members::Members;
use super::pods::PodCounts;
use super::route::Labels;
use super::sleep::DirectSleep;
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
    pub pods: Option<PodCounts>,
    pub members: Members,
    pub busy: BusyPods,
    /// Why a pod could not be marked, and when that was last tried.
    pub mark_failure: Option<(String, Instant)>,
    /// They have to be counted again.
    pub pods_changed: bool,
    /// Rises when the count may have changed, so that a read which began earlier is not believed.
    pub epoch: u64,
    /// Why our last write failed.
    pub write_failure: Option<String>,
    /// Its canary has failed, with `onFailure: KeepAwake`.
    pub has_failed_canary: bool,
    pub demand: HpaDemand,
    /// It is at zero, and its HPA or `sleep: Direct` took it there.
    pub is_sleeper: bool,
    pub sleep: DirectSleep,
    /// We raised it then, and the HPA has not wanted a replica since.
    woken_at: Option<Instant>,
    /// Our write to `/scale` is under way.
    is_writing: bool,
    /// A read of `/scale` ended during that write, and has to be repeated.
    must_read_again: bool,
}

impl Workload {
    pub(super) fn new(hpa: Hpa, replicas: Option<u32>, epoch: u64) -> Self {
        Self {
            hpa,
            replicas,
            selector: None,
            pods: None,
            members: Members::default(),
            busy: BusyPods::default(),
            mark_failure: None,
            pods_changed: false,
            epoch,
            write_failure: None,
            has_failed_canary: false,
            demand: HpaDemand::default(),
            is_sleeper: false,
            sleep: DirectSleep::default(),
            woken_at: None,
            is_writing: false,
            must_read_again: false,
        }
    }

    pub fn is_asleep(&self) -> bool {
        self.replicas == Some(0)
    }

    pub fn metrics_on<'a>(&'a self, signal: Labels<'a>) -> impl Iterator<Item = &'a HpaMetric> {
        self.hpa.metrics.iter().filter(move |metric| metric.route.selects(signal))
    }

    /// For the floors that apply to this workload alone, which do not depend on a metric's target.
    pub fn own_reader<'a>(&self, hpa: &'a Key) -> Option<Reader<'a>> {
        Some(self.reader(hpa, self.hpa.metrics.first()?))
    }

    pub fn reader<'a>(&self, hpa: &'a Key, metric: &HpaMetric) -> Reader<'a> {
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
            busy_replicas: self.busy.replicas_kept,
            // With a minimum above 0, the HPA cannot take the replica away.
            is_just_woken: self.woken_at.is_some() && self.hpa.min_replicas == 0,
            has_failed_canary: self.has_failed_canary,
        }
    }

    /// Takes in a new version of the HPA with the same target. Says whether its counts changed.
    pub(super) fn update(&mut self, hpa: Hpa) -> bool {
        let counts_changed = self.hpa.counts != hpa.counts;
        self.hpa = hpa;
        if counts_changed {
            self.epoch += 1;
            if let Some(counts) = self.hpa.counts {
                self.replicas = Some(counts.desired);
            }
            if self.hpa.wants_a_replica() {
                self.woken_at = None;
            }
        }
        counts_changed
    }

    pub(super) fn expire_woken_floor(&mut self, now: Instant) {
        if self.hpa.wants_a_replica() && self.woken_at.is_some_and(|at| now > at + STATUS_IS_CURRENT_AFTER) {
            self.woken_at = None;
        }
    }

    /// Sets the floor for a replica that another process added.
    pub fn keep_woken_replica(&mut self, now: Instant) {
        if !self.hpa.wants_a_replica() {
            self.woken_at = Some(now);
        }
    }

    /// The floor goes up first: the HPA may see the new replica before we see our own answer.
    pub fn begin_write(&mut self, now: Instant) {
        self.is_writing = true;
        self.woken_at = Some(now);
    }

    pub fn begin_sleep_write(&mut self) {
        self.is_writing = true;
        self.sleep.begin_write();
    }

    pub fn end_sleep(&mut self, failure: Option<String>, now: Instant) {
        self.is_writing = false;
        self.must_read_again = false;
        self.epoch += 1;
        self.sleep.end(failure, now);
    }

    /// Says whether `/scale` should be read again. A write that failed but was not refused may have been made.
    pub fn end_write(&mut self, failure: Option<String>, was_refused: bool) -> bool {
        if was_refused {
            self.woken_at = None;
        }
        let is_outcome_unknown = failure.is_some() && !was_refused;
        self.is_writing = false;
        self.write_failure = failure;
        self.epoch += 1;
        std::mem::take(&mut self.must_read_again) || is_outcome_unknown
    }

    /// A read that overlaps our write could take our own replica for someone else's, so it is repeated afterwards.
    pub fn defers_read(&mut self) -> bool {
        self.must_read_again |= self.is_writing;
        self.is_writing
    }

    pub fn set_scale(&mut self, scale: Scale) {
        if scale.replicas == 0 {
            self.woken_at = None;
            self.sleep.start_over();
        }
        self.pods_changed |= self.selector != scale.selector;
        self.replicas = Some(scale.replicas);
        self.selector = scale.selector;
    }
}
