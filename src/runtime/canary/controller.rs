//! Runs each policy: observes its workload, asks Prometheus, and saves the evidence in its status.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Resource;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::evidence::Evidence;
use super::observation::Blocked;
use super::sampler::{EVERY, Sampler};
use super::{dependency, missing_hpa, verdict};
use crate::api::{CanaryPolicy, CanaryPolicySpec, CanaryPolicyStatus, Conditions, Key, Now, Phase, WakeOutcome};
use crate::k8s::{Backoff, Event, EventRecorder, has_running_pod, propagate_panics, replace_status};
use crate::store::SharedStore;

/// Evidence is saved a hundred times a run, within these limits. A kill turns what was unsaved into blind time.
const SAVE_EVERY: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

/// Prometheus is asked as often, but at least once in its usual scrape interval.
const ASK_AT_LEAST_EVERY: Duration = Duration::from_secs(15);

type Results = [Option<Result<f64, String>>; 2];

/// Keeps one task running for each policy while this replica leads. It never returns.
pub async fn run(shared: SharedStore, client: kube::Client) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<(String, Instant), AbortHandle>::new());
    let events = Arc::new(EventRecorder::new(client.clone()));
    loop {
        let mut gone = std::mem::take(&mut running);
        {
            let store = shared.lock();
            for (key, canary) in store.canaries().iter().filter(|_| store.is_synced()) {
                let Some(term) = store.role().term() else { break };
                let task = gone.remove(&(canary.uid.clone(), term)).unwrap_or_else(|| {
                    let (store, client, events) = (shared.clone(), client.clone(), events.clone());
                    let policy = Policy { store, client, events, key: key.clone(), uid: canary.uid.clone(), term };
                    tasks.spawn(policy.run(canary.status.clone()))
                });
                running.insert((canary.uid.clone(), term), task);
            }
        }
        gone.values().for_each(AbortHandle::abort);
        propagate_panics(&mut tasks);
        sleep(EVERY / 2).await;
    }
}

struct Policy {
    store: SharedStore,
    client: kube::Client,
    events: Arc<EventRecorder>,
    key: Key,
    uid: String,
    /// The evidence in memory is good for this term only.
    term: Instant,
}

impl Policy {
    /// Three loops, so that neither a slow write nor a slow Prometheus makes time blind.
    async fn run(self, stored: CanaryPolicyStatus) {
        let ((status, to_save), results) = (watch::channel(stored.clone()), Mutex::default());
        tokio::join!(self.observe(stored.clone(), status, &results), self.save(&stored, to_save), self.ask(&results));
    }

    fn spec(&self) -> Option<(Arc<CanaryPolicySpec>, i64)> {
        let store = self.store.lock();
        let canary = store.canaries().get(&self.key).filter(|canary| canary.uid == self.uid)?;
        Some((canary.spec.clone(), canary.generation))
    }

    /// The last leader's verdict may arrive after the Lease has changed hands. It is never taken back.
    fn stored_verdict(&self) -> Option<Evidence> {
        let store = self.store.lock();
        let canary = store.canaries().get(&self.key).filter(|canary| canary.phase().is_some_and(Phase::is_verdict))?;
        Evidence::open(canary.status.evidence.as_ref()?).ok()
    }

    async fn observe(
        &self,
        stored: CanaryPolicyStatus,
        status: watch::Sender<CanaryPolicyStatus>,
        results: &Mutex<(i64, Results)>,
    ) {
        let Some((spec, generation)) = self.spec() else { return };
        let mut evidence = match stored.evidence.as_ref().map_or(Ok(Evidence::new(&spec.hpa)), Evidence::open) {
            Ok(evidence) => evidence,
            Err(why) => {
                let make = Conditions { before: &stored.conditions, generation, now: Now::read() };
                return drop(status.send_replace(verdict::unreadable(&stored, &why, &make)));
            }
        };
        let (mut sampler, mut saved) = (Sampler::default(), None::<(Landmarks, Instant)>);
        let mut no_hpa = None::<(Blocked, i64, Instant)>;
        while let Some((spec, generation)) = self.spec() {
            if let Some(decided) =
                self.stored_verdict().filter(|_| evidence.run.as_ref().is_none_or(|run| run.verdict.is_none()))
            {
                evidence = decided;
            }
            let (hpa, now) = (self.key.sibling(&spec.hpa), Now::read());
            let mut sample = sampler.sample(&self.store.lock(), &hpa, now);
            if sample.has_hpa {
                no_hpa = None;
            } else {
                if no_hpa.as_ref().is_none_or(|(_, of, at)| *of != generation || at.elapsed() >= ASK_AT_LEAST_EVERY) {
                    no_hpa = Some((missing_hpa::explain(&self.client, &hpa).await, generation, now.mono));
                }
                sample.waits_for = no_hpa.as_ref().map(|(blocked, ..)| blocked.clone());
            }
            if let Some((count, selector)) = sample.suspects {
                match has_running_pod(&self.client, &hpa.namespace, selector.as_ref()).await {
                    Some(true) => {}
                    Some(false) => sample.observation.lost = count,
                    None => sample.observation.perhaps_lost = count,
                }
            }
            sample.observation.dependency =
                Some(results.lock().clone()).filter(|it| it.0 == generation).unwrap_or_default().1;
            let is_recording = sample.observation.min_replicas > Some(0) && sample.observation.sight.is_some();
            evidence.observe(&spec, generation, sample.observation);

            let landmarks = Landmarks::of(&evidence, generation, sample.waits_for.clone());
            let is_changing = is_recording || evidence.run.as_ref().is_some_and(|run| run.verdict.is_none());
            let is_due = |at: Instant| is_changing && now.mono >= at + save_every(&spec);
            if saved.as_ref().is_none_or(|(before, at)| *before != landmarks || is_due(*at)) {
                let before = status.borrow().conditions.clone();
                let make = Conditions { before: &before, generation, now };
                status.send_replace(verdict::status(&spec, &evidence, sample.waits_for.as_ref(), &make));
                saved = Some((landmarks, now.mono));
            }
            sleep(EVERY).await;
        }
    }

