//! Runs one policy: observes its workload, queries Prometheus, and saves the evidence in its status.
//!
//! A fleet has thousands of these tasks, so the large futures of requests are boxed while they run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use parking_lot::Mutex;
use queuewake_core::Backoff;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::evidence::{Evidence, Unreadable};
use super::observation::{NotObservable, QueryResults};
use super::sampler::{SAMPLE_INTERVAL, Sampler, SamplerOutput};
use super::storage::{LONGEST_BACKOFF, Storage, save_interval};
use super::{dependency, missing_hpa, status};
use crate::api::{CanaryPolicySpec, CanaryPolicyStatus, ConditionBuilder, Key, Now, Phase, WakeOutcome};
use crate::instruments::FailureLog;
use crate::k8s::has_running_pod;
use crate::store::SharedStore;

/// Prometheus is queried as often as evidence is saved, but at least once in its usual scrape interval.
const MAX_QUERY_INTERVAL: Duration = Duration::from_secs(15);

const MISSING_HPA_INTERVAL: Duration = Duration::from_secs(15);

pub struct PolicyTask {
    store: SharedStore,
    storage: Arc<Storage>,
    key: Key,
    uid: String,
    /// The evidence in memory is good for this term only.
    term: Instant,
    query_results: Mutex<Option<Fetched<QueryResults>>>,
    query_due: Notify,
    save_due: Notify,
}

#[derive(Clone)]
struct CurrentSpec {
    spec: Arc<CanaryPolicySpec>,
    generation: i64,
    save_interval: Duration,
    has_stored_verdict: bool,
}

/// What a status is made from.
struct Findings {
    evidence: Result<Evidence, Box<(Unreadable, CanaryPolicyStatus)>>,
    /// The spec at the last observation.
    judged_by: CurrentSpec,
    not_observable: Option<NotObservable>,
}

/// What a status takes over from the one before.
struct Saved {
    conditions: Vec<Condition>,
    phase_and_start: (Option<Phase>, Option<Time>),
}

/// The result of a request that was made for one generation of the spec.
struct Fetched<T> {
    value: T,
    generation: i64,
    at: Instant,
}

impl<T> Fetched<T> {
    fn is_current(&self, generation: i64, max_age: Duration) -> bool {
        self.generation == generation && self.at.elapsed() < max_age
    }
}

impl Saved {
    fn of(status: &CanaryPolicyStatus) -> Self {
        Self { conditions: status.conditions.clone(), phase_and_start: (status.phase, status.started_at.clone()) }
    }
}

impl PolicyTask {
    pub fn new(store: SharedStore, storage: Arc<Storage>, key: Key, uid: String, term: Instant) -> Self {
        let (query_due, save_due) = (Notify::new(), Notify::new());
        Self { store, storage, key, uid, term, query_results: Mutex::default(), query_due, save_due }
    }

    /// Three loops, so that neither a slow write nor a slow Prometheus leaves a gap in the observations.
    pub async fn run(self) {
        let Some((findings, saved)) = Box::pin(self.resume()).await else { return };
        let findings = Mutex::new(findings);
        tokio::join!(self.observe(&findings), self.save(&findings, saved), self.query_prometheus());
    }

    /// Goes on from the stored status. `None` once the policy is deleted.
    async fn resume(&self) -> Option<(Findings, Saved)> {
        let has_evidence = self.store.lock().canaries().get(&self.key)?.has_evidence;
        let stored = if has_evidence { self.storage.read(&self.key, &self.uid).await? } else { Default::default() };
        let (judged_by, saved) = (self.spec()?, Saved::of(&stored));
        let evidence = match &stored.evidence {
            Some(evidence) => Evidence::open(&evidence.unpack()).map_err(|why| Box::new((why, stored))),
            None => Ok(Evidence::new(&judged_by.spec.hpa)),
        };
        Some((Findings { evidence, judged_by, not_observable: None }, saved))
    }

    /// `None` once the policy is deleted.
    fn spec(&self) -> Option<CurrentSpec> {
        let store = self.store.lock();
        let canary = store.canaries().get(&self.key).filter(|canary| canary.uid == self.uid)?;
        Some(CurrentSpec {
            spec: canary.spec.clone(),
            generation: canary.generation,
            save_interval: save_interval(&canary.spec, store.canaries().len()),
            has_stored_verdict: canary.phase().is_some_and(Phase::is_verdict),
        })
    }

