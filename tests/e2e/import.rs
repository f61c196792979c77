//! `queuewake import keda`, run as a user runs it. KEDA itself does not run here.

use queuewake_lab::{RabbitMq, Redis, Worker, unique};
use serde_json::{Value, json};

use crate::probe::{Outcome, run};
use crate::stage::{Kind, Queue, Stage};

fn keda(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn scaled(name: &str, kind: &str, metadata: Value, mut spec: Value) -> Value {
    spec["scaleTargetRef"] = json!({"name": name});
    spec["triggers"] = json!([{"type": kind, "metadata": metadata}]);
    keda("ScaledObject", name, spec)
}

fn authenticated(mut scaled: Value, kind: &str) -> Value {
    scaled["spec"]["triggers"][0]["authenticationRef"] = json!({"name": "login", "kind": kind});
    scaled
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn from(name: &str, key: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

/// Also checks that every note is a comment.
async fn import(objects: &[Value], flags: &[&str], code: i32) -> Outcome {
    let outcome = run(&[&["import", "keda", "-f", "-"], flags].concat(), json!(objects).to_string()).await;
    assert_eq!(outcome.code, Some(code), "{outcome:?}");
    for line in outcome.stderr.lines() {
        let note = line.splitn(3, ": ").last().unwrap();
        assert!(outcome.stdout.lines().any(|line| line.starts_with('#') && line.ends_with(note)), "{line}");
    }
    outcome
}

fn objects(outcome: &Outcome) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&outcome.stdout).unwrap()
}

#[track_caller]
fn assert_names(outcome: &Outcome, words: &[&str]) {
    words.iter().for_each(|word| assert!(outcome.stderr.contains(word), "no {word:?} in {}", outcome.stderr));
}

#[tokio::test]
async fn a_redis_worker_that_keda_left_at_zero_wakes_scales_and_sleeps() {
    let (stage, redis, key) = (Stage::new("import").await, Redis::shared().await, unique("jobs"));
    let queue = json!({"addressFromEnv": "REDIS", "stream": key, "consumerGroup": "workers", "lagCount": "2"});
    let behavior = json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}});
    let spec =
        json!({"cooldownPeriod": 0, "maxReplicaCount": 2, "advanced": {"horizontalPodAutoscalerConfig": behavior}});
    let mut worker = Worker::redis_stream("orders", &redis.url(), &key, "workers").replicas(0).manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "REDIS", "value": redis.address().to_string()}]);
    redis.run(&["XGROUP", "CREATE", &key, "workers", "0", "MKSTREAM"]).await;
    stage.apply(&worker).await;
    let input = [scaled("orders", "redis-streams", queue, spec), worker];

    let signals = import(&input, &["--beside-keda", "--without-hpa"], 0).await;
    assert_eq!(stage.apply(signals.stdout).await.len(), 2);
    stage.await_state("orders", "Fresh").await;
    redis.run(&["XADD", &key, "*", "body", "work=1h"]).await;
    stage.await_depth("orders", 1).await;
    stage.apply(import(&input, &["--beside-keda"], 0).await.stdout).await;
    stage.await_replicas("orders", 1).await;
    stage.await_status("orders", "the worker has the job", |status| status["inFlight"] == 1).await;
    for _ in 0..2 {
        redis.run(&["XADD", &key, "*", "body", "work=1h"]).await;
    }
    stage.await_replicas("orders", 2).await;
    redis.run(&["DEL", &key]).await;
    stage.await_replicas("orders", 0).await;
}

#[tokio::test]
async fn a_rabbitmq_trigger_with_its_url_in_a_secret_scales_by_external_metrics() {
    let (stage, queue) = (Stage::new("import-amqp").await, Queue::new(Kind::Classic).await);
    let login = json!({"secretTargetRef": [{"parameter": "host", "name": "rabbit", "key": "url"}]});
    let trigger = scaled("orders", "rabbitmq", json!({"queueName": queue.name}), json!({}));
    let input = [authenticated(trigger, "TriggerAuthentication"), keda("TriggerAuthentication", "login", login)];
    stage.apply(secret("rabbit", json!({"url": queue.broker()["rabbitmq"]["url"]}))).await;
    stage.apply(Worker::idle("orders").replicas(0)).await;
    stage.apply(import(&input, &[], 0).await.stdout).await;
    queue.push("job", 50).await;
    stage.await_replicas("orders", 3).await;
}

