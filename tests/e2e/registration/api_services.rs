//! Which APIServices queuewake takes, repairs and leaves to other adapters.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{DeleteParams, Patch, PatchParams};
use queuewake_lab::{Port, Subtests, eventually, eventually_eq, with_long_timeout};
use serde_json::json;

use super::fixture::{ALL, CUSTOM, EXTERNAL, Fixture, OLD_CUSTOM, OWNER, Replica, SELF_MADE};

const KEDA_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";

#[tokio::test]
async fn replicas_register_repair_and_leave_other_adapters_alone() {
    let fixture = Fixture::new().await;
    fixture.give_to("keda", EXTERNAL).await;
    let theirs = fixture.api_service(EXTERNAL).await.unwrap();
    let replicas = fixture.launch_pair(&[SELF_MADE, &["--claim-apis=external"]].concat());
    for name in [CUSTOM, OLD_CUSTOM] {
        fixture.await_answer(name).await;
    }

    let subtests = Subtests::default();
    let takeover = another_adapters_api_is_named_and_taken_only_once_it_is_gone(&fixture, &replicas, &theirs);
    subtests.run("takeover", takeover).await;
    subtests.run("repair", damage_is_repaired(&fixture)).await;
    let events = fixture.events_naming("keda/adapter").await;
    subtests.run("Event", async { assert_eq!(events, 1, "only the leader writes the Event, and once") }).await;
    let release = an_overwritten_api_is_let_go_and_the_rest_go_with_their_owner(&fixture, &replicas[0]);
    subtests.run("release", release).await;
}

async fn another_adapters_api_is_named_and_taken_only_once_it_is_gone(
    fixture: &Fixture,
    replicas: &[Replica],
    theirs: &APIService,
) {
    let one = &replicas[0];
    one.await_metric_line(&format!(
        "queuewake_api_owned_elsewhere{{api_service=\"{EXTERNAL}\",owner=\"keda/adapter\"}} 1"
    ))
    .await;
    for replica in replicas {
        replica.await_log("keda/adapter serves external.metrics.k8s.io").await;
    }
    eventually_eq("an Event names it", true, async || fixture.events_naming("keda/adapter").await > 0).await;
    let now = fixture.api_service(EXTERNAL).await.unwrap();
    assert_eq!(
        (&now.spec, &now.metadata.uid, now.metadata.owner_references),
        (&theirs.spec, &theirs.metadata.uid, None)
    );

    fixture.api_services().delete(EXTERNAL, &DeleteParams::default()).await.unwrap();
    fixture.await_answer(EXTERNAL).await;
    one.await_metric_line(&format!("queuewake_api_registered{{api_service=\"{EXTERNAL}\"}} 1")).await;
    eventually_eq("the other is forgotten", false, async || one.metrics().await.contains("keda")).await;
}

async fn damage_is_repaired(fixture: &Fixture) {
    let spec_and_owners =
        async || fixture.api_service(OLD_CUSTOM).await.map(|it| (it.spec, it.metadata.owner_references));
    let good = spec_and_owners().await;
    for damage in [
        json!({"spec": {"caBundle": null, "insecureSkipTLSVerify": true}}),
        json!({"spec": {"caBundle": BASE64_STANDARD.encode("junk"), "versionPriority": 7}}),
        json!({"metadata": {"ownerReferences": null}}),
    ] {
        fixture.api_services().patch(OLD_CUSTOM, &PatchParams::default(), &Patch::Merge(damage)).await.unwrap();
        eventually_eq("it is repaired", good.clone(), spec_and_owners).await;
    }
    fixture.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.unwrap();
    eventually_eq("it is made again", good, spec_and_owners).await;
}

async fn an_overwritten_api_is_let_go_and_the_rest_go_with_their_owner(fixture: &Fixture, one: &Replica) {
    fixture.give_to("prometheus", OLD_CUSTOM).await;
    let owners = async || fixture.api_service(OLD_CUSTOM).await.unwrap().metadata.owner_references.unwrap_or_default();
    eventually_eq("our reference is gone", 0, async || owners().await.len()).await;
    let priority = async || fixture.api_service(CUSTOM).await.unwrap().spec.unwrap().version_priority;
    eventually_eq("our version is no longer the preferred one", 1, priority).await;
    one.await_metric_line(&format!(
        "queuewake_api_owned_elsewhere{{api_service=\"{CUSTOM}\",owner=\"prometheus/adapter\"}} 1"
    ))
    .await;

    fixture.cluster.kubectl(&["delete", "clusterrole", OWNER]).await.ok();
    for name in [EXTERNAL, CUSTOM] {
        with_long_timeout(eventually_eq("ours is collected", false, async || {
            fixture.api_service(name).await.is_some()
        }))
        .await;
    }
    fixture.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.expect("theirs is still there");
}

#[tokio::test]
async fn an_api_stays_free_for_an_adapter_that_is_being_reinstalled_or_is_not_up_yet() {
    let fixture = Fixture::new().await;
    let start = |flags: &[&str]| {
        let port = Port::reserve();
        let routed = port.number();
        fixture.launch(port, routed, &[SELF_MADE, flags].concat())
    };
    let left_to = |name: &str, owner: &str| {
        format!("queuewake_api_owned_elsewhere{{api_service=\"{name}\",owner=\"{owner}\"}} 1")
    };
    fixture.cluster.apply(KEDA_CRD).await;
    eventually("KEDA's group is served", async || Ok(fixture.cluster.get("/apis/keda.sh/v1alpha1").await?)).await;
    fixture.give_to("prometheus", OLD_CUSTOM).await;
    let first = start(&[]);
    first.await_log("KEDA serves external.metrics.k8s.io").await;
    first.await_metric_line(&left_to(CUSTOM, "prometheus/adapter")).await;
    drop(first);

    fixture.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.unwrap();
    let second = start(&[]);
    second.await_log("prometheus/adapter serves custom.metrics.k8s.io").await;
    second.await_metric_line(&left_to(OLD_CUSTOM, "prometheus/adapter")).await;
    for name in ALL {
        assert!(fixture.api_service(name).await.is_none(), "{name}");
    }
    drop(second);

    let _claiming = start(&["--claim-apis=custom", "--bind-address=127.0.0.2"]);
    fixture.await_answer(CUSTOM).await;
    assert!(fixture.api_service(EXTERNAL).await.is_none());
    let port = fixture.api_service(CUSTOM).await.unwrap().spec.unwrap().service.unwrap().port.unwrap();
    tokio::net::TcpStream::connect(format!("127.0.0.2:{port}")).await.expect("it listens on its second address too");
}
