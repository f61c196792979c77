//! Gauges, made from the store at each scrape, so that a deleted object's series go with it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Instant;

use parking_lot::MutexGuard;
use queuewake_core::{Rates, Unknown};
use strum::VariantArray;

use crate::api::{Key, Metric, Now, Phase, Pin};
use crate::instruments::{Gauges, gather_process_metrics};
use crate::scaling::workload::Route;
use crate::store::{SharedStore, Store};

/// The objects that are visited in one hold of the lock.
const AT_A_TIME: usize = 16;

/// All metrics in the text format, in parts that are not worth copying into one.
pub fn render(store: &SharedStore, other_gauges: Vec<Gauges>) -> prometheus::Result<Vec<String>> {
    let (role, registry) = {
        let store = store.lock();
        (store.role(), store.meters().registry.clone())
    };
    let mut leader = Gauges::new("queuewake_leader", "1 while this replica holds the Lease.");
    leader.add([], role.may_write(Instant::now()).into());
    let gauges = [vec![leader], signals(store), progress(store), served(store), workloads(store), canaries(store)];
    let gauges = gauges.into_iter().flatten().chain(other_gauges).chain(work_queues()).chain([tasks()]);
    let mut parts: Vec<_> = gauges.map(Gauges::into_text).collect();
    for families in [registry.gather(), gather_process_metrics()] {
        parts.push(prometheus::TextEncoder::new().encode_to_string(&families)?);
    }
    Ok(parts)
}

/// Visits each object of a map. The lock is given up after every few, so that no wake waits for a scrape.
fn each<V>(shared: &SharedStore, map: fn(&Store) -> &BTreeMap<Key, V>, mut visit: impl FnMut(&Store, &Key, &V, Now)) {
    let mut after = Unbounded;
    loop {
        let (store, now) = (shared.lock(), Now::read());
        let objects = map(&store).range((after, Unbounded)).take(AT_A_TIME);
        let Some((last, _)) = objects.inspect(|(key, object)| visit(&store, key, object, now)).last() else { return };
        after = Excluded(last.clone());
        MutexGuard::unlock_fair(store);
    }
}

fn tasks() -> Gauges {
    let mut tasks = Gauges::new("queuewake_tasks", "Asynchronous tasks that have not ended.");
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        tasks.add([], runtime.metrics().num_alive_tasks() as f64);
    }
    tasks
}

fn work_queues() -> Vec<Gauges> {
    let mut depth = Gauges::new("queuewake_workqueue_depth", "Objects that wait for their turn.");
    let mut retrying = Gauges::new("queuewake_workqueue_retrying", "Objects that wait out a backoff.");
    let mut age = Gauges::new("queuewake_workqueue_oldest_age_seconds", "The age of the oldest work not yet done.");
    for (queue, stats) in crate::k8s::queue_stats() {
        depth.add([("queue", queue)], stats.depth as f64);
        retrying.add([("queue", queue)], stats.retrying as f64);
        age.add([("queue", queue)], stats.oldest.as_secs_f64());
    }
    vec![depth, retrying, age]
}

