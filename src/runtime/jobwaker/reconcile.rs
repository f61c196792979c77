//! One reconcile of one JobWaker: read, plan, enter the plan in the ledger, and only then write the Job.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;

use super::plan::{
    Action, Job, JobState, NamespaceLimits, Planner, QueueView, Rejection, Resize, TRY_AGAIN_AFTER, ledger,
};
use super::requests::{Error, Requests, Write};
use super::retries::{RESYNC_IN_TROUBLE, RESYNC_WHEN_IDLE, Retries};
use super::state::Wakers;
use super::status::{self, NOT_ALLOWED, Observed};
use crate::api::{ConditionBuilder, JobEntry, JobStep, JobWaker, JobWakerStatus, Key, Now};
use crate::k8s::{self, Event, EventRecorder};
use parking_lot::Mutex;

/// A policy that refuses every Job must not cost a list of them all, for each, as fast as the server answers.
const WAIT_AFTER_REJECTION: Duration = Duration::from_secs(1);

/// Answers that say nothing about the write itself.
const TRANSIENT: [u16; 5] = [404, 409, 429, 503, 504];

fn is_transient(error: &k8s::Error) -> bool {
    error.code().is_none_or(|code| code >= 500 || TRANSIENT.contains(&code))
}

/// How long to wait for the next reconcile, unless the plan says sooner.
fn usual_wait(status: &JobWakerStatus, is_blocked: bool) -> Duration {
    let in_trouble = status.unserved_depth > Some(0) || status.jobs.iter().any(|entry| entry.step == JobStep::Resuming);
    match (is_blocked, in_trouble) {
        (true, _) => TRY_AGAIN_AFTER,
        (false, true) => RESYNC_IN_TROUBLE,
        (false, false) => RESYNC_WHEN_IDLE,
    }
}

pub struct Reconcile<'a> {
    pub wakers: &'a Mutex<Wakers>,
    pub requests: Requests<'a>,
    pub events: &'a EventRecorder,
    pub key: &'a Key,
    pub retries: &'a mut Retries,
    pub waker: JobWaker,
}

