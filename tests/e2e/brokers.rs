//! Brokers as they run in production, from a QueueBroker and its Secrets to the HPA.

use queuewake_lab::{
    Authority, Identity, Proxy, QueueType, RabbitMq, RabbitMqTls, Redis, RedisCluster, RedisSentinels, TlsRedis,
    Worker, eventually, eventually_eq, unique, with_long_timeout,
};
use serde_json::{Value, json};

use crate::stage::{Stage, adapter, condition, resource};

/// A namespace, every secret that was put in it, and all that queuewake has shown there.
struct Fixture {
    stage: Stage<'static>,
    secrets: Vec<String>,
    shown: String,
}

impl Fixture {
    async fn new(prefix: &str) -> Self {
        Self { stage: Stage::new(prefix).await, secrets: Vec::new(), shown: String::new() }
    }

    /// Sets one key of the Secret `broker`, with the line break that `echo` leaves.
    async fn store(&mut self, key: &str, value: &str) {
        if self.secrets.is_empty() {
            self.stage.kubectl(&["create", "secret", "generic", "broker"]).await.ok();
        }
        self.secrets.extend(value.lines().filter(|line| !line.starts_with("-----")).take(2).map(str::to_owned));
        self.stage.patch("secret/broker", json!({"stringData": {key: format!("{value}\n")}})).await;
    }

    async fn store_identity(&mut self, identity: &Identity) {
        self.store("tls.crt", &identity.certificate).await;
        self.store("tls.key", &identity.key).await;
    }

    async fn read(&self, broker: Value, source: Value) {
        self.stage.broker("main", broker).await;
        let spec = json!({"broker": "main", "source": source, "linger": "0s", "recovery": "0s", "sleepDespite": ["NeverSeen"]});
        self.stage.apply(resource("QueueSignal", "orders", spec)).await;
    }

    /// Waits for a hold with this reason and these words.
    async fn await_hold(&mut self, reason: &str, words: &str) {
        let is_it = |status: &Value| {
            let ready = condition(status, "Ready");
            ready["reason"] == reason && ready["message"].as_str().is_some_and(|message| message.contains(words))
        };
        with_long_timeout(self.stage.await_status("orders", &format!("{reason}: {words}"), is_it)).await;
        self.shown += &self.stage.depth("orders").await.unwrap_err();
        self.shown += &self.stage.kubectl(&["get", "queuewake,events,hpa", "-o", "yaml"]).await.ok();
        self.shown += &adapter().await.metrics().await;
    }

    async fn assert_no_secret_was_shown(self) {
        let objects = self.stage.kubectl(&["get", "queuewake,events,hpa", "-o", "yaml"]).await.ok();
        let shown = [self.shown, objects, adapter().await.logs(), adapter().await.metrics().await].concat();
        assert!(shown.contains("reason: Held"), "the search covers the Events");
        for secret in self.secrets.iter().filter(|secret| secret.len() >= 12) {
            assert!(!shown.contains(secret), "{secret}");
        }
    }
}

fn from(key: &str) -> Value {
    json!({"secretKeyRef": {"name": "broker", "key": key}})
}

fn mutual_tls() -> Value {
    json!({"caFrom": from("ca.crt"), "certFrom": from("tls.crt"), "keyFrom": from("tls.key")})
}