#[tokio::test]
async fn an_inline_http_url_gives_its_vhost_and_keeps_its_password() {
    let (rabbitmq, user) = (RabbitMq::shared().await, unique("import"));
    let vhost = rabbitmq.new_vhost().await;
    rabbitmq.add_user(&user, "hunter2", "management").await;
    vhost.permit(&user, ".*").await;
    vhost.declare("on", queuewake_lab::QueueType::Classic).await;
    vhost.publish("on", "job", 3).await;
    let host = format!("http://{user}:hunter2@{}/{}", rabbitmq.management_address(), vhost.name());
    let outcome = import(&[scaled("a", "rabbitmq", json!({"host": host, "queueName": "on"}), json!({}))], &[], 0).await;
    assert_names(&outcome, &["create Secret a-queuewake with the key password"]);
    let files = format!("{}{}", outcome.stdout, secret("a-queuewake", json!({"password": "hunter2"})));
    queuewake_lab::eventually_eq("the output reads the queue", true, async || {
        crate::probe::probe(&files).await.stdout.contains("\"depth\": 3")
    })
    .await;
}

#[tokio::test]
async fn settings_are_mapped_and_the_rest_is_named() {
    let sentinel = json!({"hosts": "a, b", "ports": "1, 2", "sentinelMaster": "main", "listName": "010",
        "databaseIndex": "3", "passwordFromEnv": "APP_PASS", "sentinelPassword": "hunter2", "enableTLS": "true",
        "unsafeSsl": "true", "activationListLength": "4", "colour": "hunter2", "password:hunter2": null,
        "hunter2": null});
    let spec = json!({"fallback": {"replicas": 2}, "idleReplicaCount": 0, "minReplicaCount": 2, "surprise": 1,
        "pollingInterval": 600, "advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleUp": {"tolerance": 0.1,
        "stabilizationWindowSeconds": 60, "policies": [{"type": "Percent", "value": 100, "periodSeconds": 15}]}}}}});
    let mut worker = Worker::idle("list").manifest();
    worker["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"prefix": "APP_", "secretRef": {"name": "app"}}]);
    let stream = json!({"addresses": "a:1,b:2", "stream": "s", "consumerGroup": "g"});
    let mut stream =
        authenticated(scaled("stream", "redis-cluster-streams", stream, json!({})), "ClusterTriggerAuthentication");
    let cpu = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    stream["spec"]["triggers"].as_array_mut().unwrap().push(cpu);
    stream["metadata"]["annotations"] = json!({"autoscaling.keda.sh/paused-replicas": "0"});
    let login = json!({"secretTargetRef": [
        {"parameter": "password", "name": "shared", "key": "p"}, {"parameter": "token", "name": "shared", "key": "t"}]});
    let input = [
        scaled("list", "redis-sentinel", sentinel, spec),
        worker,
        secret("app", json!({"PASS": "hunter2"})),
        stream,
        keda("ClusterTriggerAuthentication", "login", login),
        keda("TriggerAuthentication", "spare", json!({})),
    ];
    let outcome = import(&input, &["-n", "shop"], 0).await;
    assert_names(
        &outcome,
        &["unsafeSsl", "activationListLength", "colour", "fallback", "idleReplicaCount", "surprise"],
    );
    assert_names(&outcome, &["copy Secret keda/shared", "token", "cpu", "spare", "pollingInterval"]);
    assert_names(&outcome, &["a percentage of zero", "the step from zero now waits 60 s", "a host without a dot"]);
    let all = objects(&outcome);
    assert!(all.iter().all(|object| object["metadata"]["namespace"] == "shop"));
    let specs: Vec<_> = all.iter().map(|object| &object["spec"]).collect();
    let sentinel = json!({"master": "main", "addresses": ["a:1", "b:2"], "passwordFrom": from("list-queuewake", "sentinelPassword")});
    let redis = json!({"sentinel": sentinel, "database": 3, "tls": {}, "passwordFrom": from("app", "PASS")});
    assert_eq!(*specs[0], json!({"redis": redis, "pollInterval": "15s"}));
    let source = json!({"redisList": {"keys": ["010"]}});
    assert_eq!(*specs[1], json!({"broker": "list", "source": source, "wake": "Always"}));
    assert_eq!([&specs[2]["minReplicas"], &specs[2]["maxReplicas"]], [0, 100]);
    assert_eq!(specs[2]["metrics"][0]["external"]["target"]["averageValue"], "5");
    assert_eq!(
        specs[3]["redis"],
        json!({"cluster": {"addresses": ["a:1", "b:2"]}, "passwordFrom": from("shared", "p")})
    );
    assert_eq!(specs[4]["pin"], "Asleep");
    assert_eq!(specs[5]["metrics"][1]["resource"]["target"]["averageUtilization"], 60);
    let as_json = run(&["import", "keda", "-f", "-", "-n", "shop", "-o", "json"], json!(input).to_string()).await;
    assert_eq!(serde_json::from_str::<Value>(&as_json.stdout).unwrap()["items"], json!(all));
}