fn signals(store: &SharedStore) -> Vec<Gauges> {
    let mut depth = Gauges::new("queuewake_queue_depth", "Ready, in flight and due, at least. Absent while stale.");
    let mut uncertain = Gauges::new("queuewake_queue_depth_uncertain", "1 while the depth has no upper bound.");
    let mut kept_awake = Gauges::new("queuewake_signal_kept_awake", "1 while sleeping would strand or lose work.");
    let mut parts = Gauges::new("queuewake_queue_items", "The depth by part. Absent where unknown.");
    let mut held = Gauges::new("queuewake_signal_held", "1 while the signal is stale or recovering.");
    let mut sample_age = Gauges::new("queuewake_sample_age_seconds", "Time since the last good read.");
    let mut never_seen = Gauges::new("queuewake_signal_never_seen", "1 until a trace of the queue is found.");
    let mut hpa_info = Gauges::new("queuewake_hpa_info", "1 for each HPA that reads the signal.");
    let mut stranded = Gauges::new("queuewake_work_stranded", "1 while work waits at zero and nothing will wake it.");
    let mut pinned = Gauges::new("queuewake_signal_pinned", "1 while the signal has a pin.");
    each(store, Store::signals, |store, key, signal, now| {
        let labels = [("namespace", key.namespace.as_str()), ("signal", key.name.as_str())];
        if let Some(reading) = signal.fresh_reading(now.mono) {
            depth.add(labels, reading.depth().least() as f64);
            if let Err(why) = reading.depth().most() {
                let reason = match why {
                    Unknown::Unread => "Unread",
                    Unknown::Unseen => "InFlightUnseen",
                };
                uncertain.add(labels.into_iter().chain([("reason", reason)]), 1.0);
            }
            let counts = [("ready", reading.ready), ("in_flight", reading.in_flight), ("due", reading.due)];
            for (part, count) in counts.into_iter().filter_map(|(part, count)| Some((part, count.reported()?))) {
                parts.add(labels.into_iter().chain([("part", part)]), count as f64);
            }
        }
        if let Some(warning) = signal.kept_awake() {
            kept_awake.add(labels.into_iter().chain([("reason", warning.reason)]), 1.0);
        }
        held.add(labels, signal.rule.is_held(now.mono).into());
        if let Some(pin) = signal.rule.policy().pin {
            pinned.add(labels.into_iter().chain([("pin", if pin == Pin::Asleep { "Asleep" } else { "Awake" })]), 1.0);
        }
        if let Some(read_at) = signal.rule.read_at() {
            sample_age.add(labels, now.mono.saturating_duration_since(read_at).as_secs_f64());
        }
        if signal.evidence.is_seen() || signal.has_been_read() {
            never_seen.add(labels, signal.never_seen().is_some().into());
        }
        let workloads = store.workloads_of(key);
        if !workloads.is_empty() {
            stranded.add(labels, store.stranded_work(key, signal, now.mono).is_some().into());
        }
        for (hpa, workload) in workloads {
            let target = [("hpa", hpa.name.as_str()), ("workload", &workload.hpa.target.name)];
            hpa_info.add(labels.into_iter().chain(target), 1.0);
        }
    });
    [depth, uncertain, kept_awake, parts, held, sample_age, never_seen, hpa_info, stranded, pinned].into()
}

/// How each signal's backlog is being cleared.
fn progress(store: &SharedStore) -> Vec<Gauges> {
    let mut age = Gauges::new("queuewake_oldest_message_age_seconds", "The oldest item's wait. Absent while unknown.");
    let mut kind = Gauges::new("queuewake_oldest_message_age_kind", "1 for the kind of that age.");
    let mut arrivals = Gauges::new("queuewake_arrival_rate", "Items that come, a second. Absent while unknown.");
    let mut processing = Gauges::new("queuewake_processing_rate", "Items finished, a second. Absent while unknown.");
    let mut crashing = Gauges::new("queuewake_pods_crashing", "1 while pods crash and there is work.");
    let mut pod_rate =
        Gauges::new("queuewake_pod_rate", "With maxWait, the items that one busy pod finishes a second.");
    let mut not_draining = Gauges::new("queuewake_not_draining", "1 while more pods would not clear the backlog.");
    each(store, Store::signals, |store, key, signal, now| {
        let labels = [("namespace", key.namespace.as_str()), ("signal", key.name.as_str())];
        let Some(reading) = signal.fresh_reading(now.mono) else { return };
        if let Some(max_wait) = &signal.max_wait {
            max_wait.sizer.learned().into_iter().for_each(|learned| pod_rate.add(labels, learned.pod_rate));
            if let Some(cause) = max_wait.sizing.and_then(|sizing| sizing.not_draining) {
                not_draining.add(labels.into_iter().chain([("reason", cause.reason())]), 1.0);
            }
        }
        if let Some(value) = reading.age.value {
            age.add(labels, value.as_secs_f64());
            kind.add(labels.into_iter().chain([("kind", reading.age.kind.name())]), 1.0);
        }
        if let Some((arrival_rate, processing_rate)) = reading.rates.map(Rates::per_second) {
            arrivals.add(labels, arrival_rate);
            processing.add(labels, processing_rate);
        }
        if store.crashing_workload(key, now.mono).is_some() {
            crashing.add(labels, 1.0);
        }
    });
    [age, kind, arrivals, processing, crashing, pod_rate, not_draining].into()
}

