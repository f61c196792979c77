//! The wakes of one JobWaker's Jobs. A Job that steps down a tier goes on with the same wake.

use std::time::Instant;

use super::trace::{PodEvent, Traces};
use super::wake::{Backlog, Cause, Wake, Work};
use crate::api::{JobEntry, Lookup, LookupResult, Now, Pod, Selector, Stuck, Trigger, WakeOutcome, WakeRecord};
use crate::instruments::Measure;

const WAKES_KEPT: usize = 5;

/// What has become of a Job that was to be resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Still, or again on its way to a smaller tier.
    Suspended,
    Running,
    Succeeded,
    GivenUp,
}

#[derive(Debug, Default)]
pub struct JobWakes {
    open: Vec<Followed>,
    /// The last few, and any that is open, oldest first.
    pub records: Vec<WakeRecord>,
}

#[derive(Debug)]
struct Followed {
    name: String,
    uid: String,
    selector: Option<Selector>,
    /// Its pod may show before the answer to our write does.
    early_pods: Traces,
    work: Option<Work>,
    asked: Instant,
    wake: Option<Wake>,
    question: Option<Lookup>,
}

impl Followed {
    fn new(job: &JobEntry, selector: Option<Selector>, work: Option<Work>, asked: Instant) -> Self {
        let (name, uid, early_pods) = (job.name.clone(), job.uid.clone(), Traces::default());
        Self { name, uid, selector, early_pods, work, asked, wake: None, question: None }
    }

    fn begin(&mut self, raised: Instant, now: Now) -> &mut Wake {
        self.wake.get_or_insert_with(|| {
            let cause = Cause { signal: String::new(), work: self.work };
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
            match job.filter(|job| wakes.open.iter().all(|followed| followed.uid != job.uid)) {
                Some(job) => {
                    let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid).parse().ok();
                    wakes.open.push(Followed { wake: Some(wake), ..Followed::new(job, selector, None, now.mono) });
                }
                None => {
                    wake.lose();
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
    pub fn expect(&mut self, job: &JobEntry, selector: Option<Selector>, work: Option<Work>, now: Instant) {
        match self.open.iter_mut().find(|followed| followed.uid == job.uid) {
            Some(followed) => followed.asked = now,
            None => self.open.push(Followed::new(job, selector, work, now)),
        }
    }

    pub fn resumed(&mut self, uid: &str, now: Now) {
        if let Some(followed) = self.open.iter_mut().find(|followed| followed.uid == uid) {
            followed.begin(now.mono, now);
        }
    }

    pub fn saw_jobs(&mut self, fate: &dyn Fn(&str) -> Fate, now: Now) {
        self.open.retain_mut(|followed| {
            match (fate(&followed.uid), &mut followed.wake) {
                (Fate::Suspended, _) => {}
                // The answer to our write may have been lost.
                (Fate::Running, _) => drop(followed.begin(followed.asked, now)),
                (Fate::Succeeded, _) => followed.begin(followed.asked, now).succeed(),
                (Fate::GivenUp, Some(wake)) => wake.abandon(),
                (Fate::GivenUp, None) => return false,
            }
            true
        });
    }

    pub fn saw_pod(&mut self, pod: &Pod, sighting: PodEvent, now: Instant) {
        let owns = |uid: &str| pod.metadata.owner_references.iter().flatten().any(|owner| owner.uid == uid);
        for followed in self.open.iter_mut().filter(|followed| owns(&followed.uid)) {
            followed.wake.as_mut().map_or(&mut followed.early_pods, |wake| &mut wake.pods).observe(pod, sighting, now);
        }
    }

    pub fn saw_reading(&mut self, item_taken: bool, work: Option<Work>, now: Instant) {
        for wake in self.open.iter_mut().filter_map(|followed| followed.wake.as_mut()) {
            if item_taken {
                wake.saw_item_taken(now);
            } else if let Some(work) = work {
                wake.date_work(work);
            }
        }
    }

    /// Brings the records up to date. Returns what has been measured, and whether a record has news or a question.
    pub fn advance(&mut self, backlog: Backlog, now: Instant) -> (Vec<Measure>, bool) {
        let (mut measures, mut news) = (Vec::new(), false);
        self.open.retain_mut(|followed| {
            let Some(wake) = &mut followed.wake else { return true };
            if !wake.closed {
                wake.advance(backlog, now);
                followed.question = followed.question.take().or_else(|| wake.question(now));
            }
            if wake.reported.as_ref() != Some(&wake.record) {
                measures.extend(wake.record.measures_since(wake.reported.replace(wake.record.clone()).as_ref()));
                wake.record.keep_in(&mut self.records, usize::MAX);
                news = true;
            }
            news |= followed.question.is_some();
            !wake.closed
        });
        let is_open = |record: &WakeRecord| {
            self.open.iter().filter_map(|it| it.wake.as_ref()).any(|wake| wake.record.is_same_wake(record))
        };
        let older = self.records.len().saturating_sub(WAKES_KEPT);
        self.records.extract_if(..older, |record| !is_open(record)).for_each(drop);
        (measures, news)
    }

    /// Each with the Job's name and its pods' selector.
    pub fn take_questions(&mut self) -> Vec<(String, Option<Selector>, Lookup)> {
        let take = |it: &mut Followed| Some((it.name.clone(), it.selector.clone(), it.question.take()?));
        self.open.iter_mut().filter_map(take).collect()
    }

    pub fn learn(&mut self, job: &str, finding: LookupResult, now: Instant) {
        if let Some(wake) = self.open.iter_mut().find(|it| it.name == job).and_then(|it| it.wake.as_mut()) {
            wake.learn(finding, now);
        }
    }
}

/// One that timed out is followed for as long as it is stuck.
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

    fn pass(wakes: &mut JobWakes, seconds: u64, fate: impl Fn(&str) -> Fate) -> Option<String> {
        wakes.saw_jobs(&fate, at(seconds));
        wakes.advance(Backlog::Waiting, at(seconds).mono);
        wakes.stuck().map(|(job, _)| job)
    }

    #[test]
    fn a_stuck_job_is_reported_for_as_long_as_it_is_stuck_and_no_longer() {
        let mut wakes = JobWakes::default();
        wakes.expect(&entry("a", "first"), None, None, at(0).mono);
        for second in 1..=40 {
            wakes.expect(&entry("quick", "quick"), None, None, at(second).mono);
            pass(&mut wakes, second, |uid| if uid == "first" { Fate::Running } else { Fate::Succeeded });
        }
        assert_eq!(wakes.records.len(), WAKES_KEPT + 1);
        assert_eq!(pass(&mut wakes, 2000, |_| Fate::Running).as_deref(), Some("a"));

        let mut wakes = JobWakes::resume(&wakes.records, &[entry("a", "first")], at(2001));
        assert_eq!(pass(&mut wakes, 2001, |_| Fate::Running).as_deref(), Some("a"));
        wakes.expect(&entry("a", "second"), None, None, at(2002).mono);
        assert_eq!(pass(&mut wakes, 2002, |uid| if uid == "first" { Fate::GivenUp } else { Fate::Running }), None);
    }
}
