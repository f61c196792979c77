//! Reads and writes the statuses of all policies, a few at a time. The store keeps no evidence, as that is large.

use std::time::{Duration, Instant};

use kube::api::ListParams;
use kube::{Api, Resource};
use queuewake_core::Backoff;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::api::{CanaryPolicy, CanaryPolicySpec, CanaryPolicyStatus, Key, Phase};
use crate::instruments::FailureLog;
use crate::k8s::{self, Event, EventRecorder, replace_status, within_deadline};

const READS_AT_ONCE: usize = 8;

/// Each write takes one of these turns for the given time at least, so that an outage of all brings no flood.
const WRITE_TURNS: usize = 2;
const SHORTEST_TURN: Duration = Duration::from_millis(100);

const MIN_SAVE_INTERVAL: Duration = Duration::from_secs(2);
const USUAL_SAVE_INTERVAL: Duration = Duration::from_secs(60);

/// Among many policies, each adds this to the interval: together they then save twice a second.
const INTERVAL_PER_POLICY: Duration = Duration::from_millis(500);

pub const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub struct Storage {
    pub client: kube::Client,
    events: EventRecorder,
    reads: Semaphore,
    writes: Semaphore,
}

impl Storage {
    pub fn new(client: kube::Client) -> Self {
        Self {
            events: EventRecorder::new(client.clone()),
            client,
            reads: Semaphore::new(READS_AT_ONCE),
            writes: Semaphore::new(WRITE_TURNS),
        }
    }

    /// Tries until the API server answers. `None` if the policy is gone.
    pub async fn read(&self, key: &Key, uid: &str) -> Option<CanaryPolicyStatus> {
        let failure_log = FailureLog::new(format!("reading the evidence of CanaryPolicy {key}"));
        let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
        let api = Api::<CanaryPolicy>::namespaced(self.client.clone(), &key.namespace);
        // queuewake may list policies, but not get them.
        let by_name = ListParams::default().fields(&format!("metadata.name={}", key.name));
        loop {
            let permit = self.reads.acquire().await;
            match within_deadline(api.list(&by_name)).await {
                Ok(mut list) => {
                    let policy = list.items.pop().filter(|policy| policy.metadata.uid.as_deref() == Some(uid))?;
                    return Some(policy.status.unwrap_or_default());
                }
                Err(error) => failure_log.failed(error),
            }
            drop(permit);
            sleep(backoff.fail()).await;
        }
    }

    /// Waits for a turn, and only then makes the status, so that few are in memory and none is out of date.
    pub async fn in_turn<T>(&self, write: impl Future<Output = T>) -> T {
        let _turn = self.writes.acquire().await;
        tokio::join!(write, sleep(SHORTEST_TURN)).0
    }

    /// With `announce`, it also publishes an Event of the phase.
    pub async fn write(
        &self,
        key: &Key,
        uid: &str,
        status: &CanaryPolicyStatus,
        until: Instant,
        announce: bool,
    ) -> Result<(), k8s::Error> {
        let policy = replace_status::<CanaryPolicy>(&self.client, key, uid, status, until).await?.object_ref(&());
        if announce && let Some(phase) = status.phase {
            let message = status.message.clone().unwrap_or_default();
            tracing::info!(policy = %key, phase = phase.name(), "{message}");
            let warning = matches!(phase, Phase::Failed | Phase::Inconclusive);
            self.events.publish(&policy, Event { warning, reason: phase.name(), message }).await;
        }
        Ok(())
    }
}

/// The time between saves while nothing of note happens. If the process dies, unsaved time counts as blind. So it is a
/// hundredth of the run at most, and grows with the fleet only up to a quarter of the blind time that the run may have.
pub fn save_interval(spec: &CanaryPolicySpec, policies: usize) -> Duration {
    let by_fleet = INTERVAL_PER_POLICY.saturating_mul(policies.try_into().unwrap_or(u32::MAX));
    let may_be_blind = spec.duration.0.mul_f64(spec.max_blind_percent.clamp(0.0, 100.0) / 100.0);
    let longest = by_fleet.min(may_be_blind / 4).max(USUAL_SAVE_INTERVAL);
    (spec.duration.0 / 100).clamp(MIN_SAVE_INTERVAL, longest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_large_fleet_saves_less_often_but_never_so_that_one_restart_spoils_a_run() {
        for (duration, blind_percent, policies, seconds) in [
            ("24h", 5.0, 1, 60),
            ("24h", 5.0, 1000, 500),
            ("24h", 5.0, 10_000, 864),
            ("24h", 0.5, 1000, 108),
            ("10m", 5.0, 1000, 6),
        ] {
            let spec = json!({"hpa": "a", "slo": "2m", "duration": duration, "maxBlindPercent": blind_percent});
            let interval = save_interval(&serde_json::from_value(spec).unwrap(), policies);
            assert_eq!(interval.as_secs(), seconds, "{duration}, {blind_percent}%, {policies} policies");
        }
    }
}
