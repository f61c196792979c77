//! One turn of one JobWaker: read, plan, enter the plan in the ledger, and only then write the Job.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;

use super::calls::{Calls, Error, Write};
use super::report::{self, Findings, NOT_ALLOWED};
use crate::api::{Conditions, JobEntry, JobStep, JobWaker, JobWakerStatus, Key, Now};
use crate::k8s::{self, Event, EventRecorder};
use crate::runtime::jobwaker::plan::{
    Action, Job, LOOK_AGAIN_AT_REST, LOOK_AGAIN_IN_TROUBLE, Memory, Namespace, Refusal, Resize, Scene, Sight, Standing,
    TRY_AGAIN_AFTER, ledger,
};
use crate::store::SharedStore;

/// A policy that refuses every Job must not cost a list of them all, for each, as fast as the server answers.
const REST_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// Answers that say nothing about the write itself.
const PASSING: [u16; 5] = [404, 409, 429, 503, 504];

fn is_passing(error: &k8s::Error) -> bool {
    error.code().is_none_or(|code| code >= 500 || PASSING.contains(&code))
}

/// How long to wait for the next turn, unless the plan says sooner.
fn usual_rest(status: &JobWakerStatus, is_blocked: bool) -> Duration {
    let in_trouble = status.unserved_depth > Some(0) || status.jobs.iter().any(|entry| entry.step == JobStep::Resuming);
    match (is_blocked, in_trouble) {
        (true, _) => TRY_AGAIN_AFTER,
        (false, true) => LOOK_AGAIN_IN_TROUBLE,
        (false, false) => LOOK_AGAIN_AT_REST,
    }
}

pub struct Turn<'a> {
    pub store: &'a SharedStore,
    pub calls: Calls<'a>,
    pub events: &'a EventRecorder,
    pub key: &'a Key,
    pub memory: &'a mut Memory,
    pub waker: JobWaker,
}

