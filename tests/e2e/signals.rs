//! QueueSignals and QueueBrokers as a user sees them: live changes, Secrets, status, metrics and logs.

use queuewake_lab::{Mode, Redis, ensure, eventually, eventually_eq, with_long_timeout};
use serde_json::{Value, json};

use crate::stage::{Kind, Queue, Stage, adapter, condition, resource};

fn list_signal(name: &str, broker: &str, key: &str) -> Value {
    resource("QueueSignal", name, json!({"broker": broker, "source": {"redisList": {"keys": [key]}}, "linger": "0s"}))
}

async fn await_reason(stage: &Stage<'_>, signal: &str, words: &str) -> Value {
    stage.await_status(signal, words, |status| status["reason"].as_str().is_some_and(|why| why.contains(words))).await
}

#[tokio::test]
async fn creating_changing_and_deleting_take_effect_live() {
    let stage = Stage::new("live").await;
    let (first, second) = (Queue::new(Kind::RedisList).await, Queue::new(Kind::RedisList).await);
    first.push("job", 2).await;
    second.push("job", 7).await;
    stage.apply(list_signal("orders", "main", &first.name)).await;
    await_reason(&stage, "orders", "QueueBroker \"main\" is not in this namespace").await;

    stage.broker("main", first.broker()).await;
    stage.await_depth("orders", 2).await;
    stage.apply(list_signal("orders", "main", &second.name)).await;
    stage.await_depth("orders", 7).await;
    stage.patch("queuebroker/main", json!({"spec": {"redis": {"database": 5}}})).await;
    stage.await_status("orders", "it is never seen", |s| condition(s, "NeverSeen")["status"] == "True").await;
    // What is never seen keeps one worker.
    stage.await_depth("orders", 1).await;
    let labels = [("namespace", stage.name()), ("signal", "orders")];
    assert_eq!(adapter().await.metric("queuewake_signal_never_seen", &labels).await, Some(1.0));

    stage.kubectl(&["delete", "queuesignal/orders", "queuebroker/main"]).await.ok();
    let namespace = format!("namespace=\"{}\"", stage.name());
    eventually_eq("its series are gone", false, async || adapter().await.metrics().await.contains(&namespace)).await;
    assert!(stage.depth("orders").await.unwrap_err().contains("no QueueSignal"));
}

#[tokio::test]
async fn kubectl_and_prometheus_show_the_reading_and_then_the_hold() {
    let (stage, queue) = (Stage::new("shown").await, Queue::new(Kind::RedisStream).await);
    queue.push("job", 42).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.await_status("orders", "it has aged", |status| status["oldestSince"].is_string()).await;
    let table = stage.kubectl(&["get", "queuesignals"]).await.ok();
    let cells: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        (&cells[0][..4], &cells[1][..3]),
        (&["NAME", "STATE", "DEPTH", "OLDEST"][..], &["orders", "Fresh", "42"][..])
    );
    assert!(cells[1][3].starts_with(|c: char| c.is_ascii_digit()), "{table}");
    let labels = [("namespace", stage.name()), ("signal", "orders")];
    let metric = async |name| adapter().await.metric(name, &labels).await;
    assert_eq!((metric("queuewake_queue_depth").await, metric("queuewake_signal_held").await), (Some(42.0), Some(0.0)));
    assert!(metric("queuewake_oldest_message_age_seconds").await >= Some(1.0));

    queue.network(Mode::Refuse).await;
    let status = stage.await_state("orders", "Stale").await;
    assert!(stage.kubectl(&["get", "queuesignals"]).await.ok().contains("Stale"));
    assert!(status["reason"].as_str().is_some_and(|reason| !reason.is_empty()), "{status}");
    assert_eq!((metric("queuewake_queue_depth").await, metric("queuewake_signal_held").await), (None, Some(1.0)));
    assert_eq!(metric("queuewake_oldest_message_age_seconds").await, None);
    assert!(metric("queuewake_sample_age_seconds").await > Some(0.0));
    let broker = [("namespace", stage.name()), ("broker", "orders"), ("reason", "ConnectionFailed")];
    assert!(adapter().await.metric("queuewake_broker_read_errors_total", &broker).await >= Some(1.0));
    eventually_eq("the broker is not ready", json!("False"), async || {
        condition(&stage.object("queuebrokers/orders").await["status"], "Ready")["status"].clone()
    })
    .await;
}

