//! `sleep: Direct` with two replicas that crash, freeze and lose answers, against a model of the cluster.

use std::time::Duration;

use kube::api::ObjectMeta;
use proptest::prelude::*;
use queuewake_core::{Count, ErrorKind, Presence, QueueSample, ReadError, Sample};
use serde_json::{Value, from_value, json};

use super::key;
use crate::api::{Metric, Now, QueueSignalStatus, Scale, ScaleTarget};
use crate::k8s::{self, Raise, Role};
use crate::runtime::status::render_signal;
use crate::scaling::workload::{Hpa, Route};
use crate::store::{ReadOutcome, ScaleRead, SleepOutcome, Store};

const SLEEP_AFTER: u64 = 20;
const LEASE: u64 = 15;

/// What happens as a stretch of time begins.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Work,
    /// The broker goes away, or comes back.
    ToggleBroker,
    /// Statuses can no longer be written, or can again.
    ToggleStatuses,
    Restart,
    StopByHand,
    Next(Mishap),
}

/// What happens to the next write of 0.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    /// Work arrives after the last check.
    Race,
    /// It lands, and both replicas restart before either knows.
    Crash,
    /// Its answer is lost, and it lands this many seconds later.
    LandLate(u64),
    /// The leader freezes with it in hand, for this many seconds, and work arrives.
    Freeze(u64),
}

/// A write of 0 that has passed its last check.
struct Write {
    lands_at: u64,
    version: u64,
    /// The replica that will hear the answer.
    answer_to: Option<usize>,
}

struct Cluster {
    second: u64,
    minimum: u32,
    replicas: u32,
    version: u64,
    /// Seconds of work that are left.
    work: u64,
    /// When there last was work, or the broker was away.
    unsafe_at: u64,
    is_broker_up: bool,
    takes_statuses: bool,
    is_stopped_by_hand: bool,
    spec: Value,
    status: QueueSignalStatus,
    stores: [Store; 2],
    leader: usize,
    /// The replica that is frozen, and from when until when.
    frozen: Option<(usize, u64, u64)>,
    mishap: Option<Mishap>,
    write: Option<Write>,
    sleeps: u32,
}

fn hpa(minimum: u32, metric: &str) -> Hpa {
    let metric = json!({"name": metric, "selector": {"matchLabels": {"signal": "orders"}}});
    let target = json!({"type": "AverageValue", "averageValue": "10"});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"},
        "minReplicas": minimum,
        "maxReplicas": 9,
        "metrics": [{"type": "External", "external": {"metric": metric, "target": target}}],
    });
    Hpa::of(&from_value(json!({"spec": spec})).unwrap())
}

impl Cluster {
    fn new(minimum: u32, more: Value) -> Self {
        let mut spec = json!({
            "broker": "redis", "source": {"redisList": {"keys": ["orders"]}}, "sleepDespite": ["NeverSeen"],
            "linger": "0s", "maxSampleAge": "10s", "sleep": "Direct", "sleepAfter": format!("{SLEEP_AFTER}s"),
        });
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let mut cluster = Self {
            second: 0,
            minimum,
            replicas: minimum,
            version: 0,
            work: 0,
            unsafe_at: 0,
            is_broker_up: true,
            takes_statuses: true,
            is_stopped_by_hand: false,
            spec,
            status: QueueSignalStatus::default(),
            stores: Default::default(),
            leader: 0,
            frozen: None,
            mishap: None,
            write: None,
            sleeps: 0,
        };
        cluster.restart();
        cluster
    }

    fn now(&self) -> Now {
        Now::at(Duration::from_secs(1000 + self.second))
    }

    fn target(&self) -> ScaleTarget {
        hpa(self.minimum, "queue_depth").target
    }

    fn restart(&mut self) {
        // A write that a frozen process has not sent ends with that process.
        if let Some((frozen, ..)) = self.frozen.take() {
            self.write.take_if(|write| write.answer_to == Some(frozen));
        }
        self.write.iter_mut().for_each(|write| write.answer_to = None);
        for replica in 0..2 {
            let now = self.now();
            self.stores[replica] = Store::default();
            self.watch_signal(replica);
            let metric = if self.spec["hpa"].is_null() { "queue_depth" } else { "queuewake_served_depth" };
            self.stores[replica].apply_hpa(&key(), Some(hpa(self.minimum, metric)), now);
            self.stores[replica].set_synced();
        }
    }

