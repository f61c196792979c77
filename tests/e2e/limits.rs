//! Each stated limit, at it and past it, with the real binary under a cap on memory and time.
//!
//! The caps are there to catch growth without bound. They are several times what a debug build needs.

use std::process::Stdio;
use std::time::Duration;

use axum::body::{Body, Bytes};
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use queuewake_lab::{Adapter, Cluster, Pki, Port, RabbitMq, Redis, ensure, eventually, unique, within};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::apiserver::{AS_MASTER, external};
use crate::apiserver_caller::Caller;
use crate::jobs::fixture::{Batch, job};
use crate::probe::{Outcome, finish, resource};
use crate::stage::BINARY;

const MIB: usize = 1 << 20;
const CPU_SECONDS: usize = 120;
const NO_SIGNAL: &str = "holds no QueueSignal";

/// Runs `probe`. Past the cap an allocation fails, and the process aborts.
async fn probe_within(mebibytes: usize, input: &str) -> Outcome {
    let mut command = Command::new("prlimit");
    command.args([format!("--data={}", mebibytes * MIB), format!("--cpu={CPU_SECONDS}"), "--core=0".into()]);
    command.args([BINARY, "probe", "-f", "-", "-o", "json"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    tokio::time::timeout(Duration::from_secs(600), finish(command, input.as_bytes())).await.unwrap()
}

fn signal_on(broker: Value, source: Value) -> String {
    let signal = json!({"broker": "main", "source": source});
    resource("QueueBroker", "main", &broker.to_string()) + &resource("QueueSignal", "a", &signal.to_string())
}

fn pod(spec: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: Pod, spec: {spec}}}\n")
}

fn nested(key: &str, depth: usize, inner: &str) -> String {
    format!("{}{inner}{}", format!("{{{key}: ").repeat(depth), "}".repeat(depth))
}

#[tokio::test]
async fn a_manifest_passes_at_each_limit_and_is_refused_past_it() {
    let padded = |bytes| "\n".repeat(bytes);
    let deep = |levels: usize| pod(&nested("a", levels - 1, "1"));
    let values = |count: usize| pod(&format!("[{}]", "1,".repeat(count - 7)));
    let copies = |count: usize| pod(&format!("[&a 1, {}]", "*a,".repeat(count)));
    let copied_text = |mebibytes: usize| pod(&format!("[&a {}, {}]", "x".repeat(MIB), "*a,".repeat(mebibytes)));
    let repeats = |count| pod("{a: 1, a: 1}").repeat(count);
    let objects = |count| format!("{{apiVersion: v1, kind: PodList, items: [{}]}}", "{},".repeat(count));
    let cases: [(&(dyn Fn(usize) -> String + Sync), _, _); _] = [
        (&padded, 16 * MIB, "limit of 16 MiB"),
        (&deep, 64, "limit of 64 levels"),
        (&values, 2_000_000, "limit of 2000000 values"),
        (&copies, 250_000, "limit of 250000 values or 16 MiB"),
        (&copied_text, 16, "limit of 250000 values or 16 MiB"),
        (&repeats, 1000, "limit of 1000 keys"),
        (&objects, 100_000, "limit of 100000 objects"),
    ];
    for (manifest, limit, refusal) in cases {
        probe_within(512, &manifest(limit)).await.assert_refused(NO_SIGNAL);
        probe_within(512, &manifest(limit + 1)).await.assert_refused(refusal);
    }
    // Small mappings cost the most for each value.
    let mappings = format!("{},", nested("a", 49, "1")).repeat(20_000);
    probe_within(1024, &pod(&format!("[{mappings}]"))).await.assert_refused(NO_SIGNAL);
}

#[tokio::test]
async fn a_long_name_is_not_copied_for_each_key_or_object_under_it() {
    let (long, items) = ("x".repeat(MIB), "{},".repeat(2000));
    let deep_repeats = pod(&nested(&"k".repeat(253), 60, &format!("{{{}}}", "a: 1,".repeat(1000))));
    let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: a, namespace: {long}}}}}\n");
    for (manifest, refusal) in [
        (deep_repeats.repeat(100), "limit of 1000 keys"),
        (format!("{{apiVersion: {long}, kind: PodList, items: [{items}]}}"), "kind: required"),
        (format!("{{apiVersion: v1, kind: {long}List, items: [{items}]}}"), "kind: required"),
        (secret + &pod("{}").repeat(2000), NO_SIGNAL),
    ] {
        probe_within(512, &manifest).await.assert_refused(refusal);
    }
}

