//! The wakes of one JobWaker's Jobs. A Job that steps down a tier goes on with the same wake.

use std::time::Instant;

use super::plan::ledger::JobOutcome;
use crate::api::{JobEntry, Lookup, LookupResult, Now, Pod, Selector, Stuck, Trigger, WakeOutcome, WakeRecord};
use crate::instruments::Measure;
use crate::scaling::timeline::{Backlog, PodEvent, Wake, WakeCause, WakePods, WorkArrival};

const WAKES_KEPT: usize = 5;

#[derive(Debug, Default)]
pub struct JobWakes {
    open: Vec<TrackedJob>,
    /// The last few, and any that is open, oldest first.
    pub records: Vec<WakeRecord>,
}

#[derive(Debug)]
struct TrackedJob {
    name: String,
    uid: String,
    selector: Option<Selector>,
    /// Its pod may show before the answer to our write does.
    early_pods: WakePods,
    work: Option<WorkArrival>,
    asked: Instant,
    wake: Option<Wake>,
    lookup: Option<Lookup>,
}

impl TrackedJob {
    fn new(job: &JobEntry, selector: Option<Selector>, work: Option<WorkArrival>, asked: Instant) -> Self {
        let name = job.name.clone();
        let uid = job.uid.clone();
        let early_pods = WakePods::default();
        Self { name, uid, selector, early_pods, work, asked, wake: None, lookup: None }
    }

    fn begin(&mut self, raised: Instant, now: Now) -> &mut Wake {
        self.wake.get_or_insert_with(|| {
            let cause = WakeCause { signal: String::new(), work: self.work };
            let mut wake = Wake::begin("", Trigger::Direct, cause, raised, std::mem::take(&mut self.early_pods), now);
            wake.record.job = Some(self.name.clone());
            wake
        })
    }
}

impl JobWakes {
    /// Goes on from a stored status.
    pub fn resume(records: &[WakeRecord], ledger: &[JobEntry], now: Now) -> Self {
        let mut wakes = Self { open: Vec::new(), records: records.to_vec() };
        // Newest first, since a name may have been an earlier Job's too.
        for record in wakes.records.iter_mut().rev().filter(|record| may_go_on(record)) {
            let mut wake = Wake::resume(String::new(), record.clone(), now);
            let job = ledger.iter().find(|entry| Some(&entry.name) == record.job.as_ref());
            match job.filter(|job| wakes.open.iter().all(|tracked| tracked.uid != job.uid)) {
                Some(job) => {
                    let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid).parse().ok();
                    wakes.open.push(TrackedJob { wake: Some(wake), ..TrackedJob::new(job, selector, None, now.mono) });
                }
                None => {
                    wake.end_unobserved();
                    *record = wake.record;
                }
            }
        }
        wakes
    }

    pub fn is_waking(&self) -> bool {
        !self.open.is_empty()
    }

    /// The first Job that is stuck now, and on what.
    pub fn stuck(&self) -> Option<(String, Stuck)> {
        self.open.iter().find_map(|it| Some((it.name.clone(), it.wake.as_ref()?.record.stuck.clone()?)))
    }

    /// The Job is about to be resumed.
    pub fn expect(&mut self, job: &JobEntry, selector: Option<Selector>, work: Option<WorkArrival>, now: Instant) {
        match self.open.iter_mut().find(|tracked| tracked.uid == job.uid) {
            Some(tracked) => tracked.asked = now,
            None => self.open.push(TrackedJob::new(job, selector, work, now)),
        }
    }

    pub fn resumed(&mut self, uid: &str, now: Now) {
        if let Some(tracked) = self.open.iter_mut().find(|tracked| tracked.uid == uid) {
            tracked.begin(now.mono, now);
        }
    }

    pub fn saw_jobs(&mut self, outcome: &dyn Fn(&str) -> JobOutcome, now: Now) {
        self.open.retain_mut(|tracked| {
            match (outcome(&tracked.uid), &mut tracked.wake) {
                (JobOutcome::Suspended, _) => {}
                // The answer to our write may have been lost.
                (JobOutcome::Running, _) => drop(tracked.begin(tracked.asked, now)),
                (JobOutcome::Succeeded, _) => tracked.begin(tracked.asked, now).succeed(),
                (JobOutcome::GivenUp, Some(wake)) => wake.abandon(),
                (JobOutcome::GivenUp, None) => return false,
            }
            true
        });
    }

    pub fn saw_pod(&mut self, pod: &Pod, pod_event: PodEvent, now: Instant) {
        let owns = |uid: &str| pod.metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid);
        for tracked in self.open.iter_mut().filter(|tracked| owns(&tracked.uid)) {
            tracked.wake.as_mut().map_or(&mut tracked.early_pods, |wake| &mut wake.pods).observe(pod, pod_event, now);
        }
    }

    /// `taken_at` is when an item left the queue, if one has since the last call.
    pub fn saw_reading(&mut self, taken_at: Option<Instant>, work: Option<WorkArrival>) {
        for wake in self.open.iter_mut().filter_map(|tracked| tracked.wake.as_mut()) {
            if let Some(at) = taken_at {
                wake.saw_item_taken(at);
            } else if let Some(work) = work {
                wake.learn_enqueue_time(work);
            }
        }
    }

    /// Brings the records up to date. Returns what has been measured, and whether a record has changed or needs a lookup.
    pub fn advance(&mut self, backlog: Backlog, now: Instant) -> (Vec<Measure>, bool) {
        let mut measures = Vec::new();
        let mut has_changed = false;
        self.open.retain_mut(|tracked| {
            let Some(wake) = &mut tracked.wake else { return true };
            if !wake.closed {
                wake.advance(backlog, now);
                tracked.lookup = tracked.lookup.take().or_else(|| wake.next_lookup(now));
            }
            if wake.reported.as_ref() != Some(&wake.record) {
                measures.extend(wake.record.measures_since(wake.reported.replace(wake.record.clone()).as_ref()));
                wake.record.keep_in(&mut self.records, usize::MAX);
                has_changed = true;
            }
            has_changed |= tracked.lookup.is_some();
            !wake.closed
        });
        let is_open = |record: &WakeRecord| {
            self.open.iter().filter_map(|it| it.wake.as_ref()).any(|wake| wake.record.is_same_wake(record))
        };
        let older = self.records.len().saturating_sub(WAKES_KEPT);
        self.records.extract_if(..older, |record| !is_open(record)).for_each(drop);
        (measures, has_changed)
    }

    /// Each with the Job's name and its pods' selector.
    pub fn take_lookups(&mut self) -> Vec<(String, Option<Selector>, Lookup)> {
        let take = |it: &mut TrackedJob| Some((it.name.clone(), it.selector.clone(), it.lookup.take()?));
        self.open.iter_mut().filter_map(take).collect()
    }

    pub fn learn(&mut self, job: &str, result: LookupResult, now: Instant) {
        if let Some(wake) = self.open.iter_mut().find(|it| it.name == job).and_then(|it| it.wake.as_mut()) {
            wake.learn(result, now);
        }
    }
}