#[tokio::test]
async fn a_late_or_rotated_secret_is_picked_up_and_shown_nowhere() {
    let (stage, redis) = (Stage::new("secret").await, Redis::start().await);
    redis.run(&["ACL", "SETUSER", "reader", "on", ">OldSesame@:/#%", "~*", "+@all"]).await;
    redis.run(&["LPUSH", "orders", "job"]).await;
    let from = |key| json!({"secretKeyRef": {"name": "redis", "key": key}});
    let spec = json!({"redis": {"url": redis.url(), "usernameFrom": from("user"), "passwordFrom": from("password")}});
    stage.broker("main", spec).await;
    stage.apply(list_signal("orders", "main", "orders")).await;
    await_reason(&stage, "orders", "Secret \"redis\" is not in this namespace").await;

    let secret = |password: &str| {
        let data = json!({"user": "reader\n", "password": format!("{password}\n")});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "redis"}, "stringData": data})
    };
    stage.apply(secret("OldSesame@:/#%")).await;
    stage.await_depth("orders", 1).await;

    redis.run(&["ACL", "SETUSER", "reader", "resetpass", ">NewSesame"]).await;
    redis.run(&["CLIENT", "KILL", "USER", "reader"]).await;
    let refused =
        stage.await_status("orders", "login fails", |s| condition(s, "Ready")["reason"] == "LoginRefused").await;
    let refusal = stage.depth("orders").await.unwrap_err();
    stage.apply(secret("NewSesame")).await;
    stage.await_depth("orders", 1).await;

    let adapter = adapter().await;
    let shown =
        format!("{refused}{refusal}{:?}{}{}", stage.events("orders").await, adapter.logs(), adapter.metrics().await);
    // The log is that of all tests, and no object's name has a capital.
    let leaks: Vec<_> = shown.lines().filter(|line| line.contains("Sesame")).collect();
    assert_eq!(leaks, [""; 0]);
}

#[tokio::test]
async fn a_bad_queue_spoils_no_other_on_its_broker() {
    let (stage, queue) = (Stage::new("bad-queue").await, Queue::new(Kind::RedisList).await);
    let not_a_list = queuewake_lab::unique("string");
    Redis::shared().await.run(&["SET", &not_a_list, "x"]).await;
    queue.push("job", 3).await;
    stage.signal("good", &queue, json!({})).await;
    stage.apply(list_signal("wrong-type", "good", &not_a_list)).await;
    let source = json!({"broker": "good", "source": {"rabbitmq": {"queues": ["orders"]}}});
    stage.apply(resource("QueueSignal", "wrong-broker", source)).await;

    stage.await_status("wrong-type", "it is refused", |s| condition(s, "Ready")["reason"] == "WrongType").await;
    await_reason(&stage, "wrong-broker", "spec.broker is a Redis").await;
    stage.await_depth("good", 3).await;
}

#[tokio::test]
async fn a_missing_rabbitmq_queue_follows_when_missing() {
    let (stage, queue) = (Stage::new("missing").await, Queue::new(Kind::Classic).await);
    stage.signal("orders", &queue, json!({"source": {"rabbitmq": {"queues": ["undeclared"]}}})).await;
    await_reason(&stage, "orders", "queue \"undeclared\" does not exist").await;
    for (when_missing, depth) in [("Wake", 1), ("Empty", 0)] {
        stage.patch("queuesignal/orders", json!({"spec": {"whenMissing": when_missing}})).await;
        stage.await_depth("orders", depth).await;
    }
    stage
        .signal("none", &queue, json!({"source": {"rabbitmq": {"pattern": "^undeclared"}}, "whenMissing": "Wake"}))
        .await;
    stage.await_depth("none", 1).await;
}

#[tokio::test]
async fn signals_that_do_not_change_share_connections_and_are_not_written_or_logged_again() {
    let (stage, queue) = (Stage::new("quiet").await, Queue::new(Kind::RedisStream).await);
    queue.push("waits all along", 1).await;
    stage.signal("waiting", &queue, json!({})).await;
    stage.broker("twin", queue.broker()).await;
    for n in 0..20 {
        stage
            .apply(list_signal(&format!("empty-{n}"), ["waiting", "twin"][n % 2], &format!("{}-{n}", queue.name)))
            .await;
    }
    stage.await_status("waiting", "it has aged", |status| status["oldestSince"].is_string()).await;
    let versions = async || {
        eventually("all are fresh", async || {
            let list = stage.object("queuesignals").await;
            let items = list["items"].as_array().unwrap();
            ensure!(items.iter().all(|item| item["status"]["state"] == "Fresh"));
            Ok(items.iter().map(|item| item["metadata"]["resourceVersion"].clone()).collect::<Vec<_>>())
        })
        .await
    };
    let (adapter, name) = (adapter().await, format!("{}/", stage.name()));
    let logged = || adapter.logs().lines().filter(|line| line.contains(&name)).count();
    let before = (versions().await, logged());

    // Thirty polls take longer than the rate at which numbers may be written.
    let labels = [("namespace", stage.name()), ("broker", "twin")];
    let reads = async || adapter.metric("queuewake_broker_reads_total", &labels).await.unwrap();
    let enough = reads().await + 30.0 * 10.0;
    with_long_timeout(eventually_eq("thirty polls have passed", true, async || reads().await >= enough)).await;
    assert_eq!((versions().await, logged()), before);
    assert!((1..=3).contains(&queue.connections()), "{} connections", queue.connections());
}
