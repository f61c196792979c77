//! Which workers' heartbeats are a workload's, and what they add to a sample.

use std::collections::HashSet;
use std::time::Duration;

use queuewake_core::{AwakeReason, Count, Counter, Heartbeat, Heartbeats, Holder, Holders, Sample, Warning};

use super::pods::NamespacePods;
use crate::api::Selector;

/// The pods that a signal's heartbeats are joined to.
#[derive(Default)]
pub struct WorkerPods<'a> {
    /// Those of its workloads that may be running a job.
    pub own: HashSet<&'a str>,
    /// All the pods of its workloads, also those that are stopping.
    pub all: HashSet<&'a str>,
    /// A worker is no pod of its namespace.
    pub has_stranger: bool,
    /// One of its workloads' pods runs `celery worker -B`.
    pub runs_beat: bool,
}

impl<'a> WorkerPods<'a> {
    /// Adds the workload that has this selector.
    pub fn add(&mut self, namespace: &'a NamespacePods, selector: &Selector, is_asleep: bool) {
        for (_, pod) in namespace.selected(selector) {
            self.all.insert(&pod.hostname);
            if !is_asleep {
                self.own.extend(pod.may_work.then_some(pod.hostname.as_str()));
                self.runs_beat |= pod.runs_beat;
            }
        }
    }
}

/// Celery's default `--heartbeat-interval`.
const HEARTBEAT_LAG: Duration = Duration::from_secs(2);

const NO_PODS: &str = "the workers' heartbeats cannot be joined to pods here, so a running task cannot be seen; that \
    takes an HPA on this signal, and permission to read its workload's /scale and pods";

const NOT_HEARD: &str = "a pod sends no heartbeat under its own host name, so its running task cannot be seen; that is \
    so while it starts, and with the solo pool, --without-heartbeat or another --hostname: if it lasts, set linger to \
    the longest task";

const UNKNOWN_WORKER: &str = "a worker's name matches no pod of this namespace, so its running task may be this workload's; \
    set linger to the longest task, or to 30s if that worker runs elsewhere";

const BEAT: &str = "the worker runs celery beat itself (-B), so its periodic tasks would stop with it; run beat in a \
    Deployment of its own";

/// Adds the jobs that the workload's own pods report to a sample. The count is exact only if every pod is heard.
///
/// Returns the hosts of its pods that run a job of which the broker has no copy.
pub fn join_heartbeats(sample: &mut Sample, pods: Option<&WorkerPods>) -> Vec<String> {
    let (Some(Heartbeats { workers, jobs_are_counted }), Some(first)) =
        (sample.heartbeats.take(), sample.queues.first_mut())
    else {
        return Vec::new();
    };
    let own = pods.map(|pods| in_pods(&workers, &pods.own)).unwrap_or_default();
    sample.holders = Holders::Found(own.iter().filter_map(|(_, worker)| holder(worker)).collect());
    let heard: HashSet<_> = own.iter().map(|(pod, _)| *pod).collect();
    let why_unseen = match pods {
        None => Some(NO_PODS),
        Some(pods) if heard.len() < pods.own.len() => Some(NOT_HEARD),
        Some(pods) if !heard.is_empty() && pods.has_stranger => Some(UNKNOWN_WORKER),
        Some(_) => None,
    };
    let sum = |field: fn(&Heartbeat) -> u64| own.iter().map(|(_, it)| field(it)).fold(0, u64::saturating_add);
    let started = if own.is_empty() { None } else { Some(sum(|worker| worker.started)) };
    first.taken = started.map(Counter::live);
    sample.shows_traffic = why_unseen.is_none();
    sample.started = if why_unseen.is_none() { started } else { None };
    if pods.is_some_and(|pods| pods.runs_beat) {
        sample.warnings.push(Warning::keeps_awake(AwakeReason::SchedulerInWorker, BEAT));
    }
    if jobs_are_counted {
        if why_unseen.is_none() {
            first.prefetched = first.prefetched.map(|held| prefetched(held, sum(|worker| worker.running)));
        }
        return Vec::new();
    }
    first.in_flight = first.in_flight + Count::exactly(sum(|worker| worker.running));
    match why_unseen {
        Some(why) => sample.warnings.push(Warning::in_flight_unknown(why)),
        None => {
            for queue in sample.queues.iter_mut().filter(|queue| queue.in_flight.is_unseen()) {
                queue.in_flight = Count::exactly(queue.in_flight.least());
            }
        }
    }
    let all = pods.map(|pods| in_pods(&workers, &pods.all)).unwrap_or_default();
    all.into_iter().filter(|(_, worker)| worker.running > 0).map(|(_, worker)| worker.host.clone()).collect()
}