    /// The last leader's verdict may arrive after the Lease has changed hands. It is never taken back.
    async fn take_stored_verdict(&self, findings: &Mutex<Findings>) {
        let stored = self.storage.read(&self.key, &self.uid).await.and_then(|status| status.evidence);
        let opened = stored.and_then(|evidence| Evidence::open(&evidence.unpack()).ok());
        if let Some(decided) = opened.filter(|evidence| evidence.verdict().is_some()) {
            findings.lock().evidence = Ok(decided);
        }
    }

    /// Adds an observation to the evidence each second, and says when a save is due.
    async fn observe(&self, findings: &Mutex<Findings>) {
        let mut sampler = Sampler::default();
        let mut missing_hpa = None;
        let mut last_progress = None;
        let mut next_save = None::<Instant>;
        while let Some(current) = self.spec() {
            let CurrentSpec { spec, generation, save_interval, has_stored_verdict } = current.clone();
            if has_stored_verdict && findings.lock().evidence.as_ref().is_ok_and(|it| it.verdict().is_none()) {
                Box::pin(self.take_stored_verdict(findings)).await;
            }
            let hpa = self.key.sibling(&spec.hpa);
            let now = Now::read();
            let mut sample = sampler.sample(&self.store.lock(), &hpa, now);
            self.explain_missing_hpa(&mut sample, &hpa, generation, &mut missing_hpa).await;
            self.confirm_loss(&mut sample).await;
            let SamplerOutput { mut observation, not_observable, .. } = sample;
            observation.dependency = self.query_results(&current);
            let is_recording_baseline = observation.min_replicas > Some(0) && observation.measurement.is_some();

            let (progress, is_changing) = {
                let findings = &mut *findings.lock();
                findings.judged_by = current;
                findings.not_observable = not_observable.clone();
                // If the stored evidence cannot be read, the status says so and the policy stops.
                let Ok(evidence) = &mut findings.evidence else { return self.save_due.notify_one() };
                evidence.observe(&spec, generation, observation);
                let is_running = evidence.run.is_some() && evidence.verdict().is_none();
                (Some(Progress::of(evidence, generation, not_observable)), is_recording_baseline || is_running)
            };
            // The first wait is of any length, so that policies that begin together do not save together.
            let first_wait = || save_interval.mul_f64(fastrand::f64());
            let is_time = *next_save.get_or_insert_with(|| now.mono + first_wait()) <= now.mono;
            next_save =
                next_save.map(|at| if is_time { now.mono + save_interval } else { at.min(now.mono + save_interval) });
            if progress != last_progress || (is_changing && is_time) {
                last_progress = progress;
                self.save_due.notify_one();
            }
            sleep(SAMPLE_INTERVAL).await;
        }
    }

    async fn explain_missing_hpa(
        &self,
        sample: &mut SamplerOutput,
        hpa: &Key,
        generation: i64,
        cache: &mut Option<Fetched<NotObservable>>,
    ) {
        if sample.has_hpa {
            *cache = None;
            return;
        }
        if !cache.as_ref().is_some_and(|cached| cached.is_current(generation, MISSING_HPA_INTERVAL)) {
            let at = Instant::now();
            *cache = Some(Fetched {
                value: Box::pin(missing_hpa::explain(&self.storage.client, hpa)).await,
                generation,
                at,
            });
        }
        sample.not_observable = cache.as_ref().map(|cached| cached.value.clone());
    }

    /// Lists the pods before items count as lost, since the watch may have missed one.
    async fn confirm_loss(&self, sample: &mut SamplerOutput) {
        let Some(loss) = &sample.possible_loss else { return };
        match Box::pin(has_running_pod(&self.storage.client, &self.key.namespace, loss.pod_selector.as_ref())).await {
            Some(true) => {}
            Some(false) => sample.observation.lost = loss.count,
            None => sample.observation.perhaps_lost = loss.count,
        }
    }