#[tokio::test]
async fn what_cannot_be_converted_is_named_and_the_rest_is_printed() {
    let list = |name, spec| scaled(name, "redis", json!({"address": "redis:6379", "listName": "jobs"}), spec);
    let plain = |name, kind, metadata| scaled(name, kind, metadata, json!({}));
    let typo = json!({"advanced": {"horizontalPodAutoscalerConfig": {"behavior": {"scaleDwn": {}}}}});
    let behavior = json!({"behavior": {"scaleUp": {"selectPolicy": "Disabled"}}});
    let refused = [
        (list("m", json!({"advanced": {"horizontalPodAutoscalerConfig": behavior}})), "nothing would wake it"),
        (plain("a", "cron", json!({})), "cron has no equivalent"),
        (plain("b", "rabbitmq", json!({"mode": "MessageRate"})), "MessageRate has no equivalent"),
        (plain("c", "rabbitmq", json!({"queueName": "q", "host": "amqp://u:1/hunter2@h"})), "percent-encoded"),
        (plain("d", "redis", json!({"listName": "q", "address": "u:hunter2@h:1"})), "as host:port"),
        (plain("e", "redis", json!({"listName": "q", "addressFromEnv": "A"})), "add Deployment e to the input"),
        (plain("f", "redis-streams", json!({"stream": "s"})), "name the workers' group"),
        (list("g", json!({"advanced": {"scalingModifiers": {"formula": "a"}}})), "formulas have no equivalent"),
        (authenticated(list("h", json!({})), "TriggerAuthentication"), "hashiCorpVault"),
        (list("i", json!({"maxReplicaCount": -1})), "maxReplicaCount: write a whole number"),
        (list("j", typo), "scaleDwn"),
        (list("good", json!({})), "an earlier ScaledObject"),
        (keda("ScaledObject", "k", json!([])), "spec: write a mapping"),
        (keda("ScaledJob", "l", json!({})), "cannot start Jobs"),
    ];
    let mut input =
        vec![list("good", json!({})), keda("TriggerAuthentication", "login", json!({"hashiCorpVault": {}}))];
    input.extend(refused.iter().map(|(object, _)| object.clone()));
    let outcome = import(&input, &[], 1).await;
    assert_names(&outcome, &refused.map(|(_, words)| words));
    let names: Vec<_> = objects(&outcome).iter().map(|object| object["metadata"]["name"].clone()).collect();
    assert_eq!(names, ["good"; 3]);
    run(&["import", "keda", "-f", "-"], "").await.assert_refused("no ScaledObject");
}
