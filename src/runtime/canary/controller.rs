//! Runs each policy: observes its workload, queries Prometheus, and saves the evidence in its status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use parking_lot::Mutex;
use queuewake_core::Backoff;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::evidence::Evidence;
use super::observation::{NotObservable, QueryResults};
use super::sampler::{SAMPLE_INTERVAL, Sampler, SamplerOutput};
use super::{dependency, missing_hpa, status};
use crate::api::{CanaryPolicy, CanaryPolicySpec, CanaryPolicyStatus, ConditionBuilder, Key, Now, Phase, WakeOutcome};
use crate::instruments::FailureLog;
use crate::k8s::{Event, EventRecorder, has_running_pod, propagate_panics, replace_status};
use crate::store::SharedStore;

/// Evidence is saved a hundred times a run, within these limits. If the process dies, unsaved time counts as blind.
const MIN_SAVE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SAVE_INTERVAL: Duration = Duration::from_secs(60);

/// Prometheus is queried as often as evidence is saved, but at least once in its usual scrape interval.
const MAX_QUERY_INTERVAL: Duration = Duration::from_secs(15);

const MISSING_HPA_INTERVAL: Duration = Duration::from_secs(15);

/// Keeps one task running for each policy while this replica leads. It never returns.
pub async fn run(shared: SharedStore, client: kube::Client) {
    let events = Arc::new(EventRecorder::new(client.clone()));
    let mut tasks = JoinSet::new();
    // By the policy's uid and the leader's term.
    let mut running = HashMap::<(String, Instant), AbortHandle>::new();
    loop {
        let mut obsolete = std::mem::take(&mut running);
        {
            let store = shared.lock();
            if store.is_synced()
                && let Some(term) = store.role().term()
            {
                for (key, canary) in store.canaries() {
                    let id = (canary.uid.clone(), term);
                    let handle = obsolete.remove(&id).unwrap_or_else(|| {
                        let task = PolicyTask {
                            store: shared.clone(),
                            client: client.clone(),
                            events: events.clone(),
                            key: key.clone(),
                            uid: canary.uid.clone(),
                            term,
                            query_results: Mutex::default(),
                        };
                        tasks.spawn(task.run(canary.status.clone()))
                    });
                    running.insert(id, handle);
                }
            }
        }
        obsolete.values().for_each(AbortHandle::abort);
        propagate_panics(&mut tasks);
        sleep(SAMPLE_INTERVAL / 2).await;
    }
}

struct PolicyTask {
    store: SharedStore,
    client: kube::Client,
    events: Arc<EventRecorder>,
    key: Key,
    uid: String,
    /// The evidence in memory is good for this term only.
    term: Instant,
    query_results: Mutex<Option<Fetched<QueryResults>>>,
}

struct CurrentSpec {
    spec: Arc<CanaryPolicySpec>,
    generation: i64,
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

impl PolicyTask {
    /// Three loops, so that neither a slow write nor a slow Prometheus leaves a gap in the observations.
    async fn run(self, stored: CanaryPolicyStatus) {
        let (sender, receiver) = watch::channel(stored.clone());
        tokio::join!(self.observe(&stored, sender), self.save(&stored, receiver), self.query_prometheus());
    }

    /// `None` once the policy is deleted.
    fn spec(&self) -> Option<CurrentSpec> {
        let store = self.store.lock();
        let canary = store.canaries().get(&self.key).filter(|canary| canary.uid == self.uid)?;
        Some(CurrentSpec { spec: canary.spec.clone(), generation: canary.generation })
    }

    /// The last leader's verdict may arrive after the Lease has changed hands. It is never taken back.
    fn stored_verdict(&self) -> Option<Evidence> {
        let store = self.store.lock();
        let canary = store.canaries().get(&self.key).filter(|canary| canary.phase().is_some_and(Phase::is_verdict))?;
        Evidence::open(canary.status.evidence.as_ref()?).ok()
    }

