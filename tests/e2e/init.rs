//! `queuewake init`: what it prints is applied to the lab, and what it discovers is on real brokers.

use std::fs;

use futures::future::join_all;
use queuewake_lab::{QueueType, RabbitMq, Redis, Worker, scratch};
use serde_json::{Value, json};

use crate::probe::{self, Outcome};
use crate::stage::{BINARY, Stage};

/// The words are split at spaces. It fails the test if a password, which holds `hunter2`, is printed.
async fn init(flags: &str) -> Outcome {
    probe::run(&["init"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>(), "").await
}

async fn printed(flags: &str) -> Outcome {
    let outcome = init(flags).await;
    assert_eq!(outcome.code, Some(0), "{flags}: {outcome:?}");
    outcome
}

async fn as_json(flags: &str) -> Value {
    serde_json::from_str(&printed(&format!("{flags} -o json")).await.stdout).unwrap()
}

/// The quick start's block of commands that holds these words.
pub fn from_the_page(words: &str) -> String {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/guides/quick-start.md")).unwrap();
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.find(|block| block.contains(words)).unwrap().to_owned()
}

/// Takes out the five minutes and the half minute for which a worker is kept after its work.
async fn hurry(stage: &Stage<'_>, name: &str) {
    stage.patch(&format!("queuesignal/{name}"), json!({"spec": {"linger": "0s"}})).await;
    let window = json!({"spec": {"behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}}}});
    stage.patch(&format!("hpa/{name}"), window).await;
}

#[tokio::test]
async fn the_quick_start_takes_a_worker_to_zero_and_back() {
    let (stage, redis, folder) = (Stage::new("init").await, Redis::start().await, scratch("init"));
    redis.run(&["ACL", "SETUSER", "shop", "on", ">hunter2/#", "~*", "+@all"]).await;
    stage.apply(Worker::redis_list("orders", &redis.url(), "orders").replicas(1)).await;
    let script = [
        format!("cd '{}'; queuewake() {{ '{BINARY}' \"$@\" 2>>notes; }}", folder.path().display()),
        format!("export QUEUEWAKE_BROKER_URL='redis://shop:hunter2%2F%23@{}/0'", redis.address()),
        from_the_page("--discover"),
        from_the_page("> orders.yaml"),
        from_the_page("kubectl apply"),
    ];
    stage.shell(&script.join("\n")).await;
    let [yaml, notes] = ["orders.yaml", "notes"].map(|file| fs::read_to_string(folder.path().join(file)).unwrap());
    assert!(!yaml.contains("hunter2") && !notes.contains("hunter2"));
    let create_secret = notes.lines().find(|line| line.contains("kubectl create secret")).unwrap();
    assert!(from_the_page("kubectl apply").contains(create_secret.trim()), "{notes}");

    assert!(yaml.contains("linger: 30s") && notes.contains("terminationGracePeriodSeconds: 30"), "{yaml}{notes}");

    hurry(&stage, "orders").await;
    stage.await_condition("orders", "KeptAwake", "NeverSeen").await;
    stage.assert_stays("orders", 1).await;
    redis.run(&["LPUSH", "orders", "first"]).await;
    stage.await_asleep("orders").await;
    redis.run(&["LPUSH", "orders", "work=1s"]).await;
    assert_eq!(stage.await_wake("orders", 0).await["outcome"], "Completed");
    queuewake_lab::eventually_eq("the worker took it", 0, async || redis.query::<u64>(&["LLEN", "orders"]).await).await;
    stage.await_replicas("orders", 0).await;
}

#[tokio::test]
async fn rabbitmq_beside_keda_keeps_a_baseline_and_then_sleeps() {
    let (stage, rabbitmq) = (Stage::new("init-keda").await, RabbitMq::shared().await);
    let vhost = rabbitmq.new_vhost().await;
    vhost.declare("reports", QueueType::Classic).await;
    vhost.publish("reports", "job", 5).await;
    let (url, management) = (vhost.amqp_url(), rabbitmq.management_url());
    let broker = format!("--broker {url} --management-url {management}");
    assert_eq!(discovered(&broker).await, ["rabbitmq reports 5"]);
    assert_eq!(discovered(&format!("--broker {management} --vhost {}", vhost.name())).await, ["rabbitmq reports 5"]);

    let flags = "--queue reports --workload reports --concurrency 2 --beside-keda --baseline-first";
    let outcome = printed(&format!("{broker} {flags} -n {} -o json", stage.name())).await;
    let list: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let hpa = &list["items"][2]["spec"];
    assert_eq!((&hpa["minReplicas"], &hpa["metrics"][0]["type"]), (&json!(1), &json!("Object")));
    stage.apply(Worker::idle("reports")).await;
    let create_secret = outcome.stderr.lines().find(|line| line.contains("kubectl create secret")).unwrap();
    let variables = format!("QUEUEWAKE_BROKER_URL='{url}' QUEUEWAKE_MANAGEMENT_URL='{management}'");
    stage.shell(&format!("{variables}\n{create_secret}\nkubectl apply -f - <<'END'\n{}END", outcome.stdout)).await;

    // Five jobs at two a pod.
    stage.await_replicas("reports", 3).await;
    hurry(&stage, "reports").await;
    vhost.purge("reports").await;
    stage.await_replicas("reports", 1).await;
    stage.patch("hpa/reports", json!({"spec": {"minReplicas": 0}})).await;
    stage.await_replicas("reports", 0).await;
}

/// Each row's source, queue, prefix, group and depth.
async fn discovered(broker: &str) -> Vec<String> {
    let found = as_json(&format!("{broker} --discover")).await;
    assert_eq!(found["complete"], true);
    let rows = found["queues"].as_array().unwrap().iter().map(|row| {
        let words = ["source", "queue", "prefix", "group"].into_iter().filter_map(|field| row[field].as_str());
        format!("{} {}", words.collect::<Vec<_>>().join(" "), row["depth"])
    });
    rows.collect()
}

#[tokio::test]
async fn discovers_each_framework_once_and_stops_at_its_bound() {
    let redis = Redis::start().await;
    let keys = "ZADD arq:queue 1 a;SET bull:old:id 1;LPUSH bull:old:wait 1;HSET app:new:meta v 1;LPUSH app:new:wait 1 2;\
        XADD app:new:events * a b;SADD _kombu.binding.celery celery\x06\x16\x06\x16tasks;LPUSH tasks {};\
        LPUSH tasks\x06\x163 {};SADD _kombu.binding.celery.pidbox \x06\x16\x06\x16w.pidbox;LPUSH dramatiq:mail 1;\
        HSET dramatiq:mail.msgs 1 {};LPUSH shop-queues:high {};LPUSH shop-queues:high:notify 1;\
        SADD rq:queues rq:queue:low;LPUSH rq:queue:low 1;SADD queues default idle;LPUSH queue:default {};\
        LPUSH plain a b c;ZADD timers 9999999999 a;XADD events * a b;XGROUP CREATE events workers 0;XADD log * a b;\
        SET user:7:id 7";
    for command in keys.split(';') {
        redis.run(&command.split(' ').collect::<Vec<_>>()).await;
    }
    let broker = format!("--broker {}", redis.url());
    let expected = "arq arq:queue 1,bull old 1,bullmq new app 2,celery tasks 2,dramatiq mail 1,laravel high shop- 1,\
        rq low 1,sidekiq default 1,sidekiq idle 0,redisList plain 3,redisSortedSet timers 1,\
        redisStream events workers 1,redisStream log null";
    assert_eq!(discovered(&broker).await.join(","), expected);
    let table = printed(&format!("{broker} --discover")).await.stdout;
    assert!(table.contains("--prefix=shop-") && table.contains("no consumer group"), "{table}");

    redis.run(&["EVAL", "for i = 1, 250000 do redis.call('SET', 'cache:' .. i, 1) end", "0"]).await;
    assert_eq!(as_json(&format!("{broker} --discover")).await["complete"], false);
    let refused = init(&format!("--broker redis://nobody:hunter2@{} --discover", redis.address())).await;
    assert!(refused.code == Some(1) && refused.stderr.contains("cannot list"), "{refused:?}");
}

#[tokio::test]
async fn the_api_server_takes_every_source_and_awkward_names() {
    let stage = Stage::new("init-sources").await;
    let frameworks = ["arq", "bull", "bullmq", "celery", "dramatiq", "laravel", "rq", "sidekiq"];
    let mut rows = frameworks.map(|name| (name, "--prefix 7", json!({"queues": ["no"], "prefix": "7"}))).to_vec();
    rows.extend([
        ("redisList", "--queue a:\"#\u{202e}", json!({"keys": ["no", "a:\"#\u{202e}"]})),
        ("redisStream", "--group 1e3", json!({"key": "no", "group": "1e3"})),
        ("redisSortedSet", "--set score=None", json!({"key": "no", "score": "None"})),
    ]);
    let broker = Redis::shared().await.url();
    let mut documents = Vec::new();
    for (index, (source, more, expected)) in rows.iter().enumerate() {
        let flags = format!("--broker {broker} --source {source} --queue no {more} --workload sts/{index}");
        assert_eq!(as_json(&flags).await["items"][1]["spec"]["source"][source], *expected);
        documents.push(printed(&flags).await.stdout);
    }
    stage.shell(&format!("kubectl apply --dry-run=server -f - <<'END'\n{}END", documents.join("---\n"))).await;
}

#[tokio::test]
async fn no_form_of_password_is_printed_and_bad_flags_name_their_fix() {
    let secret = [
        "redis://:hunter2@broker.invalid --source rq",
        "redis://broker.invalid?pass%77ord=hunter2 --source rq",
        "broker.invalid:6380,password=hunter2,ssl=True --source rq",
        "sentinel://:hunter2@broker.invalid --sentinel-master main --source rq",
        "redis://:hunter2@broker.invalid --cluster-node broker.invalid:7000 --source rq",
        "amqp://u:hunter2@broker.invalid --source celery",
        "amqp://broker.invalid --management-url http://u:hunter2@broker.invalid",
    ];
    join_all(secret.map(async |broker| {
        let outcome = printed(&format!("--broker {broker} --queue q --workload w")).await;
        assert!(outcome.stdout.contains("secretKeyRef") && outcome.stderr.contains("generic w-broker"), "{outcome:?}");
    }))
    .await;

    let bad = [
        ("--queue q --workload w", "give --source"),
        ("--source rq --workload w", "at least one --queue"),
        ("--source rabbitmq --queue q --workload w", "needs an amqp://"),
        ("--source redisStream --queue q --workload w", "--group"),
        ("--source redisSortedSet --queue a,b --workload w", "one key"),
        ("--source rq --queue a,\tb --workload w", "commas alone"),
        ("--source rq --queue q --workload job/w", "deployment/NAME"),
        ("--source rq --queue q --workload w --slo soon", "spec.slo"),
        ("--source celery --queue q --workload w --set acksLat=true", "acksLate"),
        ("--source rq --queue q --workload w --concurrency 0", "--concurrency"),
        ("--source rq --queue redis://:hunter2@broker.invalid --workload w", "argument 7 is a URL"),
        ("--discover u:hunter2@broker.invalid", "only flags"),
        ("--discover --vhost shop", "RabbitMQ only"),
    ];
    join_all(bad.map(async |(flags, fix)| {
        init(&format!("--broker redis://:hunter2@broker.invalid {flags}")).await.assert_refused(fix);
    }))
    .await;
    init("--broker redis://u:hunter2/x@broker.invalid --discover").await.assert_refused("%2F");
    init("--broker amqp://u:hunter2@broker.invalid --discover").await.assert_refused("--management-url");
    let pattern = init("--broker amqp://broker.invalid --pattern ^a --workload w").await;
    assert!(pattern.code == Some(0) && pattern.stderr.contains("cannot list queues for a pattern"), "{pattern:?}");
    probe::run(&["init", "redis://:hunter2@broker.invalid"], "").await.assert_refused("--broker");
}

#[tokio::test]
async fn a_password_in_the_wrong_place_is_never_quoted() {
    let commands = [
        "URL",
        "init --concurrency URL",
        "init --source=URL",
        "probe -f URL",
        "probe -f - -o URL",
        "status URL",
        "status -n URL",
        "doctor --ignore URL",
        "doctor --kubeconfig URL",
        "serve --secure-port URL",
        "completions URL",
    ];
    for url in ["redis://:hunter2@broker.invalid", "broker.invalid:6380,password=hunter2"] {
        for command in commands.map(|command| command.replace("URL", url)) {
            probe::run(&command.split(' ').collect::<Vec<_>>(), "").await.assert_refused("may hold a password");
        }
    }
    printed("--broker=redis://:hunter2@broker.invalid --source rq --queue q --workload w").await;
}

#[tokio::test]
async fn a_broker_on_this_machine_gets_a_warning() {
    let rows = [
        ("redis://LocalHost --source rq", true),
        ("redis://:hunter2@127.0.0.2 --source rq", true),
        ("redis://broker.invalid --cluster-node [::1]:7000 --source rq", true),
        ("amqp://broker.invalid --management-url http://localhost:15672", true),
        ("redis://localhost.invalid --source rq", false),
    ];
    for (broker, warns) in rows {
        let outcome = printed(&format!("--broker {broker} --queue q --workload w")).await;
        assert_eq!(outcome.stderr.contains("localhost is the pod itself"), warns, "{broker}");
    }
}

#[tokio::test]
async fn the_path_of_a_management_url_is_not_guessed_to_be_a_vhost_or_a_prefix() {
    let flags = |rest: &str| format!("--queue q --workload w --broker http://broker.invalid{rest}");
    init(&flags("/shop")).await.assert_refused("--vhost");
    init(&flags("/#/queues/shop/q")).await.assert_refused("--vhost");
    printed(&flags("/api/")).await;
    let broker = as_json(&flags("/mq --vhost shop")).await["items"][0]["spec"]["rabbitmq"].take();
    assert_eq!(broker, json!({"managementUrl": "http://broker.invalid/mq", "vhost": "shop"}));
}
