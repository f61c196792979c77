//! One workload, through its sleeps and wakes.

use std::time::Instant;

use super::measures::seconds;
use super::pods::{PodEvent, WakePods};
use super::wake::{Wake, WakeCause, WorkArrival};
use crate::api::{Now, Pod, Trigger};

/// Only `/scale` changes its state. The HPA's status and pods arrive late and out of order, so they only date a change.
#[derive(Debug, Default)]
pub struct Tracker {
    /// The open wake.
    pub wake: Option<Box<Wake>>,
    state: WorkloadState,
}

#[derive(Debug, Default)]
enum WorkloadState {
    #[default]
    Unknown,
    Awake,
    Asleep(Sleep),
}

#[derive(Debug, Default)]
struct Sleep {
    /// `None` if it was asleep when we first looked.
    since: Option<Instant>,
    /// When an HPA first reported that it had raised the replicas.
    raised_by_hpa: Option<Instant>,
    /// Pods that came before the read of `/scale` that will explain them.
    pods: WakePods,
}

impl Tracker {
    pub fn is_known(&self) -> bool {
        !matches!(self.state, WorkloadState::Unknown)
    }

    pub fn is_asleep(&self) -> bool {
        matches!(self.state, WorkloadState::Asleep(_))
    }

    pub fn asleep_since(&self) -> Option<Instant> {
        match &self.state {
            WorkloadState::Asleep(sleep) => sleep.since,
            _ => None,
        }
    }

    /// `/scale` is 0. An open wake is closed, and left here for its last report.
    pub fn sleep(&mut self, now: Instant) {
        if !self.is_asleep() {
            self.state = WorkloadState::Asleep(Sleep { since: self.is_known().then_some(now), ..Sleep::default() });
            self.wake.iter_mut().for_each(|wake| wake.abandon());
        }
    }

    /// The workload is gone. An open wake is closed, as by a sleep.
    pub fn forget(&mut self) {
        self.state = WorkloadState::Unknown;
        self.wake.iter_mut().for_each(|wake| wake.abandon());
    }

    /// A read of `/scale` that began at `asked` found 0, so whatever came before then was no wake.
    pub fn still_asleep(&mut self, asked: Instant) {
        if let WorkloadState::Asleep(sleep) = &mut self.state {
            sleep.raised_by_hpa.take_if(|at| *at < asked);
            sleep.pods.forget_before(asked);
        }
    }

    /// `/scale` is above 0: by our own write, just now, if `direct`. Begins a wake if it was asleep.
    pub fn rise(&mut self, hpa: &str, direct: bool, cause: Option<WakeCause>, now: Now) {
        let WorkloadState::Asleep(sleep) = std::mem::replace(&mut self.state, WorkloadState::Awake) else { return };
        let Some(mut cause) = cause else { return };
        // A pod of the previous wake may turn up late, so a pod's creation dates the wake only as a last resort.
        let raised =
            if direct { now.mono } else { sleep.raised_by_hpa.or(sleep.pods.first_created()).unwrap_or(now.mono) };
        // Work that a running worker left behind has waited for a wake only since the sleep began.
        cause.work = cause.work.filter(|work| work.seen <= raised).map(|work| match sleep.since {
            Some(since) => {
                WorkArrival { seen: work.seen.max(since), enqueued: work.enqueued.filter(|at| *at >= since) }
            }
            None => work,
        });
        let trigger = match (direct, sleep.raised_by_hpa) {
            (true, _) => Trigger::Direct,
            (false, Some(_)) => Trigger::Hpa,
            (false, None) => Trigger::Other,
        };
        let mut wake = Wake::begin(hpa, trigger, cause, raised, sleep.pods, now);
        wake.record.slept_seconds = sleep.since.map(|since| seconds(raised.saturating_duration_since(since)));
        self.wake = Some(Box::new(wake));
    }

    /// The HPA reports that it took the workload up from zero.
    pub fn saw_hpa_raise(&mut self, now: Instant) {
        match (&mut self.state, &mut self.wake) {
            (WorkloadState::Asleep(sleep), _) => sleep.raised_by_hpa = sleep.raised_by_hpa.or(Some(now)),
            (_, Some(wake)) if wake.record.trigger == Trigger::Other => wake.record.trigger = Trigger::Hpa,
            _ => {}
        }
    }

    /// Pods are kept only from a sleep to the end of the wake that follows it.
    pub fn saw_pod(&mut self, pod: &Pod, event: PodEvent, now: Instant) {
        match (&mut self.state, &mut self.wake) {
            // Anything else is left from the last wake, or belongs to a Job with the same labels.
            (WorkloadState::Asleep(sleep), _) if pod.is_new() || sleep.pods.knows(pod) => {
                sleep.pods.observe(pod, event, now)
            }
            (WorkloadState::Awake | WorkloadState::Unknown, Some(wake)) => wake.pods.observe(pod, event, now),
            _ => {}
        }
    }
}
