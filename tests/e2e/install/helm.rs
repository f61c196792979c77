//! The life of one Helm release, from install to uninstall.

use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::DeleteParams;
use queuewake_lab::{Hpa, MetricsApi, Subtests, Worker, ensure, eventually, eventually_eq, steady, with_long_timeout};
use serde_json::{Value, json};

use super::fixture::{CHART, CUSTOM, EXTERNAL, Fixture, metrics};
use super::permissions;
use crate::busy_pods::{Crew, Source, only_the_busy_pods_stay};
use crate::jobs::fixture::{Batch, job, tier};
use crate::stage::{Kind, Queue, Stage, resource};

#[tokio::test]
async fn the_chart_installs_works_survives_upgrades_and_uninstalls() {
    let fixture = Fixture::start("platform").await;
    let _namespace = fixture.cluster.namespace_named(fixture.namespace).await;
    fixture.kubectl(&["label", "namespace", fixture.namespace, "pod-security.kubernetes.io/enforce=restricted"]).await;
    let (stage, queue) = (Stage::on(&fixture.cluster, "shop").await, Queue::new(Kind::RedisList).await);
    let subtests = Subtests::default();
    fixture.with_no_request_forbidden(installs_and_works(&fixture, &stage, &queue, &subtests)).await;
    subtests.run("user roles", grants_users_their_roles(&stage)).await;
    subtests.run("certificate from a Secret", takes_a_certificate_from_a_secret(&fixture, &stage)).await;
    subtests.run("priority", refuses_to_change_its_priority_value(&fixture)).await;
    subtests.run("another adapter", makes_room_for_another_adapter(&fixture)).await;
    subtests.run("uninstall", uninstalls(&fixture, &stage)).await;
}

async fn refuses_to_change_its_priority_value(fixture: &Fixture) {
    let new_value = ["upgrade", "autoscaling", CHART, "-n", fixture.namespace, "--set=priorityClass.value=7"];
    let refusal = fixture.cluster.helm(&new_value).await.stderr;
    assert!(refusal.contains("set a new priorityClass.name"), "{refusal}");
}

async fn uninstalls(fixture: &Fixture, stage: &Stage<'_>) {
    with_long_timeout(stage.await_asleep("orders")).await;
    fixture.cluster.helm(&["uninstall", "autoscaling", "-n", fixture.namespace]).await.ok();
    stage.assert_stays("orders", 1).await;
    with_long_timeout(eventually_eq("the pods are gone", 0, async || fixture.pods().await.len())).await;
    fixture.await_unregistered(EXTERNAL).await;
    assert!(fixture.api_service(CUSTOM[0]).await.is_some(), "the other adapter's stays");
    assert_eq!(stage.object("queuesignals/orders").await["metadata"]["deletionTimestamp"], Value::Null);
    let kinds = "clusterroles,clusterrolebindings,roles,rolebindings,priorityclasses,\
                 validatingadmissionpolicies,validatingadmissionpolicybindings";
    assert_eq!(
        fixture.kubectl(&["get", kinds, "-A", "-l=app.kubernetes.io/instance=autoscaling", "-o=name"]).await,
        ""
    );
}

/// One version is overwritten, and the other is given up.
async fn makes_room_for_another_adapter(fixture: &Fixture) {
    let theirs = json!({"spec": {"service": {"namespace": "prometheus", "name": "adapter"}}}).to_string();
    fixture.kubectl(&["patch", "apiservice", CUSTOM[0], "--type=merge", "-p", &theirs]).await;
    let owners = async || fixture.api_service(CUSTOM[0]).await.unwrap().owner_references().len();
    eventually_eq("our reference is gone", 0, owners).await;
    let noted = async || fixture.kubectl(&["get", "configmaps", "-o=json"]).await.contains("prometheus/adapter");
    eventually_eq("the other adapter is noted", true, noted).await;
    fixture.release(Path::new(CHART), &json!({"apis": {"custom": false}})).await;
    fixture.await_unregistered(CUSTOM[1]).await;
}