    fn watch_signal(&mut self, replica: usize) {
        let metadata = ObjectMeta { uid: Some("uid".into()), generation: Some(1), ..ObjectMeta::default() };
        let (spec, now) = (from_value(self.spec.clone()).unwrap(), self.now());
        self.stores[replica].apply_signal(&key(), &metadata, Some(&spec), self.status.clone(), now);
    }

    fn set_replicas(&mut self, replicas: u32) -> Scale {
        (self.replicas, self.version) = (replicas, self.version + 1);
        Scale { replicas, selector: None }
    }

    fn begin(&mut self, event: Event) {
        match event {
            Event::Work => self.work += 10,
            Event::ToggleBroker => self.is_broker_up ^= true,
            Event::ToggleStatuses => self.takes_statuses ^= true,
            Event::Restart => self.restart(),
            Event::Next(mishap) => self.mishap = Some(mishap),
            // While the status says that a zero is ours, one by hand passes for it.
            Event::StopByHand if self.replicas > 0 && self.status.going_to_sleep.is_empty() && self.is_settled() => {
                self.set_replicas(0);
                self.is_stopped_by_hand = true;
            }
            Event::StopByHand => {}
        }
    }

    fn is_settled(&self) -> bool {
        let is_announcing = self.stores.iter().any(|store| !store.signals[&key()].going_to_sleep.is_empty());
        self.status.sleepers.is_empty() && self.frozen.is_none() && !is_announcing
    }

    fn pass(&mut self, seconds: u64) {
        (0..seconds).for_each(|_| self.pass_a_second());
    }

    fn pass_a_second(&mut self) {
        self.second += 1;
        self.work = self.work.saturating_sub(self.replicas.min(1).into());
        if self.work > 0 || !self.is_broker_up {
            self.unsafe_at = self.second;
        }
        self.frozen.take_if(|(_, _, until)| self.second >= *until);
        if let Some((replica, since, _)) = self.frozen
            && self.second > since + LEASE
        {
            self.leader = 1 - replica;
        }
        self.land_write();
        for replica in 0..2 {
            if self.frozen.is_none_or(|(frozen, ..)| frozen != replica) {
                self.run(replica);
            }
        }
    }

    fn land_write(&mut self) {
        let Some(write) = self.write.take_if(|write| self.second >= write.lands_at) else { return };
        let outcome = if write.version == self.version {
            self.sleeps += 1;
            SleepOutcome::Slept(self.set_replicas(0))
        } else {
            SleepOutcome::Failed(k8s::Error::Refused(Box::new(from_value(json!({"code": 422})).unwrap())))
        };
        if let Some(replica) = write.answer_to {
            let (target, now) = (self.target(), self.now());
            self.stores[replica].end_direct_sleep(&key(), &target, outcome, now);
        }
    }

    /// What the runtime does for one replica in a second.
    fn run(&mut self, replica: usize) {
        let now = self.now();
        let since = self.stores[replica].role.term().unwrap_or(now.mono);
        let leads = Role::Leader { since, writes_until: now.mono + Duration::from_secs(LEASE) };
        self.stores[replica].set_role(if replica == self.leader { leads } else { Role::Follower }, now);
        if self.stores[replica].signals[&key()].stored.status != self.status {
            self.watch_signal(replica);
        }

        let store = &mut self.stores[replica];
        let start = store.begin_scale_read(&key(), now.mono).unwrap();
        store.end_scale_read(&key(), &start, ScaleRead::Found(Scale { replicas: self.replicas, selector: None }), now);
        let presence = if self.work > 0 { Presence::Present } else { Presence::NoTrace };
        let queue = QueueSample { ready: self.work.min(1), in_flight: Count::ZERO, presence, ..QueueSample::default() };
        let result = match self.is_broker_up {
            true => Ok(Sample { queues: vec![queue], ..Sample::default() }),
            false => Err(ReadError::new(ErrorKind::Connection, "refused")),
        };
        store.record(
            ReadOutcome { id: store.signals[&key()].source_id, asked: now.mono, interval: Default::default(), result },
            now,
        );
        store.tick(now);

        if let Some((target, replicas)) = store.begin_direct_wake(&key(), now) {
            assert_eq!((self.replicas, replicas), (0, self.minimum));
            let raised = Raise::Raised(self.set_replicas(replicas));
            self.stores[replica].end_direct_wake(&key(), &target, Ok(raised), now);
        }
        let store = &self.stores[replica];
        if replica == self.leader && self.takes_statuses {
            self.status = render_signal(store, &key(), &store.signals[&key()], now);
        }
        self.try_to_sleep(replica);
    }