/// One that timed out is tracked for as long as it is stuck.
fn may_go_on(record: &WakeRecord) -> bool {
    !record.has_ended() || record.outcome == WakeOutcome::TimedOut && record.stuck.is_some()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn entry(name: &str, uid: &str) -> JobEntry {
        let entry =
            json!({"name": name, "uid": uid, "step": "Resumed", "since": "2026-01-01T00:00:00.000000Z", "depth": 1});
        serde_json::from_value(entry).unwrap()
    }

    fn at(seconds: u64) -> Now {
        Now::at(Duration::from_secs(seconds))
    }

    fn pass(wakes: &mut JobWakes, seconds: u64, outcome: impl Fn(&str) -> JobOutcome) -> Option<String> {
        wakes.saw_jobs(&outcome, at(seconds));
        wakes.advance(Backlog::Waiting, at(seconds).mono);
        wakes.stuck().map(|(job, _)| job)
    }

    #[test]
    fn a_stuck_job_is_reported_for_as_long_as_it_is_stuck_and_no_longer() {
        let mut wakes = JobWakes::default();
        wakes.expect(&entry("a", "first"), None, None, at(0).mono);
        for second in 1..=40 {
            wakes.expect(&entry("quick", "quick"), None, None, at(second).mono);
            pass(&mut wakes, second, |uid| if uid == "first" { JobOutcome::Running } else { JobOutcome::Succeeded });
        }
        assert_eq!(wakes.records.len(), WAKES_KEPT + 1);
        assert_eq!(pass(&mut wakes, 2000, |_| JobOutcome::Running).as_deref(), Some("a"));

        let mut wakes = JobWakes::resume(&wakes.records, &[entry("a", "first")], at(2001));
        assert_eq!(pass(&mut wakes, 2001, |_| JobOutcome::Running).as_deref(), Some("a"));
        wakes.expect(&entry("a", "second"), None, None, at(2002).mono);
        assert_eq!(
            pass(&mut wakes, 2002, |uid| if uid == "first" { JobOutcome::GivenUp } else { JobOutcome::Running }),
            None
        );
    }
}
