//! Brokers as they run in production, from a QueueBroker and its Secrets to the HPA.

use queuewake_lab::{
    Authority, Identity, Proxy, QueueType, RabbitMq, RabbitMqTls, Redis, RedisCluster, RedisSentinels, TlsRedis,
    Worker, eventually, eventually_eq, unique,
};
use serde_json::{Value, json};

use crate::stage::{Stage, adapter, condition, resource};

/// A namespace, every secret that was put in it, and all that queuewake has shown there.
struct Site {
    stage: Stage<'static>,
    secrets: Vec<String>,
    shown: String,
}

impl Site {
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
        self.stage.await_status("orders", &format!("{reason}: {words}"), is_it).await;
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
    let (mut site, redis) = (Site::new("redis-tls").await, TlsRedis::start_with(&["--tls-auth-clients", "yes"]).await);
    let (password, stranger) = (unique("redis-password"), Authority::new("stranger"));
    redis.plain.run(&["ACL", "SETUSER", "reader", "on", &format!(">{password}"), "~*", "+@all"]).await;
    redis.plain.run(&["LPUSH", "orders", "a", "b"]).await;
    site.store("url", &format!("rediss://reader@{}/0?ssl_cert_reqs=required", redis.address())).await;
    site.store("password", &unique("an-old-password")).await;
    site.store("ca.crt", "not a certificate at all").await;
    site.store_identity(&stranger.client("queuewake", None)).await;
    let broker = json!({"redis": {"urlFrom": from("url"), "passwordFrom": from("password"), "tls": mutual_tls()}});
    site.read(broker, json!({"redisList": {"keys": ["orders"]}})).await;
    site.await_hold("InvalidSettings", "spec.redis.tls.caFrom: holds no PEM certificate").await;

    site.store("ca.crt", &stranger.certificate()).await;
    site.await_hold("TlsFailed", "unknown CA").await;
    site.store("ca.crt", &redis.authority.certificate()).await;
    site.await_hold("TlsFailed", "tls.certFrom").await;
    site.store_identity(&redis.authority.client("queuewake", None)).await;
    site.await_hold("LoginRefused", "").await;
    site.store("password", &password).await;
    site.stage.await_depth("orders", 2).await;

