//! A broker has been read, or has told of a change.

use std::time::{Duration, Instant};

use queuewake_core::{ErrorKind, Hint, ReadError, Sample, SourceId};

use crate::api::{Key, Now};
use crate::scaling::rule::QueueEvidence;
use crate::scaling::sizing::Pods;
use crate::scaling::workload::{WorkerPods, join_heartbeats};
use crate::store::Store;

/// How one read of one signal ended.
#[derive(Debug)]
pub struct ReadOutcome {
    pub id: SourceId,
    pub asked: Instant,
    /// The time between polls, which under load is longer than `pollInterval`.
    pub interval: Duration,
    pub result: Result<Sample, ReadError>,
}

impl Store {
    pub fn record(&mut self, outcome: ReadOutcome, now: Now) {
        let ReadOutcome { id, asked, interval, mut result } = outcome;
        let Some(key) = &self.sources.get(&id).cloned() else { return };
        let mut busy_hosts = Vec::new();
        if let Ok(sample) = &mut result
            && let Some(heartbeats) = &sample.heartbeats
        {
            let namespace = self.pods.get_mut(&key.namespace);
            let has_stranger = namespace.is_some_and(|pods| pods.has_stranger(&heartbeats.workers));
            busy_hosts = join_heartbeats(sample, self.worker_pods(key, has_stranger).as_ref());
        }
        if let Ok(sample) = &result {
            self.record_holders(key, &sample.holders, now.mono);
        }
        let pods = self.pods_to_size(key);

        let Some(signal) = self.signals.get_mut(key) else { return };
        let had_work = signal.work.is_some();
        signal.busy_hosts = busy_hosts;
        signal.record(result, pods, asked, now.mono);

        if let Some(broker) = signal.broker_name().and_then(|name| self.brokers.get(&key.sibling(name))) {
            if let Some(spec) = &broker.spec {
                signal.rule.expect_reads_every(spec.poll_interval.0.max(interval));
            }
            let error = signal.rule.failure().map(|error| error.kind);
            broker.meter.record(error, now.mono.saturating_duration_since(asked));
            // A rotated Secret or a moved Service may explain these.
            if matches!(error, Some(ErrorKind::Login | ErrorKind::Tls | ErrorKind::Dns)) {
                broker.refresh_settings.notify_one();
            }
        }

        // Most readings are of an idle queue or of workers that are up, and end here.
        let may_wake = signal.has_sleeping_or_waking && (had_work || signal.work.is_some());
        let may_sleep = !signal.going_to_sleep.is_empty();
        if may_wake {
            self.reconcile_signal(key, now.mono);
            self.track_reading(key, now);
            if self.has_subscriber(key) {
                self.work.subscribed_reading.notify_one();
            }
        }
        if may_sleep {
            self.hpa_keys_of(key).iter().for_each(|hpa| self.advance_sleep(hpa, now.mono));
        }
    }

    /// Says whether the signal should be read now. While its workers are up and busy, the next poll will do.
    pub fn saw_hint(&mut self, hint: Hint, now: Instant) -> bool {
        let Some(key) = self.sources.get(&hint.id) else { return false };
        let Some(signal) = self.signals.get_mut(key) else { return false };
        let read_now =
            signal.has_sleeping_or_waking || signal.rule.is_idle(now) || signal.evidence != QueueEvidence::Found;
        signal.hinted_at = Some(now);
        if hint.traffic {
            let all_asleep = signal.has_sleeping_or_waking && {
                let workloads = self.workloads.of_signal(signal.labels(key));
                !workloads.is_empty() && workloads.iter().all(|(_, workload)| workload.is_asleep())
            };
            signal.saw_push(all_asleep, now);
        }
        read_now
    }

    /// The pods of the signal's workloads, where it has `maxWait`. Until they are listed, each replica counts as Ready.
    fn pods_to_size(&self, signal: &Key) -> Pods {
        let mut all = Pods::default();
        if self.signals.get(signal).is_some_and(|signal| signal.max_wait.is_some()) {
            for (_, workload) in self.workloads_of(signal) {
                let (replicas, pods) = (workload.replicas.unwrap_or(0), workload.pods.as_ref());
                all.replicas += replicas;
                all.ready += pods.map_or(replicas, |pods| pods.ready);
                all.stopping += pods.map_or(0, |pods| pods.stopping);
                all.crashing += pods.map_or(0, |pods| pods.down);
            }
        }
        all
    }

    /// `None` while it is not known which pods work for the signal.
    fn worker_pods(&self, signal: &Key, has_stranger: bool) -> Option<WorkerPods<'_>> {
        let workloads = self.workloads_of(signal);
        if workloads.is_empty() {
            return None;
        }
        let mut pods = WorkerPods { has_stranger, ..WorkerPods::default() };
        let namespace = self.pods.get(&signal.namespace).filter(|namespace| namespace.is_synced);
        for (_, workload) in workloads {
            match namespace.zip(workload.selector.as_ref()) {
                Some((namespace, selector)) => pods.add(namespace, selector, workload.is_asleep()),
                None if workload.is_asleep() => {}
                None => return None,
            }
        }
        Some(pods)
    }
}
