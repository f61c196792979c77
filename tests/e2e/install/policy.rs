//! The chart's admission policies, against an account that RBAC would let do anything in its namespace.

use kube::Client;
use queuewake_lab::{Cluster, Namespace, Subtests, Worker, ensure, eventually, with_long_timeout};
use serde_json::{Value, json};

use super::values::render_in;
use crate::jobs::fixture::{can_resize, job};

/// The group of a kind that keeps whatever it is given, and has a `/scale`.
const LOOSE: &str = "loose.example.com";
const POD: &str = "/spec/template/spec";

/// An account, and the collection that it writes to.
struct Writer {
    client: Client,
    collection: String,
}

impl Writer {
    async fn new(cluster: &Cluster, namespace: &Namespace, account: &str, group: &str, plural: &str) -> Self {
        let client = cluster.client_for(&namespace.token(account).await).await;
        let root = if group.is_empty() { "/api".into() } else { format!("/apis/{group}") };
        Self { client, collection: format!("{root}/v1/namespaces/{}/{plural}", namespace.name()) }
    }

    /// Sets one field by JSON Patch, or removes it for null. The error is the server's message.
    async fn set(&self, object: &str, path: &str, value: &Value) -> Result<(), String> {
        let patch = json!([{"op": if value.is_null() { "remove" } else { "add" }, "path": path, "value": value}]);
        let request = http::Request::patch(format!("{}/{object}", self.collection))
            .header("content-type", "application/json-patch+json");
        match self.client.request::<Value>(request.body(patch.to_string().into()).unwrap()).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) => Err(status.message),
            Err(error) => panic!("{error}"),
        }
    }

    async fn assert_refused(&self, object: &str, path: &str, value: Value, words: &str) {
        let refusal = self.set(object, path, &value).await.expect_err(&format!("{object}: {path} became {value}"));
        assert!(refusal.contains("ValidatingAdmissionPolicy") && refusal.contains(words), "{path}: {refusal}");
    }

    /// The API server takes a moment to load a policy or a binding. A dry run leaves no trace of the tries.
    async fn await_refused(&self, object: &str, path: &str, value: Value) {
        with_long_timeout(eventually("the policy is in force", async || {
            let outcome = self.set(&format!("{object}?dryRun=All"), path, &value).await;
            ensure!(outcome.as_ref().is_err_and(|why| why.contains("queuewake may")), "{outcome:?}");
            Ok(())
        }))
        .await;
    }
}

#[tokio::test]
async fn the_admission_policies_refuse_what_queuewake_never_writes_and_nothing_else() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("policy").await;
    let accounts = format!("--group=system:serviceaccounts:{}", namespace.name());
    namespace.kubectl(&["create", "rolebinding", "all", "--clusterrole=cluster-admin", &accounts]).await.ok();
    cluster.apply(loose_kind()).await;
    let objects = render_in(namespace.name(), &[]).unwrap();
    for mut object in objects.into_iter().filter(|it| it["kind"].as_str().unwrap().starts_with("ValidatingAdmission")) {
        if let Some(groups) = object.pointer_mut("/spec/matchConstraints/resourceRules/0/apiGroups")
            && *groups == json!(["batch"])
        {
            *groups = json!(["batch", LOOSE]);
        }
        cluster.apply(object).await;
    }

    let subtests = Subtests::default();
    subtests.run("scale", scale_goes_only_from_or_to_zero(cluster, &namespace)).await;
    subtests.run("pod", a_pod_gets_only_a_deletion_cost(cluster, &namespace)).await;
    subtests.run("Job", a_job_is_only_suspended_resumed_and_resized(cluster, &namespace, "batch")).await;
    // Before any policy, the server itself refuses a Job's new image, and until 1.36 its new size.
    subtests.run("loose Job", a_job_is_only_suspended_resumed_and_resized(cluster, &namespace, LOOSE)).await;
    subtests.run("types", the_server_finds_no_wrong_type(cluster)).await;
}

fn loose_kind() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("jobs.{LOOSE}")},
        "spec": {
            "group": LOOSE,
            "scope": "Namespaced",
            "names": {"kind": "LooseJob", "plural": "jobs"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                "subresources": {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}},
            }],
        },
    })
}

fn of_group(group: &str, mut object: Value) -> Value {
    if group == LOOSE {
        (object["apiVersion"], object["kind"]) = (json!(format!("{LOOSE}/v1")), json!("LooseJob"));
    }
    object
}

async fn scale_goes_only_from_or_to_zero(cluster: &Cluster, namespace: &Namespace) {
    for (group, plural) in [("apps", "deployments"), (LOOSE, "jobs")] {
        let mut workload = Worker::idle("orders").replicas(2).manifest();
        workload["spec"]["paused"] = json!(true);
        namespace.apply(of_group(group, workload)).await;
        let (scale, replicas) = ("orders/scale", "/spec/replicas");
        for account in ["queuewake", "queuewake-wake"] {
            let ours = Writer::new(cluster, namespace, account, group, plural).await;
            ours.await_refused(scale, replicas, json!(5)).await;
            for (allowed, refused) in [(3, 1), (1, 2), (2, 5)] {
                ours.set(scale, replicas, &json!(0)).await.unwrap();
                ours.set(scale, replicas, &json!(allowed)).await.unwrap();
                ours.assert_refused(scale, replicas, json!(refused), "only from zero or to zero").await;
            }
        }
        let theirs = Writer::new(cluster, namespace, "deployer", group, plural).await;
        theirs.set(scale, replicas, &json!(5)).await.unwrap();
    }
}

