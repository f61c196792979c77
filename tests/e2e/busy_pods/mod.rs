//! A scale-down spares the pods that are in a long job. Each test is judged by the workers' own record.

mod crew;

use std::time::Duration;

use futures::future::join_all;
use kube::ResourceExt;
use queuewake_lab::{RabbitMq, Subtests, ensure, eventually, eventually_eq, unique, with_long_timeout};
use serde_json::json;

use self::crew::{COST, Jobs};
pub use self::crew::{Crew, Source};
use crate::probe;
use crate::stage::Stage;

const SOURCES: [Source; 5] = [Source::Celery, Source::Sidekiq, Source::Rq, Source::Stream, Source::RabbitMq];

async fn crew(source: Source) -> Crew<'static> {
    Crew::new(Stage::new("busy").await, source, false).await.unwrap()
}

/// Two idle pods, and then this many newer ones, each in a long job.
pub async fn only_the_busy_pods_stay(crew: &Crew<'_>, count: usize) {
    crew.deploy(2).await;
    let mut busy = Vec::new();
    for _ in 0..count {
        busy.push(crew.add_busy_pod().await);
    }
    busy.sort();
    crew.start_all_workers().await;
    crew.await_listed(&busy).await;
    assert!(crew.stage.pods("worker").await.iter().all(|pod| !pod.annotations().contains_key(COST)), "marked too soon");

    crew.set_minimum(1).await;
    assert_eq!(crew.await_pods(count).await, busy);
    crew.finish(count).await;
    crew.await_pods(1).await;
}

async fn on_each_source(busy: usize) {
    let subtests = Subtests::default();
    let runs = SOURCES.map(async |source| {
        let Some(crew) = Crew::new(Stage::new("busy").await, source, busy > 1).await else { return };
        subtests.run(&format!("{source:?}"), with_long_timeout(only_the_busy_pods_stay(&crew, busy))).await;
    });
    join_all(runs).await;
}

#[tokio::test]
async fn three_pods_scale_down_to_the_newest_which_runs_a_long_job() {
    on_each_source(1).await;
}

#[tokio::test]
async fn two_busy_pods_of_four_stay_though_the_depth_asks_for_one() {
    on_each_source(2).await;
}

#[tokio::test]
async fn a_flow_of_short_jobs_scales_down_with_no_write_to_a_pod() {
    let crew = crew(Source::Stream).await;
    let Jobs::Queue(queue) = &crew.jobs else { unreachable!() };
    crew.deploy(3).await;
    crew.start_all_workers().await;
    let scale_down = async {
        crew.stage.await_status("worker", "jobs have flowed for a while", |it| it["processingRate"].is_number()).await;
        crew.set_minimum(1).await;
        crew.await_pods(1).await;
    };
    tokio::select! {
        () = queue.feed(Duration::from_millis(500), std::iter::repeat("work=800ms".into())) => {}
        () = scale_down => {}
    }
    let pod = crew.stage.pods("worker").await.remove(0);
    assert!(pod.managed_fields().iter().all(|entry| entry.manager.as_deref() != Some("queuewake")), "{pod:?}");
}

#[tokio::test]
async fn status_lists_a_hung_job_which_holds_its_pod_only_for_the_stated_time() {
    let crew = crew(Source::Stream).await;
    crew.deploy(1).await;
    let busy = [crew.add_busy_pod().await, crew.add_busy_pod().await];
    crew.await_listed(&busy).await;
    crew.set_minimum(1).await;
    crew.await_pods(2).await;
    crew.stage.assert_stays("worker", 2).await;

    let kubeconfig = crew.stage.cluster.kubeconfig().to_str().unwrap();
    let page = probe::run(&["status", "worker", "--kubeconfig", kubeconfig, "-n", crew.stage.name()], "").await.stdout;
    assert!(page.contains(&format!("Busy pods\n  {}, since ", busy[0])), "{page}");

    crew.stage.patch("queuesignal/worker", json!({"spec": {"protectBusyPodsFor": "20s"}})).await;
    crew.await_pods(1).await;
}

#[tokio::test]
async fn a_stateful_set_keeps_its_pods_up_to_the_busy_one() {
    let mut crew = crew(Source::Stream).await;
    crew.manifest["kind"] = json!("StatefulSet");
    crew.deploy(4).await;
    crew.give_a_long_job("worker-1").await;
    crew.await_listed(&["worker-1".into()]).await;
    crew.set_minimum(1).await;
    assert_eq!(crew.await_pods(2).await, ["worker-0", "worker-1"]);
    crew.stage.assert_stays("worker", 2).await;
    crew.finish(1).await;
    crew.await_pods(1).await;
}

#[tokio::test]
async fn without_the_right_to_patch_pods_a_long_job_keeps_every_replica() {
    let crew = crew(Source::Stream).await;
    crew.deploy(2).await;
    forbid_deletion_costs(&crew).await;
    let busy = crew.add_busy_pod().await;
    crew.await_listed(&[busy]).await;
    crew.set_minimum(1).await;
    let message = crew.stage.await_condition("worker", "BusyPodsProtected", "WriteFailed").await;
    assert!(message.contains("rbac.markPods"), "{message}");
    crew.stage.assert_stays("worker", 3).await;
    crew.finish(1).await;
    crew.await_pods(1).await;
}

/// The adapter is shared, so a policy on this namespace gives the 403 in place of RBAC.
async fn forbid_deletion_costs(crew: &Crew<'_>) {
    let (api, name) = ("admissionregistration.k8s.io/v1", crew.stage.name());
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}},
        "validations": [{"expression": format!("!object.metadata.?annotations[?'{COST}'].hasValue()"), "reason": "Forbidden"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        crew.stage
            .cluster
            .apply(json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}))
            .await;
    }
    let pod = crew.pods().await.remove(0);
    eventually("the policy is in force", async || {
        let tried = crew.stage.kubectl(&["annotate", "pod", &pod, &format!("{COST}=1"), "--dry-run=server"]).await;
        ensure!(tried.stderr.contains("ValidatingAdmissionPolicy"), "{tried:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_status_says_where_rabbitmq_hides_a_consumers_pod() {
    let mut crew = crew(Source::RabbitMq).await;
    // Its connections then come from 127.0.0.1, as from behind NAT.
    crew.manifest["spec"]["template"]["spec"]["containers"][0]["env"] = json!([]);
    crew.deploy(1).await;
    crew.give_a_long_job(&crew.pods().await[0]).await;
    let message = with_long_timeout(crew.stage.await_condition("worker", "BusyPodsProtected", "NotJoined")).await;
    assert!(message.contains(r#""127.0.0.1""#), "{message}");
    eventually_eq("no pod is guessed", true, async || crew.stage.status("worker").await["busyPods"].is_null()).await;

    let Jobs::Queue(queue) = &crew.jobs else { unreachable!() };
    let user = unique("reader");
    RabbitMq::shared().await.add_user(&user, "secret", "management").await;
    queue.vhost().permit(&user, ".*").await;
    let login = json!({"username": user, "password": "secret"});
    crew.stage
        .apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": login}))
        .await;
    let from = |key| json!({"secretKeyRef": {"name": "login", "key": key}});
    let rabbitmq = json!({"usernameFrom": from("username"), "passwordFrom": from("password")});
    crew.stage.patch("queuebroker/worker", json!({"spec": {"rabbitmq": rabbitmq}})).await;
    let message = with_long_timeout(crew.stage.await_condition("worker", "BusyPodsProtected", "Refused")).await;
    assert!(message.contains("tag monitoring"), "{message}");
}