    async fn save(&self, stored: &CanaryPolicyStatus, mut statuses: watch::Receiver<CanaryPolicyStatus>) {
        let run_of = |status: &CanaryPolicyStatus| (status.phase, status.started_at.clone());
        let (mut announced, mut backoff) = (run_of(stored), Backoff::up_to(SAVE_EVERY.1 / 2));
        let mut failing = false;
        while statuses.changed().await.is_ok() {
            let role = self.store.lock().role();
            let Some(until) = role.writes_until(Instant::now()).filter(|_| role.term() == Some(self.term)) else {
                sleep(EVERY / 2).await;
                statuses.mark_changed();
                continue;
            };
            let status = statuses.borrow_and_update().clone();
            match replace_status::<CanaryPolicy>(&self.client, &self.key, &self.uid, &status, until).await {
                Ok(written) => {
                    failing = false;
                    backoff.reset();
                    if let Some(phase) =
                        status.phase.filter(|_| std::mem::replace(&mut announced, run_of(&status)) != announced)
                    {
                        let (reason, message) = (phase.name(), status.message.unwrap_or_default());
                        tracing::info!(policy = %self.key, phase = reason, "{message}");
                        let warning = matches!(phase, Phase::Failed | Phase::Inconclusive);
                        self.events.publish(&written.object_ref(&()), Event { warning, reason, message }).await;
                    }
                }
                Err(error) => {
                    if error.code() != Some(404) && !std::mem::replace(&mut failing, true) {
                        tracing::warn!(policy = %self.key, %error, "cannot save the evidence; trying again");
                    }
                    sleep(backoff.fail()).await;
                    statuses.mark_changed();
                }
            }
        }
    }

    async fn ask(&self, results: &Mutex<(i64, Results)>) {
        let mut asked = None::<(i64, Instant)>;
        while let Some((spec, generation)) = self.spec() {
            let every = save_every(&spec).min(ASK_AT_LEAST_EVERY);
            if asked.is_none_or(|(of, at)| of != generation || at.elapsed() >= every) {
                asked = Some((generation, Instant::now()));
                let answers = match &spec.dependency {
                    Some(dependency) => dependency::ask(&self.client, &self.key.namespace, dependency).await,
                    None => Results::default(),
                };
                self.store.lock().set_error_rate(&self.key, answers[0].clone().and_then(Result::ok));
                *results.lock() = (generation, answers);
            }
            sleep(EVERY / 4).await;
        }
    }
}

fn save_every(spec: &CanaryPolicySpec) -> Duration {
    (spec.duration.0 / 100).clamp(SAVE_EVERY.0, SAVE_EVERY.1)
}

/// What is saved as soon as it changes. Above all, a wake is saved when it starts and when it ends.
#[derive(PartialEq)]
struct Landmarks {
    generation: i64,
    waits_for: Option<Blocked>,
    run: Option<(jiff::Timestamp, Option<Phase>, u64, bool)>,
    last_wake: Option<(jiff::Timestamp, WakeOutcome)>,
}

impl Landmarks {
    fn of(evidence: &Evidence, generation: i64, waits_for: Option<Blocked>) -> Self {
        let run = evidence.run.as_ref();
        Self {
            generation,
            waits_for: waits_for.filter(|_| run.is_none_or(|run| run.verdict.is_none())),
            run: run.map(|run| (run.started_at, run.verdict, run.cold_starts.count(), run.reached_zero)),
            last_wake: run.and_then(|run| run.wakes.last()).map(|wake| (wake.raised_at.0, wake.outcome)),
        }
    }
}