async fn installs_and_works(fixture: &Fixture, stage: &Stage<'_>, queue: &Queue, subtests: &Subtests) {
    let values = json!({"certificates": {"caLifetime": "2m", "lifetime": "1m"}, "rbac": {"jobs": true}});
    fixture.release(Path::new(CHART), &values).await;
    for api in [EXTERNAL, CUSTOM[0], CUSTOM[1]] {
        fixture.await_serving(api).await;
    }
    let first_bundle = fixture.ca_bundle(EXTERNAL).await;

    // This one is to keep its two replicas through all that follows.
    let (busy, backlog) = (Stage::on(&fixture.cluster, "busy").await, Queue::new(Kind::RedisList).await);
    backlog.push("job", 2).await;
    busy.signal("orders", &backlog, json!({})).await;
    busy.autoscale("orders", Worker::idle("orders"), MetricsApi::External).await;
    busy.await_replicas("orders", 2).await;

    let life = async {
        let wakes = async {
            tokio::join!(
                subtests.run("stuck wakes", explains_stuck_wakes(fixture)),
                subtests.run("canary", passes_a_canary(stage, queue))
            );
        };
        tokio::join!(
            subtests.run("scaling", scales_from_zero_and_back(fixture)),
            subtests.run("busy pod", spares_a_busy_pod(fixture)),
            fixture.with_no_follower(wakes),
        );
        subtests.run("Job", resumes_a_job(fixture)).await;
        subtests.run("leader", survives_its_leader(fixture, stage, queue)).await;
        subtests.run("CA rotation", rotates_its_authority(fixture, stage, &first_bundle)).await;
        subtests.run("permissions", has_used_its_permissions(fixture)).await;
        subtests.run("upgrade", upgrades(fixture, stage, queue, &busy)).await;
    };
    steady("nothing scales down", Box::pin(life), async || {
        ensure!(busy.replicas("orders").await == 2);
        Ok(())
    })
    .await;
}

/// This needs the subtests before it to have passed.
async fn has_used_its_permissions(fixture: &Fixture) {
    let for_other_occasions = [
        "queuewake-jobs: list deviceclasses",
        "queuewake-registration: delete apiservices",
        "queuewake: create configmaps",
        "queuewake: patch configmaps",
    ];
    assert_eq!(permissions::unused(fixture).await, for_other_occasions, "permissions that queuewake did not use");
}

/// By the HPA alone, with the broker's URL in a Secret.
async fn scales_from_zero_and_back(fixture: &Fixture) {
    let (stage, queue) = (Stage::on(&fixture.cluster, "cycle").await, Queue::new(Kind::RedisStream).await);
    let url = queue.broker()["redis"].take();
    stage.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "redis"}, "stringData": url})).await;
    stage.broker("secret", json!({"redis": {"urlFrom": {"secretKeyRef": {"name": "redis", "key": "url"}}}})).await;
    stage.signal("orders", &queue, json!({"broker": "secret", "wake": "HPA"})).await;
    let hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "queue_depth", 1).max_replicas(2);
    stage.autoscale_with("orders", queue.worker("orders"), hpa).await;
    stage.await_replicas("orders", 0).await;

    queue.push("work=1s", 12).await;
    stage.await_replicas("orders", 2).await;
    stage.await_replicas("orders", 0).await;
    stage.await_depth("orders", 0).await;
}

/// Each of these kinds takes another permission to explain.
async fn explains_stuck_wakes(fixture: &Fixture) {
    let (stage, queue) = (Stage::on(&fixture.cluster, "stuck").await, Queue::new(Kind::RedisList).await);
    stage.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: '0'}}}").await;
    let kinds = ["Deployment", "ReplicaSet", "StatefulSet"].map(|kind| (kind, kind.to_lowercase()));
    for (kind, name) in &kinds {
        stage.signal(name, &queue, json!({"wake": "Always"})).await;
        let mut worker = Worker::idle(name).replicas(0).manifest();
        let mut hpa = Hpa::new(name).metric(MetricsApi::External, name, "queue_depth", 100).manifest();
        (worker["kind"], hpa["spec"]["scaleTargetRef"]["kind"]) = (json!(kind), json!(kind));
        // The HPA might otherwise raise it before queuewake has seen it asleep, and that is no wake.
        hpa["spec"]["behavior"]["scaleUp"]["stabilizationWindowSeconds"] = json!(3600);
        stage.apply(worker).await;
        stage.apply(hpa).await;
    }
    queue.push("job", 1).await;
    for (_, name) in &kinds {
        stage.await_condition(name, "WakeStuck", "Quota").await;
    }
}

