//! The next thing to do for one JobWaker: at most one Job is resumed or suspended, and then all is read again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::demand::Sight;
use super::fit::Room;
use super::job::{Job, Standing};
use super::ledger::age;
use super::refusal::{Refusal, Refusals};
use super::size::{self, Resize};
use crate::api::{JobEntry, JobStep, JobWakerSpec, Resizing, Tier, WhenResizeUnsupported};

/// A quota counts a new pod a moment before its Job does. Waiting that out keeps the pod from counting twice.
const PODS_APPEAR_WITHIN: Duration = Duration::from_secs(2);

/// Quotas and LimitRanges are not watched.
const LOOK_AGAIN_WHILE_BLOCKED: Duration = Duration::from_secs(3);

pub struct Scene<'a> {
    pub spec: &'a JobWakerSpec,
    pub sight: Sight,
    /// Its own, without foreign ones.
    pub jobs: &'a [&'a Job],
    pub ledger: &'a [JobEntry],
    pub refusals: &'a Refusals,
    pub now: Timestamp,
}

/// What is read only when a Job may have to be written.
#[derive(Default)]
pub struct Namespace {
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
pub struct Obstacle {
    pub reason: &'static str,
    pub message: String,
}

impl Obstacle {
    fn new(reason: &'static str, job: &Job, why: &str) -> Self {
        Self { reason, message: format!("Job {} waits: {why}", job.name) }
    }
}

#[derive(Debug, Default)]
pub struct Plan<'a> {
    pub action: Option<Action<'a>>,
    /// Of the first Job that has one.
    pub obstacle: Option<Obstacle>,
    pub look_again: Option<Duration>,
}

impl<'a> Scene<'a> {
    pub fn count(&self, standing: Standing) -> u32 {
        standing.count(self.jobs)
    }

    pub fn needs_namespace(&self) -> bool {
        self.is_short() && self.count(Standing::Waiting) > 0 || self.overdue().next().is_some()
    }