async fn a_pod_gets_only_a_deletion_cost(cluster: &Cluster, namespace: &Namespace) {
    const COST: &str = "/metadata/annotations/controller.kubernetes.io~1pod-deletion-cost";
    let metadata = json!({"name": "mail", "labels": {"app": "mail"}, "annotations": {"team": "shop"}});
    let spec = json!({"containers": [{"name": "worker", "image": "worker"}]});
    namespace.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
    let ours = Writer::new(cluster, namespace, "queuewake", "", "pods").await;
    ours.await_refused("mail", "/spec/containers/0/image", json!("other")).await;
    for (path, value) in [
        ("/spec/containers/0/image", json!("other")),
        ("/spec/activeDeadlineSeconds", json!(1)),
        ("/metadata/labels/app", json!("other")),
        ("/metadata/annotations/team", Value::Null),
        ("/metadata/annotations/other", json!("1")),
        ("/metadata/finalizers", json!(["example.com/keep"])),
    ] {
        ours.assert_refused("mail", path, value, "only a pod's annotation").await;
    }
    ours.assert_refused("mail", COST, json!("-1"), "its own two").await;
    for cost in [json!("1000000101"), json!("1000000102"), Value::Null] {
        ours.set("mail", COST, &cost).await.unwrap();
    }
    Writer::new(cluster, namespace, "deployer", "", "pods").await.set("mail", COST, &json!("7")).await.unwrap();
    ours.assert_refused("mail", COST, json!("1000000101"), "its own two").await;
}

async fn a_job_is_only_suspended_resumed_and_resized(cluster: &Cluster, namespace: &Namespace, group: &str) {
    let mut labelled = job("render");
    let pod = &mut labelled["spec"]["template"]["spec"];
    pod["initContainers"] = json!([{"name": "fetch", "image": "fetch", "resources": {}}]);
    pod["nodeSelector"] = json!({"room": "none"});
    let (mut plain, mut stranger) = (job("plain"), job("stranger"));
    plain["spec"]["template"]["spec"]["nodeSelector"] = json!({"room": "none"});
    stranger["metadata"]["labels"] = json!({});
    for object in [labelled, plain, stranger] {
        namespace.apply(of_group(group, object)).await;
    }
    let ours = Writer::new(cluster, namespace, "queuewake", group, "jobs").await;
    ours.await_refused("stranger", "/spec/suspend", json!(false)).await;
    ours.assert_refused("stranger", "/spec/suspend", json!(false), "only a Job with the label").await;

    for (path, value, words) in [
        ("/metadata/labels/queuewake.dev~1waker", json!("other"), "metadata"),
        ("/metadata/finalizers", json!(["example.com/keep"]), "metadata"),
        ("/metadata/annotations/team", Value::Null, "metadata"),
        ("/spec/parallelism", json!(50), "only suspend, resume and resize"),
        ("/spec/activeDeadlineSeconds", json!(1), "only suspend, resume and resize"),
        ("/spec/template/metadata/labels/role", json!("admin"), "only suspend, resume and resize"),
        ("/spec/template/spec/nodeSelector", Value::Null, "only suspend, resume and resize"),
    ] {
        ours.assert_refused("render", path, value, words).await;
    }
    for list in ["initContainers", "containers"] {
        for (path, value) in [
            ("0/image", json!("other")),
            ("0/command", json!(["other"])),
            ("0/resources/claims", json!([{"name": "gpu"}])),
            ("-", json!({"name": "other", "image": "other", "resources": {}})),
        ] {
            let path = format!("{POD}/{list}/{path}");
            if group == LOOSE {
                ours.assert_refused("render", &path, value, &format!("requests and limits of a Job's {list}")).await;
            } else {
                ours.set("render", &path, &value).await.unwrap_err();
            }
        }
        if group == LOOSE || can_resize(cluster) {
            for field in ["limits", "requests"] {
                let size = json!({"cpu": "2", "memory": "1Gi"});
                ours.set("render", &format!("{POD}/{list}/0/resources/{field}"), &size).await.unwrap();
            }
        }
    }
    for name in ["render", "plain"] {
        for suspend in [false, true] {
            ours.set(name, "/spec/suspend", &json!(suspend)).await.unwrap();
        }
    }
    let theirs = Writer::new(cluster, namespace, "deployer", group, "jobs").await;
    theirs.set("stranger", "/spec/parallelism", &json!(2)).await.unwrap();
}

async fn the_server_finds_no_wrong_type(cluster: &Cluster) {
    for name in ["queuewake-scale", "queuewake-pods", "queuewake-jobs"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{name}");
        let checked = eventually("the policy's types are checked", async || {
            let status = cluster.get(&path).await?["status"].take();
            ensure!(status["observedGeneration"] == 1, "{status}");
            Ok(status)
        });
        assert_eq!(checked.await["typeChecking"]["expressionWarnings"], Value::Null, "{name}");
    }
}