async fn spares_a_busy_pod(fixture: &Fixture) {
    let crew = Crew::new(Stage::on(&fixture.cluster, "crew").await, Source::Stream, false).await.unwrap();
    with_long_timeout(only_the_busy_pods_stay(&crew, 1)).await;
}

async fn resumes_a_job(fixture: &Fixture) {
    let batch = Batch::on(&fixture.cluster).await;
    let mut urgent = job("urgent");
    urgent["spec"]["template"]["spec"]["priorityClassName"] = json!("queuewake");
    batch.apply(urgent).await;
    batch.apply(job("plain")).await;
    batch.waker(json!({"tiers": [tier(1, "1")]})).await;
    batch.queue.push("job", 1).await;
    batch.await_running(&["urgent"]).await;
    // A Job can be resumed before the watch has begun, and the watch ends with the waker.
    let is_watching = async || fixture.cluster.audited_requests("/jobs?").iter().any(|it| it["verb"] == "watch");
    eventually_eq("queuewake watches the Jobs", true, is_watching).await;
    batch.kubectl(&["delete", "jobwaker", "render"]).await.ok();
}

/// The sleeper's HPA cannot raise it, and lets it sleep again only once the work is done.
async fn wakes_directly(stage: &Stage<'_>, queue: &Queue, first: impl Future<Output = ()>) {
    stage.await_asleep("orders").await;
    first.await;
    let generation = async || stage.api::<Deployment>().get("orders").await.unwrap().metadata.generation;
    let asleep = generation().await;
    queue.push("work=2s", 1).await;
    eventually_eq("it is woken", true, async || generation().await > asleep).await;
    stage.await_asleep("orders").await;
}

async fn passes_a_canary(stage: &Stage<'_>, queue: &Queue) {
    stage.signal("orders", queue, json!({"recovery": "0s"})).await;
    stage.sleeper("orders", queue.worker("orders"), true).await;
    let policy = json!({"hpa": "orders", "slo": "10m", "duration": "45s", "minWakes": 1, "maxBlindPercent": 90});
    stage.apply(resource("CanaryPolicy", "orders", policy)).await;
    await_canary(stage, "Running").await;
    assert_eq!(stage.wake_with_a_job("orders", queue, 0).await["trigger"], "Direct");
    await_canary(stage, "Passed").await;
}

async fn await_canary(stage: &Stage<'_>, phase: &str) {
    with_long_timeout(eventually(&format!("the canary is {phase}"), async || {
        let status = stage.object("canarypolicies/orders").await["status"].take();
        ensure!(status["phase"] == phase, "{}: {}", status["phase"], status["message"]);
        Ok(())
    }))
    .await;
}

/// The work arrives while the dead leader still holds the Lease.
async fn survives_its_leader(fixture: &Fixture, stage: &Stage<'_>, queue: &Queue) {
    let leader = fixture.leader().await.name_any();
    let kill =
        async { drop(fixture.pod_api().delete(&leader, &DeleteParams::default().grace_period(0)).await.unwrap()) };
    with_long_timeout(wakes_directly(stage, queue, kill)).await;
    let successor = fixture.leader().await;
    assert_ne!(successor.name_any(), leader);
    let knows = async || metrics(&successor).await.is_ok_and(|text| text.contains("\nqueuewake_leader 1\n"));
    eventually_eq("the successor knows that it leads", true, knows).await;
    fixture.await_rollout().await;
}

/// A token that may read the stage's metrics, and their path.
async fn reader(stage: &Stage<'_>) -> (String, String) {
    let token = stage.token("reader").await;
    stage
        .apply(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "reader"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "queuewake-metrics-reader"},
            "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": stage.name()}],
        }))
        .await;
    let metric = "queue_depth?labelSelector=signal%3Dorders";
    (token, format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{}/{metric}", stage.name()))
}

async fn rotates_its_authority(fixture: &Fixture, stage: &Stage<'_>, first_bundle: &str) {
    let (token, path) = reader(stage).await;
    with_long_timeout(eventually("both pods have a certificate of a later authority", async || {
        let bundle = fixture.ca_bundle(EXTERNAL).await;
        let later =
            bundle.split_inclusive("-----END CERTIFICATE-----").filter(|pem| !first_bundle.contains(pem.trim()));
        let later = later.collect::<String>();
        ensure!(!later.is_empty(), "there is no later authority");
        fixture.call_pods(&later, &token, &path).await
    }))
    .await;
    let refusal = fixture.call_pods(first_bundle, &token, &path).await.unwrap_err().to_string();
    assert!(refusal.contains("x509"), "{refusal}");
}