impl Turn<'_> {
    /// Says how soon the next turn is due, if nothing calls for one sooner.
    pub async fn take(&mut self) -> Result<Duration, k8s::Error> {
        self.memory.begin_turn(self.waker.metadata.generation);
        self.memory.allowed = self.memory.allowed || self.calls.may_patch_jobs().await?;
        let (reason, message) = match self.look().await {
            Ok(Some(next)) => return Ok(next),
            Ok(None) => ("NotAllowed", NOT_ALLOWED.into()),
            Err(Error::Cluster(error)) if error.code() == Some(403) => {
                ("NotAllowed", format!("{NOT_ALLOWED} ({error})"))
            }
            Err(Error::Cluster(error)) => return Err(error),
            Err(error @ Error::TooMany(_)) => ("TooManyJobs", error.to_string()),
        };
        self.memory.allowed = false;
        let before = self.status();
        self.save(report::blind(&before, reason, &message, &self.conditions(&before))).await?;
        Ok(LOOK_AGAIN_IN_TROUBLE)
    }

    /// `None` without the right to patch Jobs.
    async fn look(&mut self) -> Result<Option<Duration>, Error> {
        if !self.memory.allowed {
            return Ok(None);
        }
        let (before, spec) = (self.status(), self.waker.spec.clone());
        let all = self.calls.jobs(&before.jobs).await?;
        let (foreign, jobs): (Vec<_>, Vec<_>) =
            all.iter().filter(|job| job.waker == self.key.name).partition(|job| job.foreign);
        let now = Now::read();
        self.memory.refusals.expire(&jobs, now.mono);
        let active = Standing::Active.count(&jobs);
        let is_covered = before.wanted.is_some_and(|wanted| wanted <= active);
        let (ledger, done) = ledger::settle(&before.jobs, &jobs, &self.memory.refusals, is_covered, now.wall);

        let fate = |uid: &str| ledger::fate(uid, &ledger, &jobs);
        let one_ended = before.active > Some(active) || jobs.iter().any(|job| job.has_ended());
        let (sight, wakes, stuck) = self.store.lock().saw_jobs(self.key, &before, &fate, one_ended, now);

        let refusals = self.memory.refusals.clone();
        let scene = Scene { spec: &spec, sight, jobs: &jobs, ledger: &ledger, refusals: &refusals, now: now.wall };
        let namespace =
            if scene.needs_namespace() { self.calls.surroundings(&all).await? } else { Namespace::default() };
        let plan = scene.plan(&namespace);
        let (name, obstacle, foreign) = (&self.key.name, plan.obstacle.as_ref(), foreign.len() as u32);
        let acts = plan.action.is_some();
        let found = Findings { name, scene: &scene, foreign, obstacle, acts, wakes, stuck };
        let mut status = report::status(found, &self.conditions(&before));
        let usual = usual_rest(&status, obstacle.is_some());

        let action = self.enter(plan.action, &mut status).await?;
        self.save(status).await?;
        for (entry, notice) in done {
            self.announce(&entry, notice).await;
        }
        Ok(Some(match action {
            Some(action) => self.act(action).await?,
            None if acts => Duration::ZERO,
            None => plan.look_again.unwrap_or(usual).min(usual),
        }))
    }

    /// Writes the Job, and says how soon the next turn is due.
    async fn act(&mut self, action: Action<'_>) -> Result<Duration, k8s::Error> {
        let (Action::Resume { job, .. } | Action::StepDown { job, .. }) = action;
        match action {
            Action::Resume { entry, resize, .. } => self.resume(job, &entry, resize).await?,
            Action::StepDown { entry, .. } => {
                if !self.calls.has_scheduled_pod(job).await? {
                    self.write(job, &entry, Write::Suspend).await?;
                }
            }
        }
        Ok(if self.memory.refusals.blocks(job) { REST_AFTER_REFUSAL } else { Duration::ZERO })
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
                    let tried = self.calls.patch_job(job, Write::TryResize(&probe.operations), self.lease()?).await;
                    entry.may_step_down = match tried {
                        Err(error) if is_passing(&error) && self.memory.may_fail_again(job, &error) => {
                            return Err(error);
                        }
                        tried => tried.is_ok(),
                    };
                }
                (entry, true)
            }
            Some(Action::StepDown { job, entry }) => {
                let is_scheduled = self.calls.has_scheduled_pod(job).await?;
                if is_scheduled {
                    ledger::never_step_down(entry);
                }
                (entry, !is_scheduled)
            }
        };
        ledger::enter(&mut status.jobs, entry.clone());
        Ok(action.filter(|_| stands))
    }

    async fn resume(&mut self, job: &Job, entry: &JobEntry, resize: Option<Resize>) -> Result<(), k8s::Error> {
        self.memory.refusals.lapse(job);
        let mut job = job.clone();
        if let Some(Resize { operations, .. }) = resize {
            let Some(resized) = self.write(&job, entry, Write::Resize(&operations)).await? else { return Ok(()) };
            job = resized;
        }
        let selector = job.selector.as_ref().and_then(|selector| selector.to_string().parse().ok());
        self.store.lock().expect_job(self.key, entry, selector, Now::read());
        if self.write(&job, entry, Write::Resume).await?.is_some() {
            self.store.lock().resumed_job(self.key, &entry.uid, Now::read());
        }
        Ok(())
    }

    /// `None` if it was refused, or if the reading no longer calls for it.
    async fn write(&mut self, job: &Job, entry: &JobEntry, write: Write<'_>) -> Result<Option<Job>, k8s::Error> {
        if !matches!(self.store.lock().sight(self.key, Instant::now()), Sight::Fresh(1..)) {
            return Ok(None);
        }
        let refusal = match self.calls.patch_job(job, write, self.lease()?).await {
            Ok(written) => return Ok(Some(written)),
            Err(k8s::Error::Refused(status)) if !PASSING.contains(&status.code) => Refusal::of(&status),
            Err(error) if self.memory.may_fail_again(job, &error) => return Err(error),
            Err(error) => Refusal::Other { why: error.to_string(), certain: false },
        };
        // Admission policies answer 403 too, so only a review can tell that the right is gone.
        if refusal != Refusal::Immutable && !self.calls.may_patch_jobs().await? {
            self.memory.allowed = false;
            return Ok(None);
        }
        let refusal = match (refusal, write) {
            (Refusal::Immutable, Write::Resume | Write::Suspend) => {
                Refusal::Other { why: "an admission webhook changes its immutable pod template".into(), certain: true }
            }
            (refusal, _) => refusal,
        };
        let notice = match &refusal {
            Refusal::Immutable => {
                let (tier, choice) = (entry.tier.unwrap_or_default(), self.waker.spec.when_resize_unsupported);
                let cause = format!("this server cannot resize Job {} to tier {tier}", job.name);
                let message = format!("{cause}, which takes Kubernetes 1.36; whenResizeUnsupported is {choice:?}");
                Event::warning("ResizeUnsupported", message)
            }
            Refusal::Other { why, .. } => {
                Event::warning("Refused", format!("the API server refused to change Job {}: {why}", job.name))
            }
        };
        if self.memory.refusals.add(job, refusal, Instant::now()) {
            self.announce(entry, notice).await;
        }
        Ok(None)
    }

    async fn save(&mut self, status: JobWakerStatus) -> Result<(), k8s::Error> {
        let before = self.status();
        if status != before {
            self.waker = self.calls.save(&self.waker, &status, self.lease()?).await?;
            for notice in report::notices(&before, &status) {
                tracing::info!(waker = %self.key, reason = notice.reason, "{}", notice.message);
                self.events.publish(&self.waker.object_ref(&()), notice).await;
            }
        }
        Ok(())
    }

    /// The audit trail: logged, counted, and an Event on both objects.
    async fn announce(&self, job: &JobEntry, notice: Event) {
        tracing::info!(waker = %self.key, job = job.name, reason = notice.reason, "{}", notice.message);
        if let Some(waker) = self.store.lock().wakers.get_mut(self.key) {
            waker.actions.count(notice.reason);
        }
        let job = ObjectReference {
            api_version: Some("batch/v1".into()),
            kind: Some("Job".into()),
            namespace: Some(self.key.namespace.clone()),
            name: Some(job.name.clone()),
            uid: Some(job.uid.clone()),
            ..ObjectReference::default()
        };
        self.events.publish(&self.waker.object_ref(&()), notice.clone()).await;
        self.events.publish(&job, notice).await;
    }

    fn status(&self) -> JobWakerStatus {
        self.waker.status.clone().unwrap_or_default()
    }

    fn conditions<'s>(&self, before: &'s JobWakerStatus) -> Conditions<'s> {
        let generation = self.waker.metadata.generation.unwrap_or_default();
        Conditions { before: &before.conditions, generation, now: Now::read() }
    }

    fn lease(&self) -> Result<Instant, k8s::Error> {
        self.store.lock().role.writes_until(Instant::now()).ok_or(k8s::Error::Deadline)
    }
}
