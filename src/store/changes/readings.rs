//! A broker has been read, or has told of a change.

use std::time::Instant;

use queuewake_core::{ErrorKind, Hint, ReadError, Sample, SourceId};

use crate::api::{Key, Now};
use crate::scaling::rule::QueueEvidence;
use crate::scaling::workload::{WorkerPods, has_long_job, join_heartbeats};
use crate::store::Store;

/// How one read of one signal ended.
#[derive(Debug)]
pub struct ReadOutcome {
    pub id: SourceId,
    pub asked: Instant,
    pub result: Result<Sample, ReadError>,
}

impl Store {
    pub fn record(&mut self, outcome: ReadOutcome, now: Now) {
        let ReadOutcome { id, asked, mut result } = outcome;
        let Some(key) = self.sources.get(&id) else { return };
        let mut busy_hosts = Vec::new();
        let mut is_in_long_job = false;
        if let Ok(sample) = &mut result
            && sample.heartbeats.is_some()
        {
            let pods = self.worker_pods(key);
            is_in_long_job = pods.as_ref().is_some_and(|pods| has_long_job(sample, pods));
            busy_hosts = join_heartbeats(sample, pods.as_ref());
        }

        let Some(signal) = self.signals.get_mut(key) else { return };
        let had_work = signal.work.is_some();
        signal.set_has_long_job(is_in_long_job);
        signal.busy_hosts = busy_hosts;
        signal.record(result, asked, now.mono);

        if let Some(broker) = signal.broker_name().and_then(|name| self.brokers.get(&key.sibling(name))) {
            if let Some(spec) = &broker.spec {
                signal.rule.expect_reads_every(spec.poll_interval.0);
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
        if !may_wake && !may_sleep {
            return;
        }
        let key = key.clone();
        if may_wake {
            self.reconcile_signal(&key, now.mono);
            self.track_reading(&key, now);
            if self.has_subscriber(&key) {
                self.work.subscribed_reading.notify_one();
            }
        }
        if may_sleep {
            self.hpa_keys_of(&key).iter().for_each(|hpa| self.advance_sleep(hpa, now.mono));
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

    /// `None` while it is not known which pods work for the signal.
    fn worker_pods(&self, signal: &Key) -> Option<WorkerPods<'_>> {
        let workloads = self.workloads_of(signal);
        if workloads.is_empty() {
            return None;
        }
        let mut pods = WorkerPods::default();
        for (_, workload) in workloads.iter().filter(|(_, workload)| !workload.is_asleep()) {
            let namespace = self.pods.get(&signal.namespace).filter(|namespace| namespace.is_synced)?;
            pods.add(namespace, workload.selector.as_ref()?);
        }
        Some(pods)
    }
}
