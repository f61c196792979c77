//! The words of a signal's status: what is happening, until when, and what to do.
//!
//! A message may name a time, but never how long ago something was. That would change, and cost a write, each second.

use std::time::Instant;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use queuewake_core::Warning;

use crate::api::{GoDuration, Metric, Now, Warm};
use crate::scaling::rule::{Floor, Offer, Reader};
use crate::scaling::workload::Workload;
use crate::store::Signal;

pub fn why_held(signal: &Signal, readers: &[Reader], recovering_until: Option<&Time>, now: Instant) -> Option<String> {
    let rule = &signal.rule;
    if !rule.is_held(now) {
        return None;
    }
    Some(if !rule.is_fresh(now) {
        let held = format!("replicas are held until the queues can be read: {}", rule.stale_cause());
        let has_floor = Offer::of(rule, Metric::Depth, readers, now).floor().is_some();
        if readers.iter().any(Reader::is_asleep) && !has_floor {
            format!("{held}; the workload is at zero, and work may be waiting unseen")
        } else {
            held
        }
    } else if rule.is_incomplete(now) {
        "scale-down is paused until a read is complete: a part of the queues has not been read yet".into()
    } else if recovering_until.is_some() {
        format!("scale-down is paused{} after an outage, though scale-up still works", until(recovering_until))
    } else {
        format!(
            "HPA {} cannot get this metric, and once it can, its scale-down is paused for as long again: see its \
             ScalingActive condition",
            rule.failing_hpa()?
        )
    })
}

/// Why `status.servedDepth` is not `status.depth`.
pub fn why_served_differs(
    signal: &Signal,
    readers: &[Reader],
    served: Option<u64>,
    linger_until: Option<&Time>,
    now: Now,
) -> Option<String> {
    let rule = &signal.rule;
    let reading = signal.fresh_reading(now.mono);
    let is_raised = reading.zip(served).is_some_and(|(reading, served)| served > reading.depth().least());
    let is_raised_for_unseen_jobs = is_raised && rule.linger().is_unseen();
    let kept = |reader: &Reader| reader.busy_replicas.min(reader.replicas.unwrap_or(0));
    let busy_replicas = readers.iter().map(kept).max().unwrap_or(0);
    match Offer::of(rule, Metric::Depth, readers, now.mono) {
        Offer::PinnedAsleep => Some("pin: Asleep serves 0, whatever waits".into()),
        Offer::Stale => None,
        Offer::Peak(_) => Some(format!(
            "a hold has just ended, and its highest depth is served for {} so that replicas do not fall at once",
            GoDuration(rule.linger().without_jobs())
        )),
        Offer::Floor(Floor::Linger) if is_raised_for_unseen_jobs => Some(unseen_jobs(signal, linger_until)),
        Offer::Floor(floor) | Offer::FloorWhileStale(floor) => why_floor(floor, signal, linger_until, now),
        Offer::Reading(_) if is_raised && busy_replicas > 1 => Some(format!(
            "keeping {busy_replicas} replicas: with fewer, a pod in a long job could be stopped, and the job lost"
        )),
        Offer::Reading(_) if is_raised_for_unseen_jobs => Some(unseen_jobs(signal, linger_until)),
        Offer::Reading(_) if is_raised && rule.warm.is_some() => rule.warm.as_ref().map(why_warm),
        // The 1 of `whenMissing: Wake` would pass for a backlog.
        Offer::Reading(_) => {
            let missing = reading?.warnings.iter().find(|warning| warning.reason == "QueueMissing")?;
            Some(missing.message.clone())
        }
    }
}

fn why_floor(floor: Floor, signal: &Signal, linger_until: Option<&Time>, now: Now) -> Option<String> {
    Some(match floor {
        Floor::PinnedAwake => "keeping one replica until spec.pin is removed: it is Awake".into(),
        Floor::KeepWarm => why_warm(signal.rule.warm.as_ref()?),
        Floor::Requested => {
            let ends = signal.rule.awake_until.map(|ends| Time(now.second_of(ends)));
            format!("keeping one replica{}: `queuewake wake` asked for it", until(ends.as_ref()))
        }
        Floor::FailedCanary => {
            "keeping one replica until the failed CanaryPolicy is changed or deleted: its onFailure is KeepAwake".into()
        }
        Floor::KeepOne => "keeping one replica until the broker can be read: whenStale is KeepOne".into(),
        Floor::KeptAwake => why_kept_awake(&signal.kept_awake()?),
        Floor::Woken => "keeping the replica that was just woken until the HPA has seen it".into(),
        Floor::Linger => format!(
            "keeping one replica{}: the queue had work or traffic within its linger of {}",
            until(linger_until),
            GoDuration(signal.rule.linger().duration())
        ),
        Floor::Unread => {
            "keeping one replica until a read is complete: what has been unread for maxSampleAge may be work".into()
        }
    })
}

fn why_warm(warm: &Warm) -> String {
    let replicas = match warm.replicas {
        1 => "keeping one replica".into(),
        several => format!("asking for {several} replicas"),
    };
    match &warm.until {
        Ok(ends) => format!("{replicas}{}: a window of spec.keepWarm is open", until(Some(&Time(*ends)))),
        Err(fault) => format!("{replicas} at all times, since in spec.keepWarm {fault}"),
    }
}

fn unseen_jobs(signal: &Signal, linger_until: Option<&Time>) -> String {
    format!(
        "keeping workers{}: running jobs cannot be seen, so each is given {} to finish; set spec.linger to the \
         longest job",
        until(linger_until),
        GoDuration(signal.rule.linger().duration())
    )
}

pub fn why_kept_awake(Warning { reason, message, .. }: &Warning) -> String {
    format!("keeping one replica: {message}. To let it sleep anyway, set spec.sleepDespite: [{reason}]")
}

pub fn crashing(workload: &Workload, namespace: &str) -> Option<String> {
    let (pod, cause) = workload.pods.as_ref()?.crash.as_ref()?;
    let target = &workload.hpa.target;
    let logs = format!("kubectl logs --previous -n {namespace} {pod}");
    Some(format!(
        "pods of {target} crash while there is work, or did in the last 2 minutes: in {pod}, {cause}. Run: {logs}"
    ))
}

/// Such as " until 2030-01-02 14:05:30 UTC".
fn until(time: Option<&Time>) -> String {
    time.map(|time| format!(" until {} UTC", time.0.strftime("%Y-%m-%d %H:%M:%S"))).unwrap_or_default()
}
