//! The real API server and `probe` agree on which resources are valid.

use queuewake_lab::{Port, Redis, unique};

use crate::probe::{probe, resource, run};
use crate::stage::Stage;

const CRDS: &str = include_str!("../../deploy/crds/queuewake.yaml");

fn broker(spec: &str) -> String {
    resource("QueueBroker", "main", &format!("{{{spec}}}"))
}

fn signal(source: &str) -> String {
    resource("QueueSignal", "orders", &format!("{{broker: main, source: {{{source}}}}}"))
}

fn signal_with(fields: &str) -> String {
    signal("redisList: {keys: [a]}").replace("broker: main", &format!("broker: main, {fields}"))
}

fn names(count: usize) -> String {
    (0..count).map(|n| format!("q{n}")).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn the_committed_crds_are_what_the_binary_prints() {
    let printed = run(&["crds"], "").await.stdout;
    assert!(printed == CRDS, "run `make generate`");
}

#[tokio::test]
async fn the_api_server_and_probe_refuse_the_same_field() {
    let (stage, closed) = (Stage::new("resources").await, Port::reserve());
    let host = format!("user:hunter2@{}", closed.address());
    let (redis, amqp) = (format!("url: 'redis://{host}'"), format!("url: 'amqp://{host}'"));
    let http = format!("managementUrl: 'http://{host}'");
    let from = "{secretKeyRef: {name: a, key: b}}";
    let url_from = |reference: &str| broker(&format!("redis: {{urlFrom: {{secretKeyRef: {{{reference}}}}}}}"));
    let redis_with = |fields: &str| broker(&format!("redis: {{{redis}, {fields}}}"));
    let poll = |period: &str| broker(&format!("redis: {{{redis}}}, pollInterval: {period}"));
    let list = |fields: &str| signal(&format!("redisList: {{{fields}}}"));
    let metadata = |fields: &str| signal_with("wake: HPA").replace("name: orders", fields);

    let warm = |from: &str, zone: &str| {
        signal_with(&format!("keepWarm: [{{from: '{from}', to: '18:00', timeZone: '{zone}'}}]"))
    };
    // The manifest, the field that both must name, and words that both must say.
    let cases = [
        (warm("08:00", "Europe/Berlinn"), "spec.keepWarm[0].timeZone", "Europe/Berlinn"),
        (warm("08:00", "Local"), "spec.keepWarm[0].timeZone", "write an IANA time zone"),
        (warm("08:00", "+01:00"), "spec.keepWarm[0].timeZone", "write an IANA time zone"),
        (warm("24:00", "UTC"), "spec.keepWarm[0].from", "write a time from 00:00 to 23:59"),
        (signal_with("sleep: Direct, wake: HPA"), "spec.wake", "remove wake: HPA"),
        (signal_with("hpa: My_HPA"), "spec.hpa", "the name of an HPA"),
        (broker(""), "spec", "exactly one of redis, rabbitmq"),
        (broker(&format!("redis: {{{redis}}}, rabbitmq: {{{amqp}}}")), "spec", "exactly one of redis, rabbitmq"),
        (signal("rabbitmq: {queues: [a], pattern: b}"), "spec.source.rabbitmq", "exactly one of pattern, queues"),
        (broker("redis: {}"), "spec.redis", "one of url, urlFrom, sentinel and cluster"),
        (redis_with(&format!("urlFrom: {from}")), "spec.redis", "url or urlFrom, not both"),
        (
            redis_with("sentinel: {master: m, addresses: [a]}, cluster: {addresses: [a]}"),
            "spec.redis",
            "sentinel or cluster",
        ),
        (redis_with(&format!("tls: {{certFrom: {from}}}")), "spec.redis.tls", "both certFrom and keyFrom"),
        (broker(&format!("redis: {{{amqp}}}")), "spec.redis.url", "start the URL with redis://"),
        (broker(&format!("redis: {{url: '{host}'}}")), "spec.redis.url", "start the URL with redis://"),
        (broker(&format!("redis: {{url: 'redis://{host}/{}'}}", "0".repeat(8192))), "spec.redis.url", "8192"),
        (redis_with("password: hunter2"), "spec.redis.password", "field"),
        (redis_with("database: -1"), "spec.redis.database", "0"),
        (redis_with("database: 4294967296"), "spec.redis.database", "2147483647"),
        (redis_with("database: '1'"), "spec.redis.database", ""),
        (broker("rabbitmq: {vhost: a}"), "spec.rabbitmq", "at least one of url"),
        (broker(&format!("rabbitmq: {{{amqp}, urlFrom: {from}}}")), "spec.rabbitmq", "url or urlFrom, not both"),
        (broker(&format!("rabbitmq: {{{http}, managementUrlFrom: {from}}}")), "spec.rabbitmq", "not both"),
        (broker(&format!("rabbitmq: {{{redis}}}")), "spec.rabbitmq.url", "start the URL with amqp://"),
        (broker(&format!("rabbitmq: {{managementUrl: '{host}'}}")), "spec.rabbitmq.managementUrl", "with http://"),
        (broker(&format!("rabbitmq: {{{amqp}, vhost: ''}}")), "spec.rabbitmq.vhost", ""),
        (
            broker(&format!("rabbitmq: {{{amqp}, wakePollInterval: 9ms}}")),
            "spec.rabbitmq.wakePollInterval",
            "10ms to 1m",
        ),
        (broker(&format!("rabbitmq: {{{amqp}, wakeBudgetPercent: 101}}")), "spec.rabbitmq.wakeBudgetPercent", "100"),
        (url_from("name: Hunter2_hunter2, key: b"), "spec.redis.urlFrom.secretKeyRef.name", "the name of a Secret"),
        (url_from("name: a, key: 'hunter2!'"), "spec.redis.urlFrom.secretKeyRef.key", "a key of the Secret"),
        (url_from("name: a"), "spec.redis.urlFrom.secretKeyRef.key", "equired"),
        (poll("99ms"), "spec.pollInterval", "from 100ms to 24h"),
        (poll("24h1ns"), "spec.pollInterval", "from 100ms to 24h"),
        (poll("99999999999999999999h"), "spec.pollInterval", "from 100ms to 24h"),
        (poll("5"), "spec.pollInterval", ""),
        (signal(""), "spec.source", "exactly one of"),
        (signal("redisList: {keys: [a]}, rabbitmq: {queues: [a]}"), "spec.source", "exactly one of"),
        (signal("redislist: {keys: [a]}"), "spec.source.redislist", "field"),
        (signal("redisStream: {key: a}"), "spec.source.redisStream.group", "equired"),
        (signal("redisSortedSet: {key: a, score: Seconds}"), "spec.source.redisSortedSet.score", "UnixSeconds"),
        (signal(&format!("rabbitmq: {{queues: [{}]}}", names(257))), "spec.source.rabbitmq.queues", "256"),
        (list(&format!("keys: [{}]", names(257))), "spec.source.redisList.keys", "256"),
        (list("keys: []"), "spec.source.redisList.keys", ""),
        (list("keys: a"), "spec.source.redisList.keys", ""),
        (list("keys: [a, '']"), "spec.source.redisList.keys[1]", ""),
        (list("keys: [no]"), "spec.source.redisList.keys[0]", ""),
        (list("keys: [a], timestampField: at"), "spec.source.redisList.timestampField", "match"),
        (signal_with("maxSampleAge: 999ms"), "spec.maxSampleAge", "from 1s"),
        (signal_with("recovery: 1d"), "spec.recovery", "such as 90s"),
        (signal_with("linger: -1s"), "spec.linger", "such as 90s"),
        (signal_with("lookAhead: '30'"), "spec.lookAhead", "such as 90s"),
        (signal_with("whenStale: hold"), "spec.whenStale", "KeepOne"),
        (signal_with("pin: Sleep"), "spec.pin", "Asleep"),
        (
            signal_with("wake: HPA").replace("main", &format!("'redis://{host}'")),
            "spec.broker",
            "name of a QueueBroker",
        ),
        (signal_with("wake: HPA").replace("broker: main,", ""), "spec.broker", "equired"),
        (metadata(&format!("name: {}", "a".repeat(64))), "metadata.name", "63 characters"),
        (metadata("name: Orders"), "metadata.name", "lower"),
        (metadata("name: a\n  lables: {}"), "metadata.lables", "field"),
        (metadata("name: a\n  labels: {queue: 'a:b'}"), "metadata.labels", ""),
    ];
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("case.yaml").display().to_string();
    for (manifest, field, words) in cases {
        std::fs::write(&file, &manifest).unwrap();
        let create = ["create", "--dry-run=server", "-f", &file];
        let (server, local) = tokio::join!(stage.kubectl(&create), probe(&manifest));
        assert!(!server.success && !server.stderr.contains("hunter2"), "{manifest}{server:?}");
        local.assert_refused("<stdin>:2: Queue");
        for refusal in [&server.stderr, &local.stderr] {
            // For a label, probe goes on to name its key.
            let mut after_field = refusal.split(field).skip(1);
            let named = after_field.any(|rest| rest.starts_with([':', '"', ' ']) || rest.starts_with(".queue"));
            assert!(named && refusal.contains(words), "{manifest}expected {field} and {words:?} in: {refusal}");
        }
    }
}

#[tokio::test]
async fn values_at_the_limits_pass_both_and_survive_kubectl_get() {
    let (stage, redis, key) = (Stage::new("resources").await, Redis::shared().await, unique("list"));
    redis.run(&["LPUSH", &key, "a", "b"]).await;
    let name = "a".repeat(63);
    let periods = "maxSampleAge: 1s, recovery: 0s, linger: 8760h, lookAhead: 1.5h30m";
    let source = format!("{{redisList: {{keys: [{key}, {}]}}}}", names(255).replace('q', &format!("{key}:")));
    let manifest = broker("pollInterval: 100ms, redis: {urlFrom: {secretKeyRef: {name: a.b, key: A_b.c}}}")
        + &resource("QueueSignal", &name, &format!("{{broker: main, source: {source}, {periods}}}"))
        + &format!(
            "---\n{{apiVersion: v1, kind: Secret, metadata: {{name: a.b}}, stringData: {{A_b.c: '{}'}}}}",
            redis.url()
        );
    assert_eq!(probe(&manifest).await.signals(0)[0]["depth"], 2);

    stage.apply(&manifest).await;
    let status = r#"{"status": {"state": "Fresh", "depth": 99}}"#;
    stage.kubectl(&["patch", "qs", &name, "--subresource=status", "--type=merge", "-p", status]).await.ok();
    for format in ["yaml", "json"] {
        let saved = stage.kubectl(&["get", "queuewake,secrets", "--show-managed-fields", "-o", format]).await.ok();
        let signals = probe(saved).await.signals(0);
        assert_eq!((&signals[0]["namespace"], &signals[0]["depth"]), (&stage.name().into(), &2.into()));
    }
}
