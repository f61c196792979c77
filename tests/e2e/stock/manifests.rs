//! What an older API server makes of the CRDs and the admission policies.

use queuewake_lab::{Hpa, MetricsApi, ensure, eventually};
use serde_json::{Value, json};

use super::ROOT;
use crate::stage::{Stage, resource};

pub async fn the_policies_accept_a_minimum_of_one(stage: &Stage<'_>) {
    let hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 1);
    let refusal = format!("{:#}", stage.try_apply(&hpa).await.unwrap_err());
    assert!(refusal.contains("spec.minReplicas"), "the cluster has no gate: {refusal}");

    let mut policies = Vec::new();
    for file in ["policies.yaml", "enforce-all/bindings.yaml"] {
        let applied = stage.apply(std::fs::read_to_string(format!("{ROOT}/deploy/admission/{file}")).unwrap()).await;
        policies.extend(applied.into_iter().filter(|it| it.data["spec"].get("validations").is_some()));
    }
    assert_eq!(policies.len(), 4);

    for policy in policies {
        let name = policy.metadata.name.unwrap();
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{name}");
        let checked = eventually("the policy's types are checked", async || {
            let status = stage.cluster.get(&path).await?["status"].take();
            ensure!(status["observedGeneration"] == 1, "{status}");
            Ok(status)
        });
        assert_eq!(checked.await["typeChecking"]["expressionWarnings"], Value::Null, "{name}");
    }
    // Its window of 0 would be denied with a minimum of 0.
    let hpa = hpa.min_replicas(1);
    stage.shell(&format!("kubectl create --dry-run=server --warnings-as-errors -f - <<'END'\n{hpa}\nEND")).await;
}

pub async fn resources_are_checked_as_on_later_releases(stage: &Stage<'_>) {
    let stored: Vec<Value> = serde_json::from_str(include_str!("../../../src/api/stored-0.1.json")).unwrap();
    let stored = stored.iter().map(|it| resource(it["kind"].as_str().unwrap(), "stored", it["spec"].clone()));
    let sizes: Value = (0..16).map(|n| (format!("example.com/device-{n}"), json!("2000m"))).collect();
    let containers = Value::from_iter((0..8).map(|n| container(&format!("c{n}"), &sizes, &sizes)));
    let tiers = Value::from_iter((0..8).map(|depth| json!({"minDepth": depth, "containers": containers})));
    let largest = resource("JobWaker", "largest", json!({"signal": "renders", "tiers": tiers}));
    let sound = json!(Vec::from_iter(stored.chain([largest, warm_until("06:00")])));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": sound});
    stage.shell(&format!("kubectl create --dry-run=server -f - <<'END'\n{list}\nEND")).await;

    let waker = |requests: Value, limits: Value| {
        let tier = json!({"minDepth": 1, "containers": [container("main", &requests, &limits)]});
        resource("JobWaker", "render", json!({"signal": "renders", "tiers": [tier]}))
    };
    for (object, words) in [
        (waker(json!({"cpu": 2}), json!({"cpu": "1500m"})), "the limit of cpu for container main is under its request"),
        (waker(json!({"nvidia.com/gpu": "0.5"}), json!({})), "nvidia.com/gpu for container main is fractional"),
        (waker(json!({}), json!({"nvidia.com/gpu": "1500m"})), "nvidia.com/gpu for container main is fractional"),
        (waker(json!({"cpu": "1".repeat(41)}), json!({})), "resources.requests.cpu: Too long"),
        (warm_until("24:00"), "write a time from 00:00 to 23:59"),
    ] {
        let refusal = format!("{:#}", stage.try_apply(object).await.unwrap_err());
        assert!(refusal.contains(words), "expected {words:?} in: {refusal}");
    }
}

fn container(name: &str, requests: &Value, limits: &Value) -> Value {
    json!({"name": name, "resources": {"requests": requests, "limits": limits}})
}

fn warm_until(to: &str) -> Value {
    let window = json!({"days": ["Fri"], "from": "22:00", "to": to, "timeZone": "Europe/Berlin"});
    resource("QueueSignal", "warm", json!({"broker": "a", "source": {"rq": {"queues": ["a"]}}, "keepWarm": [window]}))
}