#[tokio::test]
async fn a_signal_reads_256_queues_with_the_longest_names_and_no_more() {
    let (redis, prefix) = (Redis::shared().await, unique("limit"));
    let keys =
        |count: usize, length: usize| (0..count).map(|n| format!("{:x<length$}", format!("{prefix}:{n}:"))).collect();
    let read = async |keys: Vec<String>| {
        probe_within(128, &signal_on(json!({"redis": {"url": redis.url()}}), json!({"redisList": {"keys": keys}})))
            .await
    };
    let most: Vec<String> = keys(256, 1024);
    for key in &most {
        redis.run(&["LPUSH", key, "job"]).await;
    }
    assert_eq!(read(most).await.signals(0)[0]["depth"], 256);
    read(keys(257, 64)).await.assert_refused("at most 256 items");
    read(keys(1, 1025)).await.assert_refused("at most 1024 characters");
}

/// Pushes `count` copies of an item to a list.
async fn fill(redis: &Redis, key: &str, item: &str, count: usize) {
    let script = "for _ = 1, tonumber(ARGV[2]) do redis.call('LPUSH', KEYS[1], ARGV[1]) end";
    redis.run(&["EVAL", script, "1", key, item, &count.to_string()]).await;
}

/// A read has a second for its items, so on a busy machine one may stop short of any bound.
async fn read_in_full(input: &str, cap: usize) -> Value {
    queuewake_lab::with_long_timeout(eventually("a read has time for its items", async || {
        let signal = probe_within(cap, input).await.signals(0)[0].take();
        ensure!(!signal["warnings"].to_string().contains("ItemsUnread"), "{signal}");
        Ok(signal)
    }))
    .await
}

#[tokio::test]
async fn a_long_scan_ends_or_says_that_it_is_a_lower_bound() {
    let redis = Redis::start().await;
    let parked = |bytes| json!({"headers": {"eta": "2200-01-01T00:00:00Z"}, "body": "x".repeat(bytes)}).to_string();
    let broker = json!({"redis": {"url": redis.url()}});
    let input = signal_on(broker, json!({"celery": {"queues": ["tasks"], "acksLate": true}}));
    for (bytes, count, depth, is_whole) in
        [(1, 100, 0, true), (64 << 10, 3200, 0, true), (1, 1_000_001, 0, false), (200 * MIB, 1, 1, true)]
    {
        redis.run(&["DEL", "tasks"]).await;
        let task = parked(bytes.min(MIB));
        fill(&redis, "tasks", &task, count).await;
        if bytes > MIB {
            let grow = "redis.call('LSET', 'tasks', 0, string.rep(string.rep('x', 1024), ARGV[1] / 1024))";
            redis.run(&["EVAL", grow, "0", &bytes.to_string()]).await;
        }
        let signal = match is_whole {
            true => read_in_full(&input, 128).await,
            false => probe_within(128, &input).await.signals(0)[0].take(),
        };
        assert_eq!(signal["depth"], depth, "{count} tasks of {bytes} bytes: {signal}");
        assert_eq!(signal["lowerBound"], !is_whole, "{signal}");
    }
}

#[tokio::test]
async fn running_sidekiq_jobs_past_their_bounds_give_a_lower_bound() {
    let redis = Redis::start().await;
    let input = signal_on(json!({"redis": {"url": redis.url()}}), json!({"sidekiq": {"queues": ["mail"]}}));
    let add = r#"local job = '{"queue":"other","payload":"' .. string.rep(string.rep('x', 1024), ARGV[2]) .. '"}'
        for id = 1, ARGV[1] do
            redis.call('SADD', 'processes', id)
            if ARGV[2] ~= '0' or id == 1 then redis.call('HSET', id .. ':work', 't', job) end
        end"#;
    for (processes, kibibytes, lower_bound) in
        [(2000, 0, false), (2001, 0, true), (200_000, 0, true), (200, 1025, true), (1, 204_800, true)]
    {
        redis.run(&["FLUSHALL"]).await;
        redis.run(&["SADD", "queues", "mail"]).await;
        redis.run(&["EVAL", add, "0", &processes.to_string(), &kibibytes.to_string()]).await;
        // On a busy machine a read may run out of time, which fails it or makes it a lower bound.
        let signal = queuewake_lab::with_long_timeout(eventually("a read has time for the records", async || {
            let outcome = probe_within(128, &input).await;
            ensure!(outcome.code != Some(1), "{outcome:?}");
            let signal = outcome.signals(0)[0].take();
            ensure!(lower_bound || !signal["warnings"].to_string().contains("ProcessesUnread"), "{signal}");
            Ok(signal)
        }));
        assert_eq!(signal.await["lowerBound"], lower_bound, "{processes} processes with {kibibytes} KiB each");
    }
}