    fn try_to_sleep(&mut self, replica: usize) {
        let now = self.now();
        let store = &mut self.stores[replica];
        let Some(target) = store.workload_to_put_to_sleep(&key()).filter(|_| self.write.is_none()) else { return };
        if store.begin_direct_sleep(&key(), &target, self.replicas, now.mono).is_none() {
            return;
        }
        assert_eq!(replica, self.leader, "a follower wrote");
        assert_eq!(self.replicas, self.minimum);
        assert!(self.second >= self.unsafe_at + SLEEP_AFTER, "slept at {}, too early", self.second);
        assert_eq!(self.status.going_to_sleep, [target.for_kubectl()]);

        let mut write = Write { lands_at: self.second + 1, version: self.version, answer_to: Some(replica) };
        let mishap = self.mishap.take();
        match mishap {
            Some(Mishap::Race) => self.work += 10,
            Some(Mishap::LandLate(seconds)) => {
                store.end_direct_sleep(&key(), &target, SleepOutcome::Failed(k8s::Error::Deadline), now);
                write = Write { lands_at: self.second + seconds, answer_to: None, ..write };
            }
            Some(Mishap::Freeze(seconds)) if self.frozen.is_none() => {
                self.frozen = Some((replica, self.second, self.second + seconds));
                write.lands_at = self.second + seconds;
                self.work += 2 * seconds;
            }
            Some(Mishap::Crash | Mishap::Freeze(_)) | None => {}
        }
        self.write = Some(write);
        if mishap == Some(Mishap::Crash) {
            self.restart();
        }
    }
}

fn histories() -> impl Strategy<Value = Vec<(Event, u64)>> {
    use Event::*;
    let mishap = prop_oneof![
        Just(Mishap::Race),
        Just(Mishap::Crash),
        (1..60u64).prop_map(Mishap::LandLate),
        (1..200u64).prop_map(Mishap::Freeze),
    ];
    let plain = prop::sample::select(vec![Work, Work, Work, ToggleBroker, ToggleStatuses, Restart, StopByHand]);
    let event = prop_oneof![2 => plain, 1 => mishap.prop_map(Next)];
    prop::collection::vec((event, prop_oneof![1..10u64, 20..40u64, 1..150u64]), 1..12)
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(200))]

    /// `try_to_sleep` checks that each write is the leader's, from the minimum, announced, and after a quiet time.
    #[test]
    fn it_sleeps_only_when_quiet_and_work_waits_only_where_a_person_stopped_it(
        minimum in 1..3u32,
        history in histories(),
    ) {
        let mut cluster = Cluster::new(minimum, json!({}));
        cluster.pass(1);
        for (event, seconds) in history.into_iter().chain([(Event::Work, 2)]) {
            cluster.begin(event);
            for _ in 0..seconds {
                cluster.pass_a_second();
                if cluster.is_stopped_by_hand {
                    prop_assert_eq!(cluster.replicas, 0, "it was woken at second {}", cluster.second);
                } else if cluster.is_broker_up {
                    prop_assert!(cluster.work == 0 || cluster.replicas > 0, "stranded at second {}", cluster.second);
                }
            }
        }
        if !cluster.is_stopped_by_hand {
            (cluster.is_broker_up, cluster.takes_statuses, cluster.mishap) = (true, true, None);
            cluster.pass(cluster.work + 400);
            prop_assert_eq!(cluster.replicas, 0, "it never slept again");
            prop_assert_eq!(&cluster.status.sleepers, &["deployment/orders"]);
            prop_assert!(cluster.status.going_to_sleep.is_empty());
        }
    }
}

