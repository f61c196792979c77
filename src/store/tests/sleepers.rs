//! The store against a model of the HPA from Kubernetes 1.36, whose status writes can be lost.

use std::time::Duration;

use kube::api::ObjectMeta;
use proptest::prelude::*;
use queuewake_core::{Count, QueueSample, Sample};
use serde_json::{Value, from_value, json};

use crate::api::{API_VERSION, Key, Metric, Now, QueueSignalStatus, Scale};
use crate::k8s::{Raise, Role};
use crate::scaling::workload::{Hpa, Route};
use crate::store::{ReadOutcome, ScaleRead, Store};

const SYNC: u64 = 15;

/// What happens as a stretch of time begins.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Work,
    /// The HPA's next status write after a change of replicas is lost.
    LoseWrite,
    /// The same, and queuewake restarts before it has seen that change.
    LoseWriteAndRestart,
    Restart,
    RecreateHpa,
    UpgradeCluster,
    StopByHand,
}

/// The control plane, one workload and its queue.
struct Cluster {
    second: u64,
    window: u64,
    has_newer_rule: bool,
    replicas: u32,
    /// Seconds of work that are left.
    work: u64,
    wanted_a_replica_at: Option<u64>,
    hpa_status: Value,
    signal_status: QueueSignalStatus,
    mishap: Option<Event>,
    is_stopped_by_hand: bool,
    store: Store,
}

fn key() -> Key {
    Key::new("shop", "orders")
}

impl Cluster {
    fn new(window: u64, has_newer_rule: bool) -> Self {
        let mut cluster = Self {
            second: 0,
            window,
            has_newer_rule,
            replicas: 1,
            work: 0,
            wanted_a_replica_at: Some(0),
            hpa_status: Value::Null,
            signal_status: QueueSignalStatus::default(),
            mishap: None,
            is_stopped_by_hand: false,
            store: Store::default(),
        };
        cluster.restart();
        cluster
    }

    fn now(&self) -> Now {
        Now::at(Duration::from_secs(1000 + self.second))
    }

    fn restart(&mut self) {
        let (now, metadata) = (self.now(), ObjectMeta { uid: Some("uid".into()), ..ObjectMeta::default() });
        self.store = Store::default();
        self.store.role = Role::Leader { since: now.mono, writes_until: now.mono + Duration::from_hours(9) };
        self.store.set_synced();
        self.store.set_hpa_wakes_any_zero(!self.has_newer_rule, now);
        let spec =
            json!({"broker": "redis", "source": {"redisList": {"keys": ["orders"]}}, "sleepDespite": ["NeverSeen"]});
        self.store.apply_signal(&key(), &metadata, Some(&from_value(spec).unwrap()), self.signal_status.clone(), now);
        self.show_hpa();
        self.show_scale();
    }