#[tokio::test]
async fn a_stream_past_the_bounds_of_its_scan_is_still_counted() {
    let redis = Redis::start().await;
    let add = "for id = 1, ARGV[1] do redis.call('XADD', 'events', id .. '-0', 'body', string.rep('x', ARGV[2])) end";
    let source = json!({"redisStream": {"key": "events", "group": "workers"}});
    let input = signal_on(json!({"redis": {"url": redis.url()}}), source);
    for (count, bytes) in [(1001, 1), (1002, 1), (200_000, 1), (3200, 64 << 10)] {
        redis.run(&["DEL", "events"]).await;
        redis.run(&["XGROUP", "CREATE", "events", "workers", "0", "MKSTREAM"]).await;
        redis.run(&["EVAL", add, "0", &count.to_string(), &bytes.to_string()]).await;
        // This makes the group's lag null, so that the entries must be read.
        redis.run(&["XDEL", "events", "500-0"]).await;
        assert_eq!(read_in_full(&input, 96).await["depth"], count - 1, "{count} entries of {bytes} bytes");
    }
}

#[tokio::test]
async fn a_pattern_is_bounded_as_written_and_as_compiled() {
    let broker = json!({"rabbitmq": {"managementUrl": RabbitMq::shared().await.management_url()}});
    let read = async |pattern: String| {
        probe_within(128, &signal_on(broker.clone(), json!({"rabbitmq": {"pattern": pattern}}))).await
    };
    let error = |outcome: Outcome| outcome.signals(1)[0]["error"].to_string();
    queuewake_lab::with_long_timeout(eventually("the longest pattern is tried, and finds no queue", async || {
        let error = error(read("x".repeat(1024)).await);
        ensure!(error.contains("whenMissing"), "{error}");
        Ok(())
    }))
    .await;
    read("x".repeat(1025)).await.assert_refused("at most 1024 characters");
    assert!(error(read(r"((\w{1000}){1000}){1000}".into()).await).contains("too large once compiled"));
}

