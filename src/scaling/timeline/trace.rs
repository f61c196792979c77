//! When each pod of one wake took each step.

use std::time::Instant;

use crate::api::{Pod, Step, Stuck};

/// The HPA's first steps ask for a handful of pods, and only the first to be Ready matters.
const MOST_PODS: usize = 16;

const STEPS: [Step; 6] = [Step::Created, Step::Ungated, Step::Scheduled, Step::Initialized, Step::Started, Step::Ready];

/// How news of a pod came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodEvent {
    /// As it happened.
    Live,
    /// In a list, so its steps were taken at unknown times.
    Listed,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub uid: String,
    /// The furthest step, which a later crash does not undo.
    pub step: Step,
    pub step_since: Instant,
    /// It was Ready and has left. Its times count, but it explains nothing about the present.
    gone: bool,
    first_seen: Instant,
    pub fault: Option<Stuck>,
    pub delay: Option<Stuck>,
    /// By step. One that was skipped, or taken before we first saw the pod, has no time.
    times: [Option<Instant>; STEPS.len()],
}

impl Trace {
    pub fn at(&self, step: Step) -> Option<Instant> {
        self.times[step as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Traces(Vec<Trace>);

impl Traces {
    pub fn observe(&mut self, pod: &Pod, sighting: PodEvent, now: Instant) {
        let (uid, step, live) = (pod.metadata.uid.clone().unwrap_or_default(), pod.step(), sighting == PodEvent::Live);
        let index = self.0.iter().position(|trace| trace.uid == uid);
        if pod.is_leaving() || sighting == PodEvent::Deleted {
            match index {
                Some(index) if self.0[index].at(Step::Ready).is_some() => self.0[index].gone = true,
                Some(index) => drop(self.0.remove(index)),
                None => {}
            }
            return;
        }
        let trace = match index {
            // A list may be older than what the watch has brought since.
            Some(index) if !live && step <= self.0[index].step => return,
            Some(index) => &mut self.0[index],
            None => {
                if self.0.len() == MOST_PODS {
                    let last = (0..MOST_PODS).min_by_key(|&index| (!self.0[index].gone, self.0[index].step));
                    let Some(last) = last.filter(|&last| self.0[last].gone || self.0[last].step < step) else { return };
                    self.0.remove(last);
                }
                let mut times = [None; STEPS.len()];
                times[Step::Created as usize] = (live && pod.is_new()).then_some(now);
                self.0.push_mut(Trace {
                    uid,
                    step,
                    step_since: now,
                    gone: false,
                    first_seen: now,
                    fault: None,
                    delay: None,
                    times,
                })
            }
        };
        for taken in STEPS.into_iter().filter(|taken| trace.step < *taken && *taken <= step) {
            let applies = taken != Step::Initialized || pod.has_init_containers();
            trace.times[taken as usize] = (live && applies).then_some(now);
        }
        if step > trace.step {
            (trace.step, trace.step_since) = (step, now);
        }
        (trace.fault, trace.delay) = (pod.fault(), pod.delay());
    }

    pub fn knows(&self, pod: &Pod) -> bool {
        self.0.iter().any(|trace| Some(&trace.uid) == pod.metadata.uid.as_ref())
    }

    pub fn forget_before(&mut self, moment: Instant) {
        self.0.retain(|trace| trace.first_seen >= moment);
    }

    /// The pod that has come furthest, and of those the first.
    pub fn leader(&self) -> Option<&Trace> {
        furthest(self.0.iter())
    }

    /// The same among the pods that are still there.
    pub fn living_leader(&self) -> Option<&Trace> {
        furthest(self.0.iter().filter(|trace| !trace.gone))
    }

    pub fn first_created(&self) -> Option<Instant> {
        self.0.iter().filter_map(|trace| trace.at(Step::Created)).min()
    }
}

fn furthest<'a>(traces: impl Iterator<Item = &'a Trace>) -> Option<&'a Trace> {
    traces.min_by_key(|trace| (std::cmp::Reverse(trace.step), trace.step_since))
}
