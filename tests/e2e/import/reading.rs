//! The output reads, on real brokers, what KEDA's source says that it read.

use queuewake_lab::{QueueType, RabbitMq, Redis, RedisCluster, eventually_eq, unique};

use super::*;
use crate::probe::probe;

/// The depth of each signal, with the Secrets that the import did not see.
async fn depths(outcome: &Outcome, secrets: &[Value]) -> Vec<Value> {
    let read = probe(json!([objects(outcome), secrets.to_vec()].concat()).to_string()).await;
    let signals: Value = serde_json::from_str(&read.stdout).unwrap_or_else(|_| panic!("{read:?}"));
    let depth =
        |signal: &Value| if signal["error"].is_null() { signal["depth"].clone() } else { signal["error"].clone() };
    signals["signals"].as_array().unwrap().iter().map(depth).collect()
}

#[tokio::test]
async fn an_inline_http_url_gives_its_vhost_and_keeps_its_password() {
    let (rabbitmq, user) = (RabbitMq::shared().await, unique("import"));
    let vhost = rabbitmq.new_vhost().await;
    rabbitmq.add_user(&user, "hunter2", "management").await;
    vhost.permit(&user, ".*").await;
    vhost.declare("on", QueueType::Classic).await;
    vhost.publish("on", "job", 3).await;
    let host = format!("http://{user}:hunter2@{}/{}", rabbitmq.management_address(), vhost.name());
    let outcome = import(&[scaled("a", "rabbitmq", json!({"host": host, "queueName": "on"}), json!({}))], &[], 0).await;
    assert_names(&outcome, &["create Secret a-queuewake with the key password"]);
    let files = format!("{}{}", outcome.stdout, secret("a-queuewake", json!({"password": "hunter2"})));
    eventually_eq("the output reads the queue", true, async || probe(&files).await.stdout.contains("\"depth\": 3"))
        .await;
}

#[tokio::test]
async fn a_list_name_is_counted_whatever_its_type_and_its_triggers_share_a_broker() {
    let redis = Redis::shared().await;
    let keys @ [list, sorted, set, hash, stream] = &["list", "zset", "set", "hash", "stream"].map(unique);
    redis.run(&["LPUSH", list, "a"]).await;
    redis.run(&["ZADD", sorted, "1", "a", "4000000000", "b"]).await;
    redis.run(&["SADD", set, "a", "b", "c"]).await;
    redis.run(&["HSET", hash, "a", "1", "b", "1", "c", "1", "d", "1"]).await;
    redis.run(&["XADD", stream, "*", "a", "1"]).await;
    let address = redis.address().to_string();
    let mut object = scaled("a", "redis-streams", json!({"address": address, "stream": stream}), json!({}));
    for key in &keys[..4] {
        object = with_trigger(object, "redis", json!({"address": address, "listName": format!(" {key}\n")}));
    }
    let outcome = import(&[object], &[], 0).await;
    assert_eq!(specs(&outcome, "QueueBroker").len(), 1);
    assert_eq!(depths(&outcome, &[]).await, [1, 1, 2, 3, 4]);
}

#[tokio::test]
async fn the_keys_of_a_bullmq_queue_become_one_signal_that_sees_running_and_overdue_jobs() {
    let (redis, queue) = (Redis::shared().await, unique("jobs"));
    let key = |part| format!("bull:{queue}:{part}");
    redis.run(&["LPUSH", &key("active"), "1"]).await;
    redis.run(&["ZADD", &key("delayed"), &(1_700_000_000_000_u64 * 4096).to_string(), "2"]).await;
    let trigger =
        |part, length| json!({"address": redis.address().to_string(), "listName": key(part), "listLength": length});
    let object = with_trigger(scaled("a", "redis", trigger("wait", "9"), json!({})), "redis", trigger("active", "2"));
    let outcome = import(&[object], &[], 0).await;
    assert_names(&outcome, &["now the source bullmq", "folded into spec.triggers[0]"]);
    assert_eq!(depths(&outcome, &[]).await, [2]);
    let metrics = &specs(&outcome, "HorizontalPodAutoscaler")[0]["metrics"];
    assert!(metrics[0]["external"]["target"]["averageValue"] == "2" && metrics[1].is_null(), "{metrics}");
}

#[tokio::test]
async fn a_redis_address_stays_in_its_secret() {
    let (redis, cluster, key) = (Redis::shared().await, RedisCluster::start().await, unique("jobs"));
    redis.run(&["LPUSH", &key, "a", "b"]).await;
    let (address, port) = (redis.address().to_string(), redis.address().port().to_string());
    let nodes = format!("{}, {}", cluster.nodes[0].address(), cluster.nodes[1].address());
    let bad = "QueueBroker default/a: spec.redis.addressFrom: write host:port, or a host beside portFrom; a URL goes in urlFrom";
    for (kind, mut metadata, stored, depth) in [
        ("redis", json!({}), json!({"address": format!("{address}\n")}), json!(2)),
        ("redis", json!({}), json!({"host": "127.0.0.1", "port": port}), json!(2)),
        ("redis", json!({"port": port}), json!({"host": "127.0.0.1"}), json!(2)),
        ("redis", json!({"host": "127.0.0.1"}), json!({"port": port}), json!(2)),
        ("redis-cluster", json!({}), json!({"addresses": nodes}), json!(0)),
        ("redis", json!({}), json!({"address": format!("redis://:hunter2@{address}")}), json!(bad)),
    ] {
        metadata["listName"] = json!(key);
        let parameters: Vec<_> = stored.as_object().unwrap().keys().map(String::as_str).collect();
        let input =
            [authenticated(scaled("a", kind, metadata, json!({})), "TriggerAuthentication"), login(&parameters)];
        assert_eq!(
            depths(&import(&input, &[], 0).await, &[secret("broker", stored.clone())]).await,
            [depth],
            "{stored}"
        );
    }
}

#[tokio::test]
async fn a_rabbitmq_host_of_either_kind_stays_in_its_secret_and_a_pattern_ignores_case() {
    let (rabbitmq, user) = (RabbitMq::shared().await, unique("import"));
    let vhost = rabbitmq.new_vhost().await;
    rabbitmq.add_user(&user, "hunter2", "management").await;
    vhost.permit(&user, ".*").await;
    for (queue, count) in [("orders.eu", 3), ("Orders.US", 4)] {
        vhost.declare(queue, QueueType::Classic).await;
        vhost.publish(queue, "job", count).await;
    }
    let http = format!("http://{user}:hunter2@{}/{}", rabbitmq.management_address(), vhost.name());
    let amqp = format!("amqp://{user}:hunter2@{}/{}", rabbitmq.amqp_address(), vhost.name());
    for (metadata, host, depth) in [
        (json!({"queueName": "orders.eu"}), &amqp, 3),
        (json!({"queueName": "orders.eu"}), &http, 3),
        (json!({"queueName": "orders.eu", "protocol": "http"}), &http, 3),
        (json!({"queueName": "^orders[.]", "useRegex": "true"}), &http, 7),
        (json!({"queueName": "^none", "useRegex": "true"}), &http, 0),
    ] {
        let input =
            [authenticated(scaled("a", "rabbitmq", metadata, json!({})), "TriggerAuthentication"), login(&["host"])];
        let (outcome, secrets) = (import(&input, &[], 0).await, [secret("broker", json!({"host": host}))]);
        eventually_eq("the output reads the queues", vec![json!(depth)], async || depths(&outcome, &secrets).await)
            .await;
    }
}
