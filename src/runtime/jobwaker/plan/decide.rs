//! The next thing to do for one JobWaker: at most one Job is resumed or suspended, and then all is read again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::demand::QueueView;
use super::fit::Room;
use super::job::{Job, JobState};
use super::ledger::age;
use super::rejection::{Rejection, Rejections};
use super::size::{self, Resize};
use crate::api::{JobEntry, JobStep, JobWakerSpec, Resizing, Tier, WhenResizeUnsupported};

/// A quota counts a new pod a moment before its Job does. Waiting that out keeps the pod from counting twice.
const PODS_APPEAR_WITHIN: Duration = Duration::from_secs(2);

/// Quotas and LimitRanges are not watched.
const REQUEUE_WHILE_BLOCKED: Duration = Duration::from_secs(3);

pub struct Planner<'a> {
    pub spec: &'a JobWakerSpec,
    pub queue: QueueView,
    /// Its own, without foreign ones.
    pub jobs: &'a [&'a Job],
    pub ledger: &'a [JobEntry],
    pub rejections: &'a Rejections,
    pub now: Timestamp,
}

/// What is read only when a Job may have to be written.
#[derive(Default)]
pub struct NamespaceLimits {
    /// With the pods that resumed Jobs have yet to make counted as used.
    pub room: Room,
    /// The value of each PriorityClass.
    pub priorities: BTreeMap<String, i32>,
}

#[derive(Debug)]
pub enum Action<'a> {
    Resume {
        job: &'a Job,
        entry: JobEntry,
        resize: Option<Resize>,
        /// A resize to try as a dry run, since only a suspended Job can show whether the server takes one.
        probe: Option<Resize>,
    },
    /// Unless one of its pods turns out to be scheduled.
    StepDown { job: &'a Job, entry: JobEntry },
}

/// Why a Job is left as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub reason: &'static str,
    pub message: String,
}

impl Blocked {
    fn new(reason: &'static str, job: &Job, why: &str) -> Self {
        Self { reason, message: format!("Job {} waits: {why}", job.name) }
    }
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub action: Option<Action<'a>>,
    /// Of the first Job that has one.
    pub blocked: Option<Blocked>,
    pub requeue_after: Option<Duration>,
}

impl<'a> Planner<'a> {
    pub fn count(&self, state: JobState) -> u32 {
        state.count(self.jobs)
    }

    pub fn needs_namespace_limits(&self) -> bool {
        self.is_short() && self.count(JobState::Waiting) > 0 || self.overdue().next().is_some()
    }