    /// The latest results under this spec. It asks for new ones when those are due.
    fn query_results(&self, current: &CurrentSpec) -> QueryResults {
        let results = self.query_results.lock();
        if !results.as_ref().is_some_and(|results| results.is_current(current.generation, current.query_interval())) {
            self.query_due.notify_one();
        }
        match &*results {
            Some(results) if results.generation == current.generation => results.value.clone(),
            _ => QueryResults::default(),
        }
    }

    async fn query_prometheus(&self) {
        while let Some(current) = self.spec() {
            let (generation, interval) = (current.generation, current.query_interval());
            if !self.query_results.lock().as_ref().is_some_and(|it| it.is_current(generation, interval)) {
                let at = Instant::now();
                let results = match &current.spec.dependency {
                    Some(spec) => {
                        Box::pin(dependency::query_all(&self.storage.client, &self.key.namespace, spec)).await
                    }
                    None => QueryResults::default(),
                };
                let [error_rate, _] = &results;
                self.store.lock().set_error_rate(&self.key, error_rate.clone().and_then(Result::ok));
                *self.query_results.lock() = Some(Fetched { value: results, generation, at });
            }
            self.query_due.notified().await;
        }
    }

    /// Whenever a save is due, writes the latest findings until that works.
    async fn save(&self, findings: &Mutex<Findings>, mut saved: Saved) {
        let failure_log = FailureLog::new(format!("saving the evidence of CanaryPolicy {}", self.key));
        loop {
            self.save_due.notified().await;
            let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
            loop {
                let write = async { Box::pin(self.write(findings, &mut saved)).await };
                match self.storage.in_turn(write).await {
                    Some(Ok(())) => break failure_log.worked(),
                    Some(Err(error)) => {
                        if error.code() != Some(404) {
                            failure_log.failed(error);
                        }
                        sleep(backoff.fail()).await;
                    }
                    None => sleep(SAMPLE_INTERVAL / 2).await,
                }
            }
        }
    }

    /// `None` if this replica may not write now, or is no longer in this task's term.
    async fn write(&self, findings: &Mutex<Findings>, saved: &mut Saved) -> Option<Result<(), crate::k8s::Error>> {
        let role = self.store.lock().role();
        let until = role.writes_until(Instant::now()).filter(|_| role.term() == Some(self.term))?;
        // This write also meets any request that came while it waited for its turn.
        self.save_due.notified().now_or_never();
        let status = findings.lock().render(&saved.conditions);
        let new = Saved::of(&status);
        let is_news = new.phase_and_start != saved.phase_and_start;
        Some(self.storage.write(&self.key, &self.uid, &status, until, is_news).await.map(|()| *saved = new))
    }
}

impl CurrentSpec {
    /// A little short, since it is looked at only with each observation.
    fn query_interval(&self) -> Duration {
        self.save_interval.min(MAX_QUERY_INTERVAL) - SAMPLE_INTERVAL / 2
    }
}

impl Findings {
    fn render(&self, before: &[Condition]) -> CanaryPolicyStatus {
        let builder = ConditionBuilder { before, generation: self.judged_by.generation, now: Now::read() };
        match &self.evidence {
            Ok(evidence) => status::render(&self.judged_by.spec, evidence, self.not_observable.as_ref(), &builder),
            Err(unreadable) => status::unreadable(&unreadable.1, &unreadable.0, &builder),
        }
    }
}

/// The facts whose change is saved at once. Above all, a wake is saved when it starts and when it ends.
#[derive(PartialEq)]
struct Progress {
    generation: i64,
    not_observable: Option<NotObservable>,
    started_at: Option<jiff::Timestamp>,
    verdict: Option<Phase>,
    cold_starts: u64,
    reached_zero: bool,
    last_wake: Option<(jiff::Timestamp, WakeOutcome)>,
}

impl Progress {
    fn of(evidence: &Evidence, generation: i64, not_observable: Option<NotObservable>) -> Self {
        let run = evidence.run.as_ref();
        Self {
            generation,
            not_observable: if evidence.verdict().is_none() { not_observable } else { None },
            started_at: run.map(|run| run.started_at),
            verdict: evidence.verdict(),
            cold_starts: run.map_or(0, |run| run.cold_starts.count()),
            reached_zero: run.is_some_and(|run| run.reached_zero),
            last_wake: run.and_then(|run| run.wakes.last()).map(|wake| (wake.raised_at.0, wake.outcome)),
        }
    }
}