/// What the metrics APIs would answer, for an HPA that reads it through Prometheus.
fn served(store: &SharedStore) -> Vec<Gauges> {
    let of_metric = |&metric: &Metric| {
        let mut gauges = Gauges::new(metric.gauge(), "What an HPA gets. Absent while withheld, or if none reads it.");
        each(store, Store::signals, |store, key, signal, now| {
            // With no HPA known, a hold would have no replicas to protect, and so would let any value through.
            if store.workloads().readers(&[signal.labels(key)], metric, None).is_empty() {
                return;
            }
            let route = Route::Object(key.name.clone());
            if signal.named_hpa.is_some() {
                // For this HPA, a scrape is the request. The next one has the value that the marks allow.
                store.mark_before_answering(&key.namespace, metric, &route, now);
            }
            for item in store.answer(&key.namespace, metric, &route, now).unwrap_or_default() {
                let labels = [("namespace", key.namespace.as_str()), ("signal", key.name.as_str())];
                gauges.add(labels, item.value.0 as f64 / 1000.0);
            }
        });
        gauges
    };
    Metric::VARIANTS.iter().map(of_metric).collect()
}

fn workloads(store: &SharedStore) -> Vec<Gauges> {
    let mut asleep = Gauges::new("queuewake_scaled_to_zero", "1 while the workload is at zero replicas.");
    let mut replicas = Gauges::new("queuewake_replicas", "The replicas that the workload asks for.");
    let mut ready = Gauges::new("queuewake_ready_pods", "The workload's Ready pods.");
    let mut stuck = Gauges::new("queuewake_wake_stuck", "1 while a wake is stuck.");
    each(
        store,
        |store| store.workloads().by_hpa(),
        |store, hpa, workload, _| {
            if store.signals_of(hpa).is_empty() {
                return;
            }
            let labels = [("namespace", hpa.namespace.as_str()), ("hpa", hpa.name.as_str())];
            if let Some(count) = workload.replicas {
                asleep.add(labels, (count == 0).into());
                replicas.add(labels, count.into());
            }
            if let Some(pods) = &workload.pods {
                ready.add(labels, pods.ready.into());
            }
            if let Some(cause) = store.wake_log(hpa).and_then(|log| log.stuck()) {
                stuck.add(labels.into_iter().chain([("reason", cause.reason.as_str())]), 1.0);
            }
        },
    );
    [asleep, replicas, ready, stuck].into()
}

fn canaries(store: &SharedStore) -> Vec<Gauges> {
    let mut phases = Gauges::new("queuewake_canary_phase", "1 for the policy's phase, and 0 for the others.");
    let mut checks = Gauges::new("queuewake_canary_check", "1 for the present result of each check.");
    let mut slo = Gauges::new("queuewake_canary_slo_seconds", "The longest that a message may wait.");
    let mut error_rate = Gauges::new("queuewake_dependency_error_rate", "The policy's query. Absent while unknown.");
    let mut rates = BTreeMap::<_, f64>::new();
    each(store, Store::canaries, |_, key, canary, _| {
        let labels =
            [("namespace", key.namespace.as_str()), ("hpa", canary.spec.hpa.as_str()), ("policy", key.name.as_str())];
        slo.add(labels, canary.spec.slo.0.as_secs_f64());
        if let Some(rate) = canary.error_rate {
            // This series is by workload, and two policies may judge one.
            rates
                .entry(key.sibling(&canary.spec.hpa))
                .and_modify(|highest| *highest = highest.max(rate))
                .or_insert(rate);
        }
        let Some(current) = canary.phase() else { return };
        for phase in Phase::ALL {
            phases.add(labels.into_iter().chain([("phase", phase.name())]), (phase == current).into());
        }
        for check in &canary.status.checks {
            checks
                .add(labels.into_iter().chain([("check", check.name.as_str()), ("result", check.result.name())]), 1.0);
        }
    });
    for (hpa, rate) in rates {
        error_rate.add([("namespace", hpa.namespace.as_str()), ("hpa", hpa.name.as_str())], rate);
    }
    [phases, checks, slo, error_rate].into()
}