    let next = Authority::new("next");
    redis.present(&next.server(&["127.0.0.1"])).await;
    redis.plain.run(&["CLIENT", "KILL", "USER", "reader"]).await;
    site.await_hold("TlsFailed", "unknown CA").await;
    site.store("ca.crt", &next.certificate()).await;
    site.stage.await_depth("orders", 2).await;
    site.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn rabbitmq_is_read_by_pattern_over_tls_and_a_new_queue_wakes_its_worker() {
    let (mut site, rabbitmq) = (Site::new("rabbit-tls").await, RabbitMq::shared().await);
    let (vhost, user, password) = (rabbitmq.new_vhost().await, unique("corp\\worker"), unique("p@:/#%-rabbit"));
    rabbitmq.add_user(&user, &password, "management").await;
    vhost.permit(&user, "").await;
    vhost.declare("orders.eu", QueueType::Classic).await;
    site.store("password", &unique("an-old-password")).await;
    site.stage.patch("secret/broker", json!({"stringData": {"user": user}})).await;
    site.store("ca.crt", &rabbitmq.tls().authority.certificate()).await;
    site.store_identity(&rabbitmq.tls().authority.client("queuewake", None)).await;
    let broker = |server_name: &str| {
        let mut tls = mutual_tls();
        tls["serverName"] = json!(server_name);
        json!({"rabbitmq": {
            "url": format!("amqps://{}", rabbitmq.tls().amqps_address()),
            "managementUrl": format!("https://{}", rabbitmq.tls().https_address()),
            "vhost": vhost.name(), "usernameFrom": from("user"), "passwordFrom": from("password"), "tls": tls,
        }})
    };
    site.read(broker("other.test"), json!({"rabbitmq": {"pattern": "^orders[.].*$"}})).await;
    site.await_hold("TlsFailed", "tls.serverName").await;
    site.stage.broker("main", broker(RabbitMqTls::NAME)).await;
    site.await_hold("LoginRefused", "").await;
    site.store("password", &password).await;

    site.stage.sleeper("orders", Worker::idle("orders"), true).await;
    vhost.declare("orders.us", QueueType::Classic).await;
    vhost.publish("orders.us", "job", 3).await;
    site.stage.await_replicas("orders", 1).await;
    site.stage.await_depth("orders", 3).await;
    site.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn a_sleeper_is_woken_from_the_new_primary_after_a_sentinel_failover() {
    let (mut site, mut redis) = (Site::new("sentinel").await, RedisSentinels::start().await);
    site.store("password", &unique("an-old-password")).await;
    site.store("ca.crt", &redis.authority.certificate()).await;
    let addresses: String = redis.sentinels.iter().map(|sentinel| format!("{}, ", sentinel.tls_address())).collect();
    let sentinel = json!({
        "master": RedisSentinels::MASTER, "addresses": [addresses],
        "passwordFrom": from("password"), "tls": {"caFrom": from("ca.crt")},
    });
    site.read(json!({"redis": {"sentinel": sentinel}}), json!({"redisList": {"keys": ["orders"]}})).await;
    site.await_hold("LoginRefused", "").await;
    site.store("password", RedisSentinels::PASSWORD).await;
    site.stage.sleeper("orders", Worker::idle("orders"), true).await;

    redis.servers[0].stop().await;
    eventually("the failover starts", async || {
        Ok(redis.sentinels[0].query::<()>(&["SENTINEL", "FAILOVER", RedisSentinels::MASTER]).await?)
    })
    .await;
    let role = async || redis.servers[1].query::<String>(&["INFO", "replication"]).await.contains("role:master");
    eventually_eq("the replica is promoted", true, role).await;
    redis.servers[1].run(&["LPUSH", "orders", "job"]).await;
    site.stage.await_replicas("orders", 1).await;
    site.assert_no_secret_was_shown().await;
}

#[tokio::test]
async fn a_cluster_wakes_a_sleeper_from_keys_on_different_nodes() {
    let (site, redis) = (Site::new("redis-cluster").await, RedisCluster::start().await);
    let (keys, broker) = (["a", "b", "c"], json!({"cluster": {"addresses": [redis.nodes[0].address()]}}));
    site.read(json!({"redis": broker}), json!({"redisList": {"keys": keys}})).await;
    site.stage.sleeper("orders", Worker::idle("orders"), true).await;
    for node in &redis.nodes {
        for key in keys {
            // Only the key's own node takes it.
            let _ = redis::cmd("LPUSH").arg(key).arg("job").exec_async(&mut node.connect().await).await;
        }
    }
    site.stage.await_replicas("orders", 1).await;
    site.stage.await_depth("orders", 3).await;
}

#[tokio::test]
async fn only_brokers_with_equal_credentials_share_a_connection() {
    let (mut site, redis) = (Site::new("sharing").await, Redis::start().await);
    redis.run(&["ACL", "SETUSER", "reader", "on", ">first", ">second", "~*", "+@all"]).await;
    let proxy = Proxy::start(redis.address()).await;
    for (name, password, connections) in [("a", "first", 1), ("b", "first", 1), ("c", "second", 2), ("d", "wrong", 2)] {
        site.store(name, password).await;
        let url = format!("redis://reader@{}", proxy.address());
        site.stage.broker(name, json!({"redis": {"url": url, "passwordFrom": from(name)}})).await;
        let spec = json!({"broker": name, "source": {"redisList": {"keys": [name]}}});
        site.stage.apply(resource("QueueSignal", name, spec)).await;
        site.stage.await_state(name, if password == "wrong" { "Stale" } else { "Fresh" }).await;
        eventually_eq("the connections", connections, async || proxy.connections()).await;
    }
    site.stage.await_condition("d", "Ready", "LoginRefused").await;
}