#[tokio::test]
async fn redis_follows_a_new_ca_client_certificate_and_password_with_no_restart() {
    let (mut fixture, redis) =
        (Fixture::new("redis-tls").await, TlsRedis::start_with(&["--tls-auth-clients", "yes"]).await);
    let (password, stranger) = (unique("redis-password"), Authority::new("stranger"));
    redis.plain.run(&["ACL", "SETUSER", "reader", "on", &format!(">{password}"), "~*", "+@all"]).await;
    redis.plain.run(&["LPUSH", "orders", "a", "b"]).await;
    fixture.store("url", &format!("rediss://reader@{}/0?ssl_cert_reqs=required", redis.address())).await;
    fixture.store("password", &unique("an-old-password")).await;
    fixture.store("ca.crt", "not a certificate at all").await;
    fixture.store_identity(&stranger.client("queuewake", None)).await;
    let broker = json!({"redis": {"urlFrom": from("url"), "passwordFrom": from("password"), "tls": mutual_tls()}});
    fixture.read(broker, json!({"redisList": {"keys": ["orders"]}})).await;
    fixture.await_hold("InvalidSettings", "spec.redis.tls.caFrom: holds no PEM certificate").await;

    fixture.store("ca.crt", &stranger.certificate()).await;
    fixture.await_hold("TlsFailed", "unknown CA").await;
    fixture.store("ca.crt", &redis.authority.certificate()).await;
    fixture.await_hold("TlsFailed", "tls.certFrom").await;
    fixture.store_identity(&redis.authority.client("queuewake", None)).await;
    fixture.await_hold("LoginRefused", "").await;
    fixture.store("password", &password).await;
    fixture.stage.await_depth("orders", 2).await;

    let next = Authority::new("next");
    redis.present(&next.server(&["127.0.0.1"])).await;
    redis.plain.run(&["CLIENT", "KILL", "USER", "reader"]).await;
    fixture.await_hold("TlsFailed", "unknown CA").await;
    fixture.store("ca.crt", &next.certificate()).await;
    fixture.stage.await_depth("orders", 2).await;
    fixture.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn rabbitmq_is_read_by_pattern_over_tls_and_a_new_queue_wakes_its_worker() {
    let (mut fixture, rabbitmq) = (Fixture::new("rabbit-tls").await, RabbitMq::shared().await);
    let (vhost, user, password) = (rabbitmq.new_vhost().await, unique("corp\\worker"), unique("p@:/#%-rabbit"));
    rabbitmq.add_user(&user, &password, "management").await;
    vhost.permit(&user, "").await;
    vhost.declare("orders.eu", QueueType::Classic).await;
    fixture.store("password", &unique("an-old-password")).await;
    fixture.stage.patch("secret/broker", json!({"stringData": {"user": user}})).await;
    fixture.store("ca.crt", &rabbitmq.tls().authority.certificate()).await;
    fixture.store_identity(&rabbitmq.tls().authority.client("queuewake", None)).await;
    let broker = |server_name: &str| {
        let mut tls = mutual_tls();
        tls["serverName"] = json!(server_name);
        json!({"rabbitmq": {
            "url": format!("amqps://{}", rabbitmq.tls().amqps_address()),
            "managementUrl": format!("https://{}", rabbitmq.tls().https_address()),
            "vhost": vhost.name(), "usernameFrom": from("user"), "passwordFrom": from("password"), "tls": tls,
        }})
    };
    fixture.read(broker("other.test"), json!({"rabbitmq": {"pattern": "^orders[.].*$"}})).await;
    fixture.await_hold("TlsFailed", "tls.serverName").await;
    fixture.stage.broker("main", broker(RabbitMqTls::NAME)).await;
    fixture.await_hold("LoginRefused", "").await;
    fixture.store("password", &password).await;

    fixture.stage.sleeper("orders", Worker::idle("orders"), true).await;
    vhost.declare("orders.us", QueueType::Classic).await;
    vhost.publish("orders.us", "job", 3).await;
    fixture.stage.await_replicas("orders", 1).await;
    fixture.stage.await_depth("orders", 3).await;
    fixture.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn a_sleeper_is_woken_from_the_new_primary_after_a_sentinel_failover() {
    let (mut fixture, mut redis) = (Fixture::new("sentinel").await, RedisSentinels::start().await);
    fixture.store("password", &unique("an-old-password")).await;
    fixture.store("ca.crt", &redis.authority.certificate()).await;
    let addresses: String = redis.sentinels.iter().map(|sentinel| format!("{}, ", sentinel.tls_address())).collect();
    let sentinel = json!({
        "master": RedisSentinels::MASTER, "addresses": [addresses],
        "passwordFrom": from("password"), "tls": {"caFrom": from("ca.crt")},
    });
    fixture.read(json!({"redis": {"sentinel": sentinel}}), json!({"redisList": {"keys": ["orders"]}})).await;
    fixture.await_hold("LoginRefused", "").await;
    fixture.store("password", RedisSentinels::PASSWORD).await;
    fixture.stage.sleeper("orders", Worker::idle("orders"), true).await;

    redis.servers[0].stop().await;
    with_long_timeout(eventually("the failover starts", async || {
        Ok(redis.sentinels[0].query::<()>(&["SENTINEL", "FAILOVER", RedisSentinels::MASTER]).await?)
    }))
    .await;
    let role = async || redis.servers[1].query::<String>(&["INFO", "replication"]).await.contains("role:master");
    with_long_timeout(eventually_eq("the replica is promoted", true, role)).await;
    redis.servers[1].run(&["LPUSH", "orders", "job"]).await;
    with_long_timeout(fixture.stage.await_replicas("orders", 1)).await;
    fixture.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn a_cluster_wakes_a_sleeper_from_keys_on_different_nodes() {
    let (fixture, redis) = (Fixture::new("redis-cluster").await, RedisCluster::start().await);
    let (keys, broker) = (["a", "b", "c"], json!({"cluster": {"addresses": [redis.nodes[0].address()]}}));
    fixture.read(json!({"redis": broker}), json!({"redisList": {"keys": keys}})).await;
    fixture.stage.sleeper("orders", Worker::idle("orders"), true).await;
    for node in &redis.nodes {
        for key in keys {
            // Only the key's own node takes it.
            let _ = redis::cmd("LPUSH").arg(key).arg("job").exec_async(&mut node.connect().await).await;
        }
    }
    fixture.stage.await_replicas("orders", 1).await;
    fixture.stage.await_depth("orders", 3).await;
}

#[tokio::test]
async fn only_brokers_with_equal_credentials_share_a_connection() {
    let (mut fixture, redis) = (Fixture::new("sharing").await, Redis::start().await);
    redis.run(&["ACL", "SETUSER", "reader", "on", ">first", ">second", "~*", "+@all"]).await;
    let proxy = Proxy::start(redis.address()).await;
    for (name, password, connections) in [("a", "first", 1), ("b", "first", 1), ("c", "second", 2), ("d", "wrong", 2)] {
        fixture.store(name, password).await;
        let url = format!("redis://reader@{}", proxy.address());
        fixture.stage.broker(name, json!({"redis": {"url": url, "passwordFrom": from(name)}})).await;
        let spec = json!({"broker": name, "source": {"redisList": {"keys": [name]}}});
        fixture.stage.apply(resource("QueueSignal", name, spec)).await;
        fixture.stage.await_state(name, if password == "wrong" { "Stale" } else { "Fresh" }).await;
        eventually_eq("the connections", connections, async || proxy.connections()).await;
    }
    fixture.stage.await_condition("d", "Ready", "LoginRefused").await;
}