#[tokio::test]
async fn the_age_of_a_large_item_takes_little_memory_whatever_its_shape() {
    let (redis, key) = (Redis::shared().await, unique("large"));
    let rows = vec![nested(r#""""#, 4, "0").replace(' ', ""); MIB / 23].join(",");
    fill(redis, &key, &format!(r#"{{"at": 1700000000, "rows": [{rows}]}}"#), 1).await;
    let source = json!({"redisList": {"keys": [key], "timestampField": "/at"}});
    let signal = read_in_full(&signal_on(json!({"redis": {"url": redis.url()}}), source), 96).await;
    assert_eq!(signal["ageKind"], "Exact", "{signal}");
}

/// Reads `queues` from a stand-in for the management API, since no broker can be made to give such replies.
async fn read_management(queues: &[String], reply: impl Fn() -> Body + Clone + Send + Sync + 'static) -> Outcome {
    let port = Port::reserve();
    let listener = tokio::net::TcpListener::bind(port.address()).await.unwrap();
    let server = tokio::spawn(axum::serve(listener, axum::Router::new().fallback(async move || reply())).into_future());
    let broker = json!({"rabbitmq": {"managementUrl": format!("http://{}", port.address())}});
    let outcome = probe_within(448, &signal_on(broker, json!({"rabbitmq": {"queues": queues}}))).await;
    server.abort();
    outcome
}

/// Whether a reply so large is decoded before the deadline depends on the machine. A wrong depth never does.
#[tokio::test]
async fn a_management_reply_takes_bounded_memory_whatever_its_shape() {
    let queues = |count| (0..count).map(|n| format!("q{n}")).collect::<Vec<_>>();
    let endless = || {
        let chunk = Bytes::from(vec![b' '; MIB]);
        Body::from_stream(stream::repeat(chunk).map(Ok::<_, std::io::Error>))
    };
    assert_eq!(read_management(&queues(40), endless).await.signals(1)[0]["depth"], Value::Null);

    let filler = |piece: &str| piece.repeat(16 * MIB / piece.len());
    for (count, reply) in [
        (41, format!("[{}{{}}]", filler("{},"))),
        (41, format!(r#"[{}{{"name":""}}]"#, filler(r#"{"name":""},"#))),
        (1, format!(r#"{{"name":"q0","members":[{}0]}}"#, filler(r#"{"":0},"#))),
    ] {
        let reply = Bytes::from(reply);
        let outcome = read_management(&queues(count), move || reply.clone().into()).await;
        assert_eq!(outcome.signals(1)[0]["depth"], Value::Null);
    }
}

#[tokio::test]
async fn three_brokers_with_replies_near_the_limit_fit_in_the_charts_memory() {
    let cluster = Cluster::start().await;
    let adapter = Adapter::start(&cluster, BINARY).await;
    let namespace = cluster.namespace("large").await;
    let reply = Bytes::from(format!("[{}]", " ".repeat(60 * MIB)));
    let (mut ports, mut servers) = (Vec::new(), tokio::task::JoinSet::new());
    let answered = std::sync::Arc::new(tokio::sync::Semaphore::new(0));
    for name in ["a", "b", "c"] {
        let (port, reply, answered) = (Port::reserve(), reply.clone(), answered.clone());
        let listener = tokio::net::TcpListener::bind(port.address()).await.unwrap();
        let answer = async move || {
            answered.add_permits(1);
            reply
        };
        servers.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let broker = json!({"rabbitmq": {"managementUrl": format!("http://{}", port.address())}});
        let signal = json!({"broker": name, "source": {"rabbitmq": {"queues": ["q"]}}});
        namespace.apply(resource("QueueBroker", name, &broker.to_string())).await;
        namespace.apply(resource("QueueSignal", name, &signal.to_string())).await;
        ports.push(port);
    }
    tokio::time::timeout(queuewake_lab::LONG_TIMEOUT, answered.acquire_many(40)).await.unwrap().unwrap().forget();
    let peak = adapter.process().memory().unwrap().peak >> 10;
    assert!(peak < 256, "{peak} MiB");
}

async fn capped_adapter(cluster: &Cluster) -> Adapter {
    let adapter = Adapter::start_capped(cluster, BINARY, 256 * MIB).await;
    let data = adapter.process().memory().unwrap().data;
    assert!(data * 1024 < 256 * MIB as u64, "it reserved {data} KiB in spite of its cap");
    adapter
}

#[tokio::test]
async fn a_job_waker_decides_on_5000_jobs_and_on_no_more() {
    let cluster = Cluster::start().await;
    let (_adapter, batch) = (capped_adapter(&cluster).await, Batch::on(&cluster).await);
    let jobs = batch.api::<Job>();
    let create = async |index: usize| {
        let mut job = job(&format!("job-{index}"));
        // The Job controller then has nothing to write.
        job["spec"]["managedBy"] = json!("example.com/queue");
        jobs.create(&Default::default(), &serde_json::from_value(job).unwrap()).await.unwrap();
    };
    stream::iter(0..5000).for_each_concurrent(4, create).await;
    batch.waker(json!({})).await;
    queuewake_lab::with_long_timeout(batch.await_waker("it has seen them all", |status| status["foreign"] == 5000))
        .await;
    create(5000).await;
    assert!(
        queuewake_lab::with_long_timeout(batch.await_reason("Ready", "TooManyJobs"))
            .await
            .contains("more than 5000 jobs")
    );
}

#[tokio::test]
async fn requests_at_and_past_each_limit_leave_the_adapter_serving() {
    let cluster = Cluster::start().await;
    let adapter = capped_adapter(&cluster).await;
    let namespace = cluster.namespace("limits").await;
    let aggregator = cluster.pki().request_header.client(Pki::FRONT_PROXY, None);
    let caller = Caller::connect(&cluster, &adapter, Some(&aggregator)).await;

    let selector =
        |bytes: usize| external(&namespace, &format!("queue_depth?labelSelector=a{}", "%20".repeat(bytes - 1)));
    let url = |bytes: usize| format!("{:x<bytes$}", "/apis?");
    for (path, code) in [(selector(4096), 404), (selector(4097), 400), (url(16_384), 200), (url(16_385), 414)] {
        let codes = stream::iter(0..200).map(|_| caller.code(&path, AS_MASTER)).buffer_unordered(100);
        assert_eq!(codes.collect::<Vec<_>>().await, [code; 200], "{} bytes", path.len());
    }
    let group = "g".repeat(1024);
    let groups = |count| [AS_MASTER, &vec![("x-remote-group", group.as_str()); count]].concat();
    assert_eq!(caller.code("/apis", &groups(120)).await, 200);
    assert_eq!(caller.code("/apis", &groups(128)).await, 431);

    // A silent connection is closed after 10 s, so on a busy machine the first may be gone before the last is open.
    queuewake_lab::with_long_timeout(eventually("the 513th connection ends the oldest", async || {
        let _open = try_join_all((0..512).map(|_| tokio::net::TcpStream::connect(adapter.secure_address()))).await?;
        let gave_way = async || {
            ensure!(adapter.logs().contains("512 are open"), "{}", adapter.logs());
            Ok(())
        };
        within(Duration::from_secs(10), "the log says so", gave_way).await
    }))
    .await;
    assert_eq!(caller.code("/apis", AS_MASTER).await, 200);
}