    pub fn plan(&self, namespace: &Namespace) -> Plan<'a> {
        let waits = self.ledger.iter().filter(|entry| entry.may_step_down && entry.step == JobStep::Resumed);
        let look_again = waits.filter_map(|entry| self.spec.step_down_after.0.checked_sub(age(entry, self.now))).min();
        let mut plan = Plan { look_again, ..Plan::default() };
        for (job, entry) in self.overdue() {
            let mut smaller = size::smaller(&self.spec.tiers, entry.tier.unwrap_or_default());
            let is_allowed = |tier| {
                let pod = size::sized(&job.pod, &entry.original, tier);
                pod.is_ok_and(|pod| namespace.room.within_limit_ranges(&pod).is_ok())
            };
            if let Some(Refusal::Other { why, .. }) = self.refusals.of(job) {
                let message = format!("Job {} cannot be suspended to step down: {why}", job.name);
                plan.obstacle = Some(Obstacle { reason: "Refused", message });
            } else if smaller.any(is_allowed) {
                let entry = JobEntry { step: JobStep::Suspending, ..entry.clone() };
                return Plan { action: Some(Action::StepDown { job, entry }), ..plan };
            }
        }
        if !self.is_short() {
            plan.obstacle = plan.obstacle.or_else(|| self.with(Standing::Waiting).find_map(|job| self.bad_tier(job)));
            return plan;
        }
        plan.look_again = Some(LOOK_AGAIN_WHILE_BLOCKED.min(look_again.unwrap_or(Duration::MAX)));
        if !namespace.room.quotas.is_empty() && self.is_making_pods() {
            return Plan { look_again: Some(PODS_APPEAR_WITHIN), ..plan };
        }
        for job in self.in_order(namespace).into_iter().filter(|job| self.has_slot_for(job)) {
            match self.resume(job, &namespace.room) {
                Ok(action) => return Plan { action: Some(action), ..plan },
                Err(obstacle) => plan.obstacle = plan.obstacle.or(Some(obstacle)),
            }
        }
        Plan { look_again: if self.count(Standing::Waiting) > 0 { plan.look_again } else { look_again }, ..plan }
    }

    fn with(&self, standing: Standing) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().copied().filter(move |job| job.standing == standing)
    }

    fn entry(&self, job: &Job) -> Option<&'a JobEntry> {
        self.ledger.iter().find(|entry| entry.uid == job.uid)
    }

    /// The Jobs that should run, by a reading that may be acted on.
    fn due(&self) -> u32 {
        self.sight.wanted(self.spec).filter(|_| matches!(self.sight, Sight::Fresh(_))).unwrap_or(0)
    }

    fn is_short(&self) -> bool {
        self.count(Standing::Active) < self.due()
    }

    /// A Job whose resume may yet be made holds a slot against every other.
    fn has_slot_for(&self, job: &Job) -> bool {
        let claims = self.ledger.iter().filter(|entry| entry.step == JobStep::Resuming && entry.uid != job.uid);
        self.count(Standing::Active) + (claims.count() as u32) < self.due()
    }

    fn is_making_pods(&self) -> bool {
        let is_new = |job| self.entry(job).is_some_and(|entry| age(entry, self.now) < PODS_APPEAR_WITHIN);
        self.with(Standing::Active).any(|job| job.missing_pods > 0 && is_new(job))
    }

    fn overdue(&self) -> impl Iterator<Item = (&'a Job, &'a JobEntry)> {
        let running = self.with(Standing::Active).filter(|job| !job.suspended && self.due() > 0);
        let entries = running.filter_map(|job| Some((job, self.entry(job)?)));
        entries.filter(|(_, entry)| entry.may_step_down && age(entry, self.now) >= self.spec.step_down_after.0)
    }

    /// One that is part-way through goes first, and the rest by priority and then age.
    fn in_order(&self, namespace: &Namespace) -> Vec<&'a Job> {
        let priority = |job: &Job| {
            let class = job.pod.priority_class_name.as_ref().or(namespace.room.default_priority_class.as_ref());
            class.and_then(|class| namespace.priorities.get(class).copied()).unwrap_or(0)
        };
        let mut jobs: Vec<_> = self.with(Standing::Waiting).collect();
        jobs.sort_by_cached_key(|job| (self.entry(job).is_none(), Reverse(priority(job)), job.created, &job.name));
        jobs
    }

    /// Every tier is checked, and with no backlog too, so that a fault shows before the depth finds it.
    fn bad_tier(&self, job: &Job) -> Option<Obstacle> {
        let original = self.entry(job).map(|entry| entry.original.as_slice()).unwrap_or_default();
        let why = self.spec.tiers.iter().find_map(|tier| size::sized(&job.pod, original, tier).err())?;
        Some(Obstacle::new("InvalidTier", job, &why))
    }

    fn resume(&self, job: &'a Job, room: &Room) -> Result<Action<'a>, Obstacle> {
        self.bad_tier(job).map_or(Ok(()), Err)?;
        if let Some(Refusal::Other { why, .. }) = self.refusals.of(job) {
            return Err(Obstacle::new("Refused", job, &format!("the API server refused the change: {why}")));
        }
        let (tiers, known) = (&self.spec.tiers, self.entry(job));
        let mut entry = JobEntry {
            name: job.name.clone(),
            uid: job.uid.clone(),
            step: JobStep::Resuming,
            since: MicroTime(Timestamp::from_microsecond(self.now.as_microsecond()).unwrap_or(self.now)),
            depth: self.sight.depth().and_then(|depth| depth.try_into().ok()).unwrap_or(i64::MAX),
            tier: None,
            too_large: known.and_then(|entry| entry.too_large),
            may_step_down: false,
            resizing: None,
            original: size::noted(&job.pod, tiers, known.map(|entry| entry.original.as_slice()).unwrap_or_default()),
        };
        let as_it_is = |entry: JobEntry| match room.admits(&job.pod, job.pods) {
            Ok(()) => Ok(Action::Resume { job, entry, resize: None, probe: None }),
            Err(why) => Err(Obstacle::new("NoTierFits", job, &format!("it does not fit as it is: {why}"))),
        };
        if tiers.is_empty() {
            return as_it_is(entry);
        }
        let (tier, pod) = self.largest_that_fits(job, &entry, room)?;
        let resize = Resize::between(&job.pod, &pod);
        match self.spec.when_resize_unsupported {
            WhenResizeUnsupported::Resume if resize.is_some() && self.refusals.of(job).is_some() => {
                return as_it_is(JobEntry { original: Vec::new(), ..entry });
            }
            // One refusal speaks for the server, which spares every other Job the same.
            WhenResizeUnsupported::Wait if resize.is_some() && self.refusals.any_immutable() => {
                let why = "this server cannot resize a Job: upgrade to Kubernetes 1.36, or set \
                           whenResizeUnsupported: Resume";
                return Err(Obstacle::new("ResizeUnsupported", job, why));
            }
            _ => {}
        }
        let mut smaller = size::smaller(tiers, tier.min_depth);
        let down = smaller.find_map(|tier| Resize::between(&pod, &size::sized(&pod, &entry.original, tier).ok()?));
        (entry.tier, entry.may_step_down) = (Some(tier.min_depth), down.is_some());
        let to = size::noted(&pod, tiers, &[]);
        entry.resizing = resize.as_ref().map(|resize| Resizing { to, changes: resize.changes.join(", ") });
        Ok(Action::Resume { job, entry, probe: down.filter(|_| resize.is_none()), resize })
    }

    fn largest_that_fits(&self, job: &Job, entry: &JobEntry, room: &Room) -> Result<(&'a Tier, PodSpec), Obstacle> {
        let mut why = String::new();
        for tier in size::called_for(&self.spec.tiers, entry.depth.unsigned_abs(), entry.too_large) {
            match size::sized(&job.pod, &entry.original, tier).and_then(|pod| room.admits(&pod, job.pods).map(|()| pod))
            {
                Ok(pod) => return Ok((tier, pod)),
                Err(cause) => why = format!("no tier fits, not even tier {}: {cause}", tier.min_depth),
            }
        }
        Err(Obstacle::new("NoTierFits", job, &why))
    }
}