#[test]
fn it_sleeps_within_seconds_of_sleep_after_but_not_above_the_minimum() {
    let mut cluster = Cluster::new(2, json!({}));
    cluster.pass(SLEEP_AFTER + 6);
    assert_eq!(cluster.replicas, 0);

    let mut cluster = Cluster::new(2, json!({}));
    cluster.set_replicas(3);
    cluster.pass(100);
    assert_eq!(cluster.replicas, 3);
}

#[test]
fn a_new_worker_gets_as_long_as_one_that_has_just_had_a_job() {
    let mut cluster = Cluster::new(1, json!({"linger": "10s"}));
    let replicas_after = [10 + SLEEP_AFTER, 6].map(|seconds| {
        cluster.pass(seconds);
        cluster.replicas
    });
    assert_eq!(replicas_after, [1, 0]);
}

#[test]
fn nothing_sleeps_until_the_status_says_whose_zero_it_will_be() {
    let mut cluster = Cluster::new(1, json!({}));
    cluster.takes_statuses = false;
    cluster.pass(100);
    assert_eq!(cluster.sleeps, 0);
}

#[test]
fn every_floor_keeps_it_up_and_wakes_it() {
    let always = json!([{"from": "00:00", "to": "00:00", "timeZone": "UTC"}]);
    for (field, value) in [("pin", json!("Awake")), ("keepWarm", always), ("sleepDespite", json!([]))] {
        let mut cluster = Cluster::new(1, json!({}));
        cluster.pass(30);
        assert_eq!(cluster.replicas, 0);
        cluster.spec[field] = value;
        (0..2).for_each(|replica| cluster.watch_signal(replica));
        cluster.pass(100);
        assert_eq!((cluster.replicas, cluster.sleeps), (1, 1), "{field}");
    }
}

#[test]
fn a_window_wakes_it_on_the_minute_and_lets_it_sleep_afterwards() {
    // The model's clock begins at 08:16:40 UTC.
    let mut cluster =
        Cluster::new(1, json!({"keepWarm": [{"from": "09:18", "to": "09:20", "timeZone": "Europe/Berlin"}]}));
    let replicas_after = [79, 1, 120 + SLEEP_AFTER - 1, 7].map(|seconds| {
        cluster.pass(seconds);
        cluster.replicas
    });
    assert_eq!(replicas_after, [0, 1, 1, 0]);
}

#[test]
fn a_pin_puts_it_to_sleep_though_work_waits() {
    let mut cluster = Cluster::new(1, json!({"pin": "Asleep"}));
    cluster.pass(SLEEP_AFTER + 6);
    cluster.work = 100;
    cluster.pass(5);
    assert_eq!(cluster.replicas, 0);
}

#[test]
fn an_hpa_that_a_signal_names_is_put_to_sleep_woken_and_held() {
    let mut cluster = Cluster::new(1, json!({"hpa": "orders"}));
    cluster.pass(30);
    assert_eq!(cluster.replicas, 0);
    cluster.work = 5;
    cluster.pass(1);
    assert_eq!(cluster.replicas, 1);

    cluster.set_replicas(4);
    cluster.is_broker_up = false;
    cluster.pass(30);
    cluster.is_broker_up = true;
    let is_served = [20, 20].map(|seconds| {
        cluster.pass(seconds);
        cluster.stores[0].answer("shop", Metric::Depth, &Route::Object("orders".into()), cluster.now()).is_ok()
    });
    assert_eq!(is_served, [false, true]);

    let now = cluster.now();
    cluster.stores[0].remove_signal(&key(), now);
    assert!(cluster.stores[0].workloads().get(&key()).is_none());
}
