//! What a watch of pods cannot tell: why there is no pod, and how long an image took.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::{Api, ListParams};
use serde_json::Value;

use super::object_events::events_of;
use crate::api::{GoDuration, Lookup, LookupResult, Pod, ScaleTarget, Selector, Stuck};
use crate::k8s::{self, ScaleClient, within_deadline};

/// No answer needs more objects than this.
const MOST_ITEMS: u32 = 64;

/// More pods than this are listed by label, in one request.
const MOST_BY_NAME: usize = 4;

/// The workload that a lookup is about.
pub struct LookupTarget<'a> {
    pub namespace: &'a str,
    pub target: &'a ScaleTarget,
    pub selector: Option<&'a Selector>,
    /// The names of its pods, where a watch shows them.
    pub pods: Option<&'a [String]>,
}

pub async fn look_up(scales: &ScaleClient, about: LookupTarget<'_>, lookup: Lookup) -> LookupResult {
    match lookup {
        Lookup::ImagePull { pod, uid } => {
            let events = events_of(scales.client(), about.namespace, &pod).await;
            let own = events.iter().filter(|event| event.involved_object.uid.as_ref() == Some(&uid));
            let pulls = own.filter_map(|event| pull_time(event.message.as_deref()?));
            LookupResult::ImagePull(pulls.reduce(Duration::saturating_add))
        }
        Lookup::NoPod { since } => {
            let Some(selector) = about.selector else { return LookupResult::PodsHidden };
            let (leaving, living): (Vec<_>, Vec<_>) = match pods(scales.client(), &about, selector).await {
                Err(error) if error.code() == Some(403) => return LookupResult::PodsHidden,
                pods => pods.unwrap_or_default().into_iter().partition(Pod::is_leaving),
            };
            if !living.is_empty() {
                return LookupResult::Pods(living);
            }
            let refused = refusal(scales, &about, since).await.as_deref().map(explain);
            LookupResult::NoPod(refused.or_else(|| leaving.iter().find_map(|pod| pod.why_it_left(since))))
        }
    }
}

/// Whether one of a workload's pods may be running, if only on its way out. `None` if they cannot be listed.
pub async fn has_running_pod(client: &kube::Client, namespace: &str, selector: Option<&Selector>) -> Option<bool> {
    let not_ended = "status.phase!=Failed,status.phase!=Succeeded";
    Some(list(client, namespace, selector?, not_ended).await.ok()?.iter().any(Pod::has_run))
}

/// A list by label goes through all the pods of the namespace, and one by name does not.
async fn pods(client: &kube::Client, about: &LookupTarget<'_>, selector: &Selector) -> Result<Vec<Pod>, k8s::Error> {
    let Some(names) = about.pods.filter(|names| names.len() <= MOST_BY_NAME) else {
        return list(client, about.namespace, selector, "").await;
    };
    let mut pods = Vec::new();
    for name in names {
        pods.extend(list(client, about.namespace, selector, &format!("metadata.name={name}")).await?);
    }
    Ok(pods)
}

async fn list(
    client: &kube::Client,
    namespace: &str,
    selector: &Selector,
    fields: &str,
) -> Result<Vec<Pod>, k8s::Error> {
    let params = ListParams::default().labels(&selector.to_string()).fields(fields).limit(MOST_ITEMS);
    Ok(within_deadline(Api::<Pod>::namespaced(client.clone(), namespace).list(&params)).await?.items)
}

/// A Deployment or ReplicaSet says in a condition why its pods are refused. Other kinds say it in an Event.
async fn refusal(scales: &ScaleClient, about: &LookupTarget<'_>, since: Timestamp) -> Option<String> {
    let ScaleTarget { kind, name, .. } = about.target;
    if matches!(kind.as_str(), "Deployment" | "ReplicaSet") {
        let object = scales.read_target(about.namespace, about.target).await.ok()?;
        let is_failure = |condition: &&Value| condition["type"] == "ReplicaFailure" && condition["status"] == "True";
        let failure = object.data["status"]["conditions"].as_array()?.iter().find(is_failure)?;
        return failure["message"].as_str().map(str::to_owned);
    }
    let is_refusal = |event: &Event| {
        event.involved_object.kind.as_ref() == Some(kind) && event.reason.as_deref() == Some("FailedCreate")
    };
    let events = events_of(scales.client(), about.namespace, name).await;
    let latest = events.into_iter().filter(is_refusal).max_by_key(|event| event.last_timestamp.clone())?;
    // Events outlive their cause by an hour.
    let is_recent = latest.last_timestamp.is_some_and(|at| at.0.as_second() >= since.as_second());
    if is_recent { latest.message } else { None }
}

fn explain(refusal: &str) -> Stuck {
    // The text before the cause has a new pod name at each try.
    let cause = refusal.split_once("is forbidden: ").map_or(refusal, |(_, cause)| cause);
    let reason = if cause.contains("quota") {
        "Quota"
    } else if ["usage per", "request ratio per"].iter().any(|words| cause.contains(words)) {
        "LimitRange"
    } else {
        "PodRefused"
    };
    Stuck::new(reason, format!("the API server refuses the pod: {cause}"))
}

/// From the kubelet's `Successfully pulled image "x" in 1.2s (1.5s including waiting)`.
fn pull_time(message: &str) -> Option<Duration> {
    let (_, rest) = message.strip_prefix("Successfully pulled image ")?.split_once("\" in ")?;
    Some(rest.split(' ').next()?.trim_end_matches('.').replace('µ', "u").parse::<GoDuration>().ok()?.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pull_times_and_refusals_are_parsed_from_the_clusters_messages() {
        let pulled = r#"Successfully pulled image "a:1" in 1m2.5s (1m3s including waiting). Image size: 5 bytes."#;
        assert_eq!(pull_time(pulled), Some(Duration::from_millis(62_500)));
        assert_eq!(pull_time(r#"Container image "a:1" already present on machine"#), None);
        assert_eq!(explain("exceeded quota").reason, "Quota");
        let refused = explain(r#"pods "a-x7k2p" is forbidden: violates PodSecurity "restricted:latest""#);
        assert_eq!(refused.reason, "PodRefused");
        assert!(refused.message.ends_with(r#"pod: violates PodSecurity "restricted:latest""#));
    }
}