    pub fn plan(&self, namespace: &NamespaceLimits) -> Plan<'a> {
        let waits = self.ledger.iter().filter(|entry| entry.may_step_down && entry.step == JobStep::Resumed);
        let requeue_after =
            waits.filter_map(|entry| self.spec.step_down_after.0.checked_sub(age(entry, self.now))).min();
        let mut plan = Plan { requeue_after, ..Plan::default() };
        for (job, entry) in self.overdue() {
            let mut smaller = size::smaller(&self.spec.tiers, entry.tier.unwrap_or_default());
            let is_allowed = |tier| {
                let pod = size::sized(&job.pod, &entry.original, tier);
                pod.is_ok_and(|pod| namespace.room.within_limit_ranges(&pod).is_ok())
            };
            if let Some(Rejection::Other { why, .. }) = self.rejections.of(job) {
                let message = format!("Job {} cannot be suspended to step down: {why}", job.name);
                plan.blocked = Some(Blocked { reason: "Refused", message });
            } else if smaller.any(is_allowed) {
                let entry = JobEntry { step: JobStep::Suspending, ..entry.clone() };
                return Plan { action: Some(Action::StepDown { job, entry }), ..plan };
            }
        }
        if !self.is_short() {
            plan.blocked = plan.blocked.or_else(|| self.with(JobState::Waiting).find_map(|job| self.bad_tier(job)));
            return plan;
        }
        plan.requeue_after = Some(REQUEUE_WHILE_BLOCKED.min(requeue_after.unwrap_or(Duration::MAX)));
        if !namespace.room.quotas.is_empty() && self.is_making_pods() {
            return Plan { requeue_after: Some(PODS_APPEAR_WITHIN), ..plan };
        }
        for job in self.in_order(namespace).into_iter().filter(|job| self.has_slot_for(job)) {
            match self.resume(job, &namespace.room) {
                Ok(action) => return Plan { action: Some(action), ..plan },
                Err(blocked) => plan.blocked = plan.blocked.or(Some(blocked)),
            }
        }
        Plan {
            requeue_after: if self.count(JobState::Waiting) > 0 { plan.requeue_after } else { requeue_after },
            ..plan
        }
    }

    fn with(&self, state: JobState) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().copied().filter(move |job| job.state == state)
    }

    fn entry(&self, job: &Job) -> Option<&'a JobEntry> {
        self.ledger.iter().find(|entry| entry.uid == job.uid)
    }

    /// The Jobs that should run, by a reading that may be acted on.
    fn due(&self) -> u32 {
        match self.queue {
            QueueView::Fresh(_) => self.queue.wanted(self.spec).unwrap_or(0),
            _ => 0,
        }
    }

    fn is_short(&self) -> bool {
        self.count(JobState::Active) < self.due()
    }

    /// A Job whose resume may yet be made holds a slot against every other.
    fn has_slot_for(&self, job: &Job) -> bool {
        let claims = self.ledger.iter().filter(|entry| entry.step == JobStep::Resuming && entry.uid != job.uid);
        self.count(JobState::Active) + (claims.count() as u32) < self.due()
    }

    fn is_making_pods(&self) -> bool {
        let is_new = |job| self.entry(job).is_some_and(|entry| age(entry, self.now) < PODS_APPEAR_WITHIN);
        self.with(JobState::Active).any(|job| job.missing_pods > 0 && is_new(job))
    }

    fn overdue(&self) -> impl Iterator<Item = (&'a Job, &'a JobEntry)> {
        let running = self.with(JobState::Active).filter(|job| !job.suspended && self.due() > 0);
        let entries = running.filter_map(|job| Some((job, self.entry(job)?)));
        entries.filter(|(_, entry)| entry.may_step_down && age(entry, self.now) >= self.spec.step_down_after.0)
    }

    /// One that is part-way through goes first, and the rest by priority and then age.
    fn in_order(&self, namespace: &NamespaceLimits) -> Vec<&'a Job> {
        let priority = |job: &Job| {
            let class = job.pod.priority_class_name.as_ref().or(namespace.room.default_priority_class.as_ref());
            class.and_then(|class| namespace.priorities.get(class).copied()).unwrap_or(0)
        };
        let mut jobs: Vec<_> = self.with(JobState::Waiting).collect();
        jobs.sort_by_cached_key(|job| (self.entry(job).is_none(), Reverse(priority(job)), job.created, &job.name));
        jobs
    }

    /// Every tier is checked, and with no backlog too, so that a fault shows before the depth finds it.
    fn bad_tier(&self, job: &Job) -> Option<Blocked> {
        let original = self.entry(job).map(|entry| entry.original.as_slice()).unwrap_or_default();
        let why = self.spec.tiers.iter().find_map(|tier| size::sized(&job.pod, original, tier).err())?;
        Some(Blocked::new("InvalidTier", job, &why))
    }

    fn resume(&self, job: &'a Job, room: &Room) -> Result<Action<'a>, Blocked> {
        if let Some(blocked) = self.bad_tier(job) {
            return Err(blocked);
        }
        if let Some(Rejection::Other { why, .. }) = self.rejections.of(job) {
            return Err(Blocked::new("Refused", job, &format!("the API server refused the change: {why}")));
        }
        let tiers = &self.spec.tiers;
        let known = self.entry(job);
        let mut entry = JobEntry {
            name: job.name.clone(),
            uid: job.uid.clone(),
            step: JobStep::Resuming,
            since: MicroTime(Timestamp::from_microsecond(self.now.as_microsecond()).unwrap_or(self.now)),
            depth: self.queue.depth().and_then(|depth| depth.try_into().ok()).unwrap_or(i64::MAX),
            tier: None,
            too_large: known.and_then(|entry| entry.too_large),
            may_step_down: false,
            resizing: None,
            original: size::noted(&job.pod, tiers, known.map(|entry| entry.original.as_slice()).unwrap_or_default()),
        };
        let as_it_is = |entry: JobEntry| match room.admits(&job.pod, job.pods) {
            Ok(()) => Ok(Action::Resume { job, entry, resize: None, probe: None }),
            Err(why) => Err(Blocked::new("NoTierFits", job, &format!("it does not fit as it is: {why}"))),
        };
        if tiers.is_empty() {
            return as_it_is(entry);
        }
        let (tier, pod) = self.largest_that_fits(job, &entry, room)?;
        let resize = Resize::between(&job.pod, &pod);
        match self.spec.when_resize_unsupported {
            WhenResizeUnsupported::Resume if resize.is_some() && self.rejections.of(job).is_some() => {
                return as_it_is(JobEntry { original: Vec::new(), ..entry });
            }
            // One rejection speaks for the server, which spares every other Job the same.
            WhenResizeUnsupported::Wait if resize.is_some() && self.rejections.any_immutable() => {
                let why = "this server cannot resize a Job: upgrade to Kubernetes 1.36, or set \
                           whenResizeUnsupported: Resume";
                return Err(Blocked::new("ResizeUnsupported", job, why));
            }
            _ => {}
        }
        let mut smaller = size::smaller(tiers, tier.min_depth);
        let down = smaller.find_map(|tier| Resize::between(&pod, &size::sized(&pod, &entry.original, tier).ok()?));
        entry.tier = Some(tier.min_depth);
        entry.may_step_down = down.is_some();
        let to = size::noted(&pod, tiers, &[]);
        entry.resizing = resize.as_ref().map(|resize| Resizing { to, changes: resize.changes.join(", ") });
        let probe = if resize.is_none() { down } else { None };
        Ok(Action::Resume { job, entry, resize, probe })
    }

    fn largest_that_fits(&self, job: &Job, entry: &JobEntry, room: &Room) -> Result<(&'a Tier, PodSpec), Blocked> {
        let mut why = String::new();
        for tier in size::called_for(&self.spec.tiers, entry.depth.unsigned_abs(), entry.too_large) {
            match size::sized(&job.pod, &entry.original, tier).and_then(|pod| room.admits(&pod, job.pods).map(|()| pod))
            {
                Ok(pod) => return Ok((tier, pod)),
                Err(cause) => why = format!("no tier fits, not even tier {}: {cause}", tier.min_depth),
            }
        }
        Err(Blocked::new("NoTierFits", job, &why))
    }
}