/// To a chart with a newer CRD, and to other values.
async fn upgrades(fixture: &Fixture, stage: &Stage<'_>, queue: &Queue, busy: &Stage<'_>) {
    let next = queuewake_lab::scratch("chart");
    assert!(std::process::Command::new("cp").arg("-RT").arg(CHART).arg(next.path()).status().unwrap().success());
    let crds = next.path().join("files/crds.yaml");
    std::fs::write(&crds, std::fs::read_to_string(&crds).unwrap().replace("name: Depth", "name: Backlog")).unwrap();
    let old_pods = fixture.pods().await;

    let values = json!({
        "log": {"format": "json"},
        "rbac": {"secretNamespaces": [busy.name()]},
        "dashboards": {"enabled": true},
        "networkPolicy": {"enabled": true},
    });
    tokio::join!(fixture.release(next.path(), &values), with_long_timeout(wakes_directly(stage, queue, async {})));
    assert!(fixture.pods().await.iter().all(|pod| old_pods.iter().all(|old| old.uid() != pod.uid())));
    assert!(stage.kubectl(&["get", "queuesignals"]).await.ok().contains("BACKLOG"));
    with_long_timeout(busy.await_depth("orders", 2)).await;

    let account = format!("--as=system:serviceaccount:{}:queuewake", fixture.namespace);
    for (namespace, request, allowed) in [
        (busy, "get secrets", true),
        (stage, "get secrets", false),
        (busy, "list secrets", false),
        (stage, "patch deployments", false),
        (stage, "patch jobs", false),
        (stage, "patch horizontalpodautoscalers", false),
        (stage, "patch apiservices/v1beta1.metrics.k8s.io", false),
    ] {
        assert_eq!(may(namespace, &account, request).await, allowed, "{request} in {}", namespace.name());
    }
}

async fn may(stage: &Stage<'_>, user: &str, request: &str) -> bool {
    let answer = stage.kubectl(&Vec::from_iter(["auth", "can-i", user].into_iter().chain(request.split(' ')))).await;
    assert!(answer.success || answer.stdout.starts_with("no"), "{}", answer.stderr);
    answer.success
}

async fn grants_users_their_roles(stage: &Stage<'_>) {
    for (role, creates) in [("view", false), ("edit", true), ("admin", true)] {
        let (user, bound) = (format!("--user={role}"), format!("--clusterrole={role}"));
        stage.kubectl(&["create", "rolebinding", role, &user, &bound]).await.ok();
        let user = format!("--as={role}");
        eventually_eq("the role reads signals", true, async || may(stage, &user, "list queuesignals").await).await;
        assert_eq!(may(stage, &user, "create queuebrokers").await, creates, "{role}");
        assert!(may(stage, &user, "list jobwakers").await, "{role}");
        assert_eq!(may(stage, &user, "create jobwakers").await, creates, "{role}");
    }
}

/// The pods see the same files as with cert-manager, which cannot run here.
async fn takes_a_certificate_from_a_secret(fixture: &Fixture, stage: &Stage<'_>) {
    let authority = &fixture.cluster.pki().serving;
    let identity = authority.server(&[&format!("queuewake.{}.svc", fixture.namespace)]);
    let files = json!({"tls.crt": identity.certificate, "tls.key": identity.key, "ca.crt": authority.certificate()});
    let metadata = json!({"name": "serving", "namespace": fixture.namespace});
    fixture
        .cluster
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files}))
        .await;
    fixture.release(Path::new(CHART), &json!({"certificates": {"source": "Secret", "secretName": "serving"}})).await;

    let (token, path) = reader(stage).await;
    let authority = authority.certificate();
    with_long_timeout(eventually("both pods use the Secret", async || {
        fixture.call_pods(&authority, &token, &path).await
    }))
    .await;
    with_long_timeout(eventually_eq("its CA is registered", true, async || {
        fixture.ca_bundle(EXTERNAL).await.contains(authority.trim())
    }))
    .await;
    with_long_timeout(stage.await_depth("orders", 0)).await;
}