impl Reconcile<'_> {
    /// Says how soon the next reconcile is due, if nothing calls for one sooner.
    pub async fn run(&mut self) -> Result<Duration, k8s::Error> {
        self.retries.begin(self.waker.metadata.generation);
        self.retries.allowed = self.retries.allowed || self.requests.may_patch_jobs().await?;
        let (reason, message) = match self.plan_and_act().await {
            Ok(Some(next)) => return Ok(next),
            Ok(None) => ("NotAllowed", NOT_ALLOWED.into()),
            Err(Error::Cluster(error)) if error.code() == Some(403) => {
                ("NotAllowed", format!("{NOT_ALLOWED} ({error})"))
            }
            Err(Error::Cluster(error)) => return Err(error),
            Err(error @ Error::TooMany(_)) => ("TooManyJobs", error.to_string()),
        };
        self.retries.allowed = false;
        let before = self.status();
        self.save(status::without_jobs(&before, reason, &message, &self.conditions(&before))).await?;
        Ok(RESYNC_IN_TROUBLE)
    }

    /// `None` without permission to patch Jobs.
    async fn plan_and_act(&mut self) -> Result<Option<Duration>, Error> {
        if !self.retries.allowed {
            return Ok(None);
        }
        let before = self.status();
        let spec = self.waker.spec.clone();
        let all = self.requests.jobs(&before.jobs).await?;
        let (foreign, jobs): (Vec<_>, Vec<_>) =
            all.iter().filter(|job| job.waker == self.key.name).partition(|job| job.foreign);
        let now = Now::read();
        self.retries.rejections.expire(&jobs, now.mono);
        let active = JobState::Active.count(&jobs);
        let is_covered = before.wanted.is_some_and(|wanted| wanted <= active);
        let (ledger, done) = ledger::catch_up(&before.jobs, &jobs, &self.retries.rejections, is_covered, now.wall);

        let outcome = |uid: &str| ledger::outcome(uid, &ledger, &jobs);
        let one_ended = before.active > Some(active) || jobs.iter().any(|job| job.has_ended());
        let (queue, wakes, stuck) = {
            let mut wakers = self.wakers.lock();
            wakers.saw_jobs(self.key, &before, &outcome, one_ended, now);
            let wakes = wakers.get_mut(self.key).map(|waker| (waker.wakes.records.clone(), waker.wakes.stuck()));
            let (records, stuck) = wakes.unwrap_or_default();
            (wakers.queue_view(self.key, now.mono), records, stuck)
        };

        let rejections = self.retries.rejections.clone();
        let planner =
            Planner { spec: &spec, queue, jobs: &jobs, ledger: &ledger, rejections: &rejections, now: now.wall };
        let namespace = if planner.needs_namespace_limits() {
            self.requests.namespace_limits(&all).await?
        } else {
            NamespaceLimits::default()
        };
        let plan = planner.plan(&namespace);
        let blocked = plan.blocked.as_ref();
        let acts = plan.action.is_some();
        let found = Observed {
            name: &self.key.name,
            planner: &planner,
            foreign: foreign.len() as u32,
            blocked,
            acts,
            wakes,
            stuck,
        };
        let mut status = status::render(found, &self.conditions(&before));
        let usual = usual_wait(&status, blocked.is_some());

        let action = self.enter(plan.action, &mut status).await?;
        self.save(status).await?;
        for (entry, event) in done {
            self.announce(&entry, event).await;
        }
        Ok(Some(match action {
            Some(action) => self.act(action).await?,
            None if acts => Duration::ZERO,
            None => plan.requeue_after.unwrap_or(usual).min(usual),
        }))
    }

    /// Writes the Job, and says how soon the next reconcile is due.
    async fn act(&mut self, action: Action<'_>) -> Result<Duration, k8s::Error> {
        let (Action::Resume { job, .. } | Action::StepDown { job, .. }) = action;
        match action {
            Action::Resume { entry, resize, .. } => self.resume(job, &entry, resize).await?,
            Action::StepDown { entry, .. } => {
                if !self.requests.has_scheduled_pod(job).await? {
                    self.write(job, &entry, Write::Suspend).await?;
                }
            }
        }
        Ok(if self.retries.rejections.blocks(job) { WAIT_AFTER_REJECTION } else { Duration::ZERO })
    }

    /// Asks what only the server knows, and puts the action in the ledger. Returns it if it still stands.
    async fn enter<'j>(
        &mut self,
        mut action: Option<Action<'j>>,
        status: &mut JobWakerStatus,
    ) -> Result<Option<Action<'j>>, k8s::Error> {
        let (entry, stands) = match &mut action {
            None => return Ok(None),
            Some(Action::Resume { job, entry, probe, .. }) => {
                if let Some(probe) = probe {
                    let tried =
                        self.requests.patch_job(job, Write::TryResize(&probe.operations), self.write_deadline()?).await;
                    entry.may_step_down = match tried {
                        Err(error) if is_transient(&error) && self.retries.may_fail_again(job, &error) => {
                            return Err(error);
                        }
                        tried => tried.is_ok(),
                    };
                }
                (entry, true)
            }
            Some(Action::StepDown { job, entry }) => {
                let is_scheduled = self.requests.has_scheduled_pod(job).await?;
                if is_scheduled {
                    ledger::never_step_down(entry);
                }
                (entry, !is_scheduled)
            }
        };
        ledger::enter(&mut status.jobs, entry.clone());
        Ok(if stands { action } else { None })
    }

    async fn resume(&mut self, job: &Job, entry: &JobEntry, resize: Option<Resize>) -> Result<(), k8s::Error> {
        self.retries.rejections.lapse(job);
        let mut job = job.clone();
        if let Some(Resize { operations, .. }) = resize {
            let Some(resized) = self.write(&job, entry, Write::Resize(&operations)).await? else { return Ok(()) };
            job = resized;
        }
        let selector = job.selector.as_ref().and_then(|selector| selector.to_string().parse().ok());
        self.wakers.lock().expect_job(self.key, entry, selector, Now::read());
        if self.write(&job, entry, Write::Resume).await?.is_some()
            && let Some(waker) = self.wakers.lock().get_mut(self.key)
        {
            waker.wakes.resumed(&entry.uid, Now::read());
        }
        Ok(())
    }

    /// `None` if it was refused, or if the reading no longer calls for it.
    async fn write(&mut self, job: &Job, entry: &JobEntry, write: Write<'_>) -> Result<Option<Job>, k8s::Error> {
        if !matches!(self.wakers.lock().queue_view(self.key, Instant::now()), QueueView::Fresh(1..)) {
            return Ok(None);
        }
        let rejection = match self.requests.patch_job(job, write, self.write_deadline()?).await {
            Ok(written) => return Ok(Some(written)),
            Err(k8s::Error::Refused(status)) if !TRANSIENT.contains(&status.code) => Rejection::of(&status),
            Err(error) if self.retries.may_fail_again(job, &error) => return Err(error),
            Err(error) => Rejection::Other { why: error.to_string(), certain: false },
        };
        // Admission policies answer 403 too, so only a review can tell that the permission is gone.
        if rejection != Rejection::Immutable && !self.requests.may_patch_jobs().await? {
            self.retries.allowed = false;
            return Ok(None);
        }
        let rejection = match (rejection, write) {
            (Rejection::Immutable, Write::Resume | Write::Suspend) => Rejection::Other {
                why: "an admission webhook changes its immutable pod template".into(),
                certain: true,
            },
            (rejection, _) => rejection,
        };
        let event = match &rejection {
            Rejection::Immutable => {
                let tier = entry.tier.unwrap_or_default();
                let choice = self.waker.spec.when_resize_unsupported;
                let cause = format!("this server cannot resize Job {} to tier {tier}", job.name);
                let message = format!("{cause}, which takes Kubernetes 1.36; whenResizeUnsupported is {choice:?}");
                Event::warning("ResizeUnsupported", message)
            }
            Rejection::Other { why, .. } => {
                Event::warning("Refused", format!("the API server refused to change Job {}: {why}", job.name))
            }
        };
        if self.retries.rejections.add(job, rejection, Instant::now()) {
            self.announce(entry, event).await;
        }
        Ok(None)
    }

    async fn save(&mut self, status: JobWakerStatus) -> Result<(), k8s::Error> {
        let before = self.status();
        if status != before {
            self.waker = self.requests.save(&self.waker, &status, self.write_deadline()?).await?;
            for event in status::events(&before, &status) {
                tracing::info!(waker = %self.key, reason = event.reason, "{}", event.message);
                self.events.publish(&self.waker.object_ref(&()), event).await;
            }
        }
        Ok(())
    }

    /// The audit trail: logged, counted, and an Event on both objects.
    async fn announce(&self, job: &JobEntry, event: Event) {
        tracing::info!(waker = %self.key, job = job.name, reason = event.reason, "{}", event.message);
        if let Some(waker) = self.wakers.lock().get_mut(self.key) {
            waker.actions.count(event.reason);
        }
        let job = ObjectReference {
            api_version: Some("batch/v1".into()),
            kind: Some("Job".into()),
            namespace: Some(self.key.namespace.clone()),
            name: Some(job.name.clone()),
            uid: Some(job.uid.clone()),
            ..ObjectReference::default()
        };
        self.events.publish(&self.waker.object_ref(&()), event.clone()).await;
        self.events.publish(&job, event).await;
    }

    fn status(&self) -> JobWakerStatus {
        self.waker.status.clone().unwrap_or_default()
    }

    fn conditions<'s>(&self, before: &'s JobWakerStatus) -> ConditionBuilder<'s> {
        let generation = self.waker.metadata.generation.unwrap_or_default();
        ConditionBuilder { before: &before.conditions, generation, now: Now::read() }
    }

    fn write_deadline(&self) -> Result<Instant, k8s::Error> {
        self.wakers.lock().may_write_until(Instant::now()).ok_or(k8s::Error::Deadline)
    }
}
