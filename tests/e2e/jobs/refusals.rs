//! What the real API server refuses, and what a JobWaker makes of it.

use queuewake_lab::{ensure, eventually, with_long_timeout};
use serde_json::{Value, json};

use super::fixture::{Batch, can_resize, cpus, job, tier};
use crate::stage::{adapter, cases, resource};

cases!(a_server_before_1_36_refuses_the_resize: resume("Resume"), wait("Wait"));
async fn a_server_before_1_36_refuses_the_resize(choice: &str) {
    let (batch, adapter) = (Batch::new().await, adapter().await);
    // The server's refusal quotes the whole pod template.
    let (mut first, secret) = (job("first"), "correct-horse-battery");
    first["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "TOKEN", "value": secret}]);
    batch.apply(first).await;
    batch.backlog(1, 1).await;
    batch.waker(json!({"whenResizeUnsupported": choice, "tiers": [tier(1, "2")]})).await;

    let (action, cpu) = if can_resize(batch.cluster) { ("Resized", "2") } else { ("ResizeUnsupported", "1") };
    batch.await_events("render", action, 1).await;
    batch.await_events("first", action, 1).await;
    batch.await_metric(adapter, "queuewake_job_actions_total", &[("action", action)], 1.0).await;
    if action == "ResizeUnsupported" && choice == "Wait" {
        batch.await_reason("Blocked", "ResizeUnsupported").await;
        batch.settles_at(&[]).await;
    } else {
        batch.settles_at(&["first"]).await;
    }
    assert_eq!(batch.job("first").await["spec"]["template"]["spec"]["containers"][0]["resources"], cpus(cpu));
    let written = batch.kubectl(&["get", "events,jobwakers", "-o=json"]).await.ok();
    assert!(!written.contains(secret) && !adapter.logs().contains(secret), "{written}");
}

/// The policy's refusal is a 422 too, as that of an immutable field is.
#[tokio::test]
async fn any_other_refusal_leaves_the_job_suspended_and_is_reported() {
    let batch = Batch::new().await;
    let name = batch.name();
    batch.apply(job("first")).await;
    batch
        .apply(format!(
            "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs]}}]
  validations: [{{expression: object.spec.suspend == true, message: no renders during the freeze}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}"
        ))
        .await;
    eventually("the policy is in force", async || {
        let resume = ["patch", "job/first", "--dry-run=server", "-p", r#"{"spec": {"suspend": false}}"#];
        ensure!(batch.kubectl(&resume).await.stderr.contains("freeze"));
        Ok(())
    })
    .await;

    batch.backlog(1, 1).await;
    batch.waker(json!({})).await;
    let message = batch.await_reason("Blocked", "Refused").await;
    assert!(message.contains("no renders during the freeze"), "{message}");
    batch.await_events("first", "Refused", 1).await;
    batch.settles_at(&[]).await;
    assert_eq!(batch.event_messages("first", "ResizeUnsupported").await, [""; 0]);

    batch.kubectl(&["delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", name]).await.ok();
    with_long_timeout(batch.await_running(&["first"])).await;
}

#[tokio::test]
async fn a_bad_tier_is_refused_by_name() {
    let batch = Batch::new().await;
    let tiers =
        |name: &str, resources: Value| json!([{"minDepth": 1, "containers": [{"name": name, "resources": resources}]}]);
    for (resources, words) in [
        (json!({"requests": {"memory": "1Gi"}, "limits": {"memory": "1G"}}), "limit of memory for container main"),
        (json!({"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}}), "limit of cpu for container main"),
        (json!({"requests": {"nvidia.com/gpu": "0.5"}}), "nvidia.com/gpu for container main is fractional"),
        (json!({"limits": {"nvidia.com/gpu": "1500m"}}), "nvidia.com/gpu for container main is fractional"),
        (json!({"requests": {"cpu": "lots"}}), "resources.requests.cpu"),
        (json!({"requests": {"cpu": -1}}), "resources.requests.cpu"),
        (json!({"claims": [{"name": "gpu"}]}), "claims"),
    ] {
        let spec = json!({"signal": "renders", "tiers": tiers("main", resources)});
        let refusal = format!("{:#}", batch.try_apply(resource("JobWaker", "render", spec)).await.unwrap_err());
        assert!(refusal.contains(words), "expected {words:?} in: {refusal}");
    }

    // Only a Job can show that a container is unknown.
    let sound =
        json!({"requests": {"cpu": "500m", "nvidia.com/gpu": 2}, "limits": {"cpu": 1, "nvidia.com/gpu": "2000m"}});
    batch.apply(job("first")).await;
    batch.backlog(1, 1).await;
    batch.waker(json!({"tiers": tiers("mian", sound)})).await;
    let message = batch.await_reason("Blocked", "InvalidTier").await;
    assert!(message.contains("mian") && message.contains("first"), "{message}");
    batch.settles_at(&[]).await;
}