    fn show_hpa(&mut self) {
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"},
            "minReplicas": 0,
            "maxReplicas": 1,
            "behavior": {"scaleDown": {"stabilizationWindowSeconds": self.window}},
            "metrics": [metric("target", json!({"type": "AverageValue", "averageValue": "1"}))],
        });
        let hpa = from_value(json!({"spec": spec, "status": self.hpa_status})).unwrap();
        self.store.apply_hpa(&key(), Some(Hpa::of(&hpa)), self.now());
    }

    fn show_scale(&mut self) {
        let now = self.now();
        let start = self.store.begin_scale_read(&key(), now.mono).unwrap();
        let scale = Scale { replicas: self.replicas, selector: None };
        self.store.end_scale_read(&key(), &start, ScaleRead::Found(scale), now);
    }

    fn hpa_knows_its_zero(&self) -> bool {
        !self.has_newer_rule || self.hpa_status["conditions"][1]["status"] == "True"
    }

    fn sync_hpa(&mut self) {
        let (found, mut scaled_to_zero) = (self.replicas, self.hpa_status["conditions"][1].clone());
        let mut status = json!({"currentReplicas": found, "desiredReplicas": 0});
        let mut active = json!({"type": "ScalingActive", "status": "False", "reason": "ScalingDisabled"});
        if found > 0 || self.hpa_knows_its_zero() {
            let answer = self.store.answer("shop", Metric::Depth, &Route::Object("orders".into()), self.now());
            let value = answer.unwrap()[0].value.whole();
            self.wanted_a_replica_at = (value > 0).then_some(self.second).or(self.wanted_a_replica_at);
            let is_stabilized = found > 0 && self.wanted_a_replica_at.is_some_and(|at| self.second < at + self.window);
            self.replicas = u32::from(value > 0 || is_stabilized);
            status["desiredReplicas"] = json!(self.replicas);
            status["currentMetrics"] = json!([metric("current", json!({"averageValue": value.to_string()}))]);
            active = json!({"type": "ScalingActive", "status": "True", "reason": "ValidMetricFound"});
        }
        let has_rescaled = self.replicas != found;
        if has_rescaled && self.has_newer_rule {
            scaled_to_zero =
                json!({"type": "ScaledToZero", "status": if self.replicas == 0 { "True" } else { "False" }});
        }
        status["conditions"] = [active, scaled_to_zero].into_iter().filter(Value::is_object).collect();
        match self.mishap.take_if(|_| has_rescaled) {
            None => self.hpa_status = status,
            Some(Event::LoseWriteAndRestart) => return self.restart(),
            Some(_) => {}
        }
        self.show_hpa();
        self.show_scale();
    }

    fn begin(&mut self, event: Event) {
        match event {
            Event::Work => self.work += 40,
            Event::LoseWrite | Event::LoseWriteAndRestart => self.mishap = Some(event),
            Event::Restart => self.restart(),
            Event::RecreateHpa => {
                self.store.apply_hpa(&key(), None, self.now());
                (self.hpa_status, self.wanted_a_replica_at) = (Value::Null, Some(self.second));
                self.show_hpa();
                self.show_scale();
            }
            Event::UpgradeCluster => {
                self.has_newer_rule = true;
                self.store.set_hpa_wakes_any_zero(false, self.now());
            }
            // Only a stop that the HPA would respect, of a workload that has been busy for a while.
            Event::StopByHand if !self.hpa_knows_its_zero() && self.replicas > 0 && self.is_plainly_busy() => {
                (self.replicas, self.is_stopped_by_hand) = (0, true);
                self.show_scale();
            }
            Event::StopByHand => {}
        }
    }

    fn is_plainly_busy(&self) -> bool {
        let is_old = |seen| self.now().mono > seen + Duration::from_secs(2 * SYNC);
        self.store.signals[&key()].work.is_some_and(|work| is_old(work.seen))
    }

    fn pass_a_second(&mut self) {
        self.second += 1;
        self.work = self.work.saturating_sub(self.replicas.into());
        let (now, id) = (self.now(), self.store.signals[&key()].source_id);
        let queue = QueueSample { ready: self.work.min(1), in_flight: Count::ZERO, ..QueueSample::default() };
        let result = Ok(Sample { queues: vec![queue], ..Sample::default() });
        self.store.record(ReadOutcome { id, asked: now.mono, interval: Default::default(), result }, now);
        if let Some((target, _)) = self.store.begin_direct_wake(&key(), now) {
            self.replicas = 1;
            self.store.end_direct_wake(&key(), &target, Ok(Raise::Raised(Scale { replicas: 1, selector: None })), now);
        }
        self.signal_status =
            crate::runtime::status::render_signal(&self.store, &key(), &self.store.signals[&key()], now);
        self.signal_status.ready_pods = Some(self.replicas.into());
        if self.second.is_multiple_of(SYNC) {
            self.sync_hpa();
        }
    }
}

fn metric(field: &str, value: Value) -> Value {
    let signal = json!({"apiVersion": API_VERSION, "kind": "QueueSignal", "name": "orders"});
    json!({"type": "Object", "object": {"describedObject": signal, "metric": {"name": "queue_depth"}, field: value}})
}

fn histories() -> impl Strategy<Value = Vec<(Event, u64)>> {
    use Event::*;
    let events = vec![Work, Work, LoseWrite, LoseWriteAndRestart, Restart, RecreateHpa, UpgradeCluster, StopByHand];
    prop::collection::vec((prop::sample::select(events), prop_oneof![1..40u64, 1..450u64]), 1..10)
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(300))]

    #[test]
    fn work_waits_at_zero_only_where_a_person_stopped_the_workload(
        window in prop::sample::select(vec![0, 60, 90, 300]),
        has_newer_rule in any::<bool>(),
        history in histories(),
    ) {
        let mut cluster = Cluster::new(window, has_newer_rule);
        for (event, seconds) in history.into_iter().chain([(Event::Work, 2)]) {
            cluster.begin(event);
            for _ in 0..seconds {
                cluster.pass_a_second();
                if cluster.is_stopped_by_hand {
                    prop_assert_eq!(cluster.replicas, 0, "it was woken at second {}", cluster.second);
                } else {
                    prop_assert!(cluster.work == 0 || cluster.replicas > 0, "stranded at second {}", cluster.second);
                }
            }
        }
    }
}
