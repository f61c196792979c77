//! When each pod of one wake took each step.

use std::time::Instant;

use crate::api::{Pod, PodStage, Stuck};

/// The HPA's first steps ask for a handful of pods, and only the first to be Ready matters.
const MOST_PODS: usize = 16;

const STEPS: [PodStage; 6] = [
    PodStage::Created,
    PodStage::Ungated,
    PodStage::Scheduled,
    PodStage::Initialized,
    PodStage::Started,
    PodStage::Ready,
];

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
pub struct PodProgress {
    pub name: String,
    pub uid: String,
    /// The furthest step, which a later crash does not undo.
    pub step: PodStage,
    pub step_since: Instant,
    /// It was Ready and has left. Its times count, but it explains nothing about the present.
    gone: bool,
    first_seen: Instant,
    pub fault: Option<Stuck>,
    pub delay: Option<Stuck>,
    /// By step. One that was skipped, or taken before we first saw the pod, has no time.
    times: [Option<Instant>; STEPS.len()],
}

impl PodProgress {
    fn new(uid: &str, pod: &Pod, is_live: bool, now: Instant) -> Self {
        let mut times = [None; STEPS.len()];
        if is_live && pod.is_new() {
            times[PodStage::Created as usize] = Some(now);
        }
        Self {
            name: pod.metadata.name.clone().unwrap_or_default(),
            uid: uid.to_owned(),
            step: pod.stage(),
            step_since: now,
            gone: false,
            first_seen: now,
            fault: pod.fault(),
            delay: pod.delay(),
            times,
        }
    }

    fn update(&mut self, pod: &Pod, is_live: bool, now: Instant) {
        let step = pod.stage();
        for taken in STEPS.into_iter().filter(|taken| self.step < *taken && *taken <= step) {
            let is_skipped = taken == PodStage::Initialized && !pod.has_init_containers();
            if is_live && !is_skipped {
                self.times[taken as usize] = Some(now);
            }
        }
        if step > self.step {
            self.step = step;
            self.step_since = now;
        }
        self.fault = pod.fault();
        self.delay = pod.delay();
    }

    pub fn at(&self, step: PodStage) -> Option<Instant> {
        self.times[step as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub struct WakePods(Vec<PodProgress>);

impl WakePods {
    pub fn observe(&mut self, pod: &Pod, event: PodEvent, now: Instant) {
        let uid = pod.metadata.uid.as_deref().unwrap_or_default();
        let known = self.0.iter().position(|progress| progress.uid == uid);
        if pod.is_leaving() || event == PodEvent::Deleted {
            match known {
                Some(index) if self.0[index].at(PodStage::Ready).is_some() => self.0[index].gone = true,
                Some(index) => drop(self.0.remove(index)),
                None => {}
            }
            return;
        }
        let is_live = event == PodEvent::Live;
        match known {
            // A list may be older than what the watch has brought since.
            Some(index) if !is_live && pod.stage() <= self.0[index].step => {}
            Some(index) => self.0[index].update(pod, is_live, now),
            None => {
                if self.make_room_for(pod.stage()) {
                    self.0.push(PodProgress::new(uid, pod, is_live, now));
                }
            }
        }
    }

    /// When full, drops a pod that is gone or has come less far. Says whether there is room.
    fn make_room_for(&mut self, step: PodStage) -> bool {
        if self.0.len() < MOST_PODS {
            return true;
        }
        let least_useful = self.0.iter().enumerate().min_by_key(|(_, progress)| (!progress.gone, progress.step));
        match least_useful {
            Some((index, progress)) if progress.gone || progress.step < step => {
                self.0.remove(index);
                true
            }
            _ => false,
        }
    }

    pub fn knows(&self, pod: &Pod) -> bool {
        self.0.iter().any(|progress| Some(&progress.uid) == pod.metadata.uid.as_ref())
    }

    pub fn forget_before(&mut self, moment: Instant) {
        self.0.retain(|progress| progress.first_seen >= moment);
    }

    /// The pod that has come furthest, and of those the first.
    pub fn furthest(&self) -> Option<&PodProgress> {
        furthest_of(self.0.iter())
    }

    /// The same among the pods that are still there.
    pub fn furthest_living(&self) -> Option<&PodProgress> {
        furthest_of(self.0.iter().filter(|progress| !progress.gone))
    }

    pub fn first_created(&self) -> Option<Instant> {
        self.0.iter().filter_map(|progress| progress.at(PodStage::Created)).min()
    }
}

fn furthest_of<'a>(pods: impl Iterator<Item = &'a PodProgress>) -> Option<&'a PodProgress> {
    pods.min_by_key(|progress| (std::cmp::Reverse(progress.step), progress.step_since))
}