    /// Adds an observation to the evidence each second, and sends each status that is due to `save`.
    async fn observe(&self, stored: &CanaryPolicyStatus, to_save: watch::Sender<CanaryPolicyStatus>) {
        let Some(mut evidence) = self.open_evidence(stored, &to_save) else { return };
        let mut sampler = Sampler::default();
        let mut missing_hpa = None;
        let mut last_save = None::<(Progress, Instant)>;
        while let Some(CurrentSpec { spec, generation }) = self.spec() {
            if evidence.verdict().is_none()
                && let Some(decided) = self.stored_verdict()
            {
                evidence = decided;
            }
            let hpa = self.key.sibling(&spec.hpa);
            let now = Now::read();
            let mut sample = sampler.sample(&self.store.lock(), &hpa, now);
            self.explain_missing_hpa(&mut sample, &hpa, generation, &mut missing_hpa).await;
            self.confirm_loss(&mut sample).await;
            let SamplerOutput { mut observation, not_observable, .. } = sample;
            observation.dependency = self.query_results(generation);
            let is_recording_baseline = observation.min_replicas > Some(0) && observation.measurement.is_some();
            evidence.observe(&spec, generation, observation);

            let progress = Progress::of(&evidence, generation, not_observable.clone());
            let is_changing = is_recording_baseline || (evidence.run.is_some() && evidence.verdict().is_none());
            let is_save_due = last_save.as_ref().is_none_or(|(saved, at)| {
                *saved != progress || (is_changing && now.mono >= *at + save_interval(&spec))
            });
            if is_save_due {
                let before = to_save.borrow().conditions.clone();
                let builder = ConditionBuilder { before: &before, generation, now };
                to_save.send_replace(status::render(&spec, &evidence, not_observable.as_ref(), &builder));
                last_save = Some((progress, now.mono));
            }
            sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// The evidence to go on from. If the stored evidence cannot be read, the status says so and the policy stops.
    fn open_evidence(
        &self,
        stored: &CanaryPolicyStatus,
        to_save: &watch::Sender<CanaryPolicyStatus>,
    ) -> Option<Evidence> {
        let CurrentSpec { spec, generation } = self.spec()?;
        let Some(evidence) = &stored.evidence else { return Some(Evidence::new(&spec.hpa)) };
        match Evidence::open(evidence) {
            Ok(evidence) => Some(evidence),
            Err(why) => {
                let builder = ConditionBuilder { before: &stored.conditions, generation, now: Now::read() };
                to_save.send_replace(status::unreadable(stored, &why, &builder));
                None
            }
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
            *cache = Some(Fetched { value: missing_hpa::explain(&self.client, hpa).await, generation, at });
        }
        sample.not_observable = cache.as_ref().map(|cached| cached.value.clone());
    }

    /// Lists the pods before items count as lost, since the watch may have missed one.
    async fn confirm_loss(&self, sample: &mut SamplerOutput) {
        let Some(loss) = &sample.possible_loss else { return };
        match has_running_pod(&self.client, &self.key.namespace, loss.pod_selector.as_ref()).await {
            Some(true) => {}
            Some(false) => sample.observation.lost = loss.count,
            None => sample.observation.perhaps_lost = loss.count,
        }
    }

    fn query_results(&self, generation: i64) -> QueryResults {
        match &*self.query_results.lock() {
            Some(results) if results.generation == generation => results.value.clone(),
            _ => QueryResults::default(),
        }
    }

    /// Writes the latest status until that works, and publishes an Event for each new phase or run.
    async fn save(&self, stored: &CanaryPolicyStatus, mut statuses: watch::Receiver<CanaryPolicyStatus>) {
        let failure_log = FailureLog::new(format!("saving the evidence of CanaryPolicy {}", self.key));
        let mut backoff = Backoff::up_to(MAX_SAVE_INTERVAL / 2);
        let phase_and_start = |status: &CanaryPolicyStatus| (status.phase, status.started_at.clone());
        let mut announced = phase_and_start(stored);
        while statuses.changed().await.is_ok() {
            let Some(until) = self.writes_until() else {
                sleep(SAMPLE_INTERVAL / 2).await;
                statuses.mark_changed();
                continue;
            };
            let status = statuses.borrow_and_update().clone();
            match replace_status::<CanaryPolicy>(&self.client, &self.key, &self.uid, &status, until).await {
                Ok(written) => {
                    failure_log.worked();
                    backoff.reset();
                    if let Some(phase) = status.phase
                        && announced != phase_and_start(&status)
                    {
                        announced = phase_and_start(&status);
                        self.announce(&written.object_ref(&()), phase, status.message.unwrap_or_default()).await;
                    }
                }
                Err(error) => {
                    if error.code() != Some(404) {
                        failure_log.failed(error);
                    }
                    sleep(backoff.fail()).await;
                    statuses.mark_changed();
                }
            }
        }
    }

    /// When writing must stop, if this replica may write now and is still in this task's term.
    fn writes_until(&self) -> Option<Instant> {
        let role = self.store.lock().role();
        if role.term() == Some(self.term) { role.writes_until(Instant::now()) } else { None }
    }

    async fn announce(&self, policy: &ObjectReference, phase: Phase, message: String) {
        tracing::info!(policy = %self.key, phase = phase.name(), "{message}");
        let warning = matches!(phase, Phase::Failed | Phase::Inconclusive);
        self.events.publish(policy, Event { warning, reason: phase.name(), message }).await;
    }

    async fn query_prometheus(&self) {
        while let Some(CurrentSpec { spec, generation }) = self.spec() {
            let interval = save_interval(&spec).min(MAX_QUERY_INTERVAL);
            let is_current = self.query_results.lock().as_ref().is_some_and(|it| it.is_current(generation, interval));
            if !is_current {
                let at = Instant::now();
                let results = match &spec.dependency {
                    Some(dependency) => dependency::query_all(&self.client, &self.key.namespace, dependency).await,
                    None => QueryResults::default(),
                };
                let [error_rate, _] = &results;
                self.store.lock().set_error_rate(&self.key, error_rate.clone().and_then(Result::ok));
                *self.query_results.lock() = Some(Fetched { value: results, generation, at });
            }
            sleep(SAMPLE_INTERVAL / 4).await;
        }
    }
}

fn save_interval(spec: &CanaryPolicySpec) -> Duration {
    (spec.duration.0 / 100).clamp(MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL)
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