/// A heartbeat does not say which tasks run. While none has been finished, the oldest is still the same.
fn holder(worker: &Heartbeat) -> Option<Holder> {
    let Heartbeat { host, running, started, busy_for } = worker;
    let job = started.saturating_sub(*running);
    (*running > 0).then(|| Holder { name: host.clone(), job, busy_for: *busy_for, lag: HEARTBEAT_LAG })
}

/// The held tasks that are not running.
fn prefetched(held: Count, running: u64) -> Count {
    held.most().map_or(held, |most| Count::exactly(most.saturating_sub(running)))
}

/// With `setHostnameAsFQDN`, a worker's host name goes on past its pod's.
pub fn is_host_of_pod(host: &str, pod_hostname: &str) -> bool {
    host == pod_hostname || host.split('.').next() == Some(pod_hostname)
}

/// The workers that run in one of these pods, each with its pod.
fn in_pods<'a>(workers: &'a [Heartbeat], pods: &HashSet<&'a str>) -> Vec<(&'a str, &'a Heartbeat)> {
    let mut found = Vec::new();
    for &pod in pods {
        let short = pod.split('.').next().unwrap_or_default();
        let from = workers.partition_point(|worker| worker.short_host() < short);
        let alike = workers[from..].iter().take_while(|worker| worker.short_host() == short);
        // A pod whose name is the whole host's comes first.
        let is_here = |it: &&Heartbeat| it.host == pod || (pod == short && !pods.contains(it.host.as_str()));
        found.extend(alike.filter(is_here).map(|worker| (pod, worker)));
    }
    found.sort_by_key(|(pod, _)| *pod);
    found
}

#[cfg(test)]
mod tests {
    use queuewake_core::{QueueSample, Unknown};

    use super::*;

    /// One task is prefetched, and each worker runs two.
    fn in_flight(hosts: &[&str], own: Option<&[&str]>, jobs_are_counted: bool) -> (Count, Option<String>) {
        let workers = hosts
            .iter()
            .map(|host| Heartbeat { host: host.to_string(), running: 2, started: 9, busy_for: Duration::ZERO })
            .collect();
        let held = if jobs_are_counted { Count::exactly(1) } else { Count::at_least(1, Unknown::Unseen) };
        let mut sample = Sample {
            queues: vec![QueueSample { in_flight: held, ..QueueSample::default() }],
            heartbeats: Some(Heartbeats { workers, jobs_are_counted }),
            ..Sample::default()
        };
        let pods = own.map(|own| WorkerPods {
            own: own.iter().copied().collect(),
            has_stranger: hosts.contains(&"laptop"),
            ..WorkerPods::default()
        });
        join_heartbeats(&mut sample, pods.as_ref());
        (sample.queues[0].in_flight, sample.warnings.pop().map(|warning| warning.message))
    }

    #[test]
    fn running_tasks_are_known_only_when_each_pod_is_heard_and_each_worker_is_some_pod() {
        let unseen = |least, why: &str| (Count::at_least(least, Unknown::Unseen), Some(why.to_owned()));
        assert_eq!(in_flight(&["a", "b.mail.shop.svc", "other"], Some(&["a", "b"]), false), (Count::exactly(5), None));
        assert_eq!(in_flight(&["a", "a"], Some(&["a", "b"]), false), unseen(5, NOT_HEARD));
        assert_eq!(in_flight(&["a", "laptop"], Some(&["a"]), false), unseen(3, UNKNOWN_WORKER));
        assert_eq!(in_flight(&["a"], None, false), unseen(1, NO_PODS));
        assert_eq!(in_flight(&["laptop"], Some(&[]), false), (Count::exactly(1), None));
        assert_eq!(in_flight(&["a"], Some(&["a", "b"]), true), (Count::exactly(1), None));
    }
}
