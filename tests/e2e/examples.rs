//! The examples in `deploy/examples` are valid, and do what their comments say.

use std::net::SocketAddr;
use std::process::Stdio;

use queuewake_lab::{LONG_TIMEOUT, QueueType, RabbitMq, Redis, ensure, eventually, server, unique};
use regex::Regex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::probe::probe;
use crate::stage::Stage;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples");

/// An example with every host replaced by a server of the lab, so that nothing else can be reached.
pub fn example(name: &str, hosts: &[(&str, SocketAddr)]) -> String {
    let text = std::fs::read_to_string(format!("{FOLDER}/{name}.yaml")).unwrap();
    let in_lab = |url: &regex::Captures| {
        let (_, address) = hosts.iter().find(|(host, _)| *host == &url[1]).expect("the lab stands in for every host");
        format!("://{address}")
    };
    Regex::new(r#"://([^/"\s]+)"#).unwrap().replace_all(&text, in_lab).into_owned()
}

pub fn object(example: &str, kind: &str) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(example).unwrap();
    objects.into_iter().find(|object| object["kind"] == kind).unwrap()
}

#[tokio::test]
async fn the_api_server_takes_each_example_and_its_hpa_names_its_parts() {
    let stage = Stage::new("examples").await;
    for entry in std::fs::read_dir(FOLDER).unwrap() {
        let path = entry.unwrap().path();
        // A dry run passes validation and admission, but starts no pod that would look for the example's hosts.
        let apply = ["apply", "--dry-run=server", "--warnings-as-errors", "-o", "json", "-f", path.to_str().unwrap()];
        let applied: Value = serde_json::from_str(&stage.kubectl(&apply).await.ok()).unwrap();
        let find = |kind| applied["items"].as_array().unwrap().iter().find(|item| item["kind"] == kind).unwrap();
        if path.ends_with("jobs.yaml") {
            assert_eq!(find("JobWaker")["spec"]["signal"], find("QueueSignal")["metadata"]["name"]);
            continue;
        }
        let hpa = &find("HorizontalPodAutoscaler")["spec"];
        assert_eq!(hpa["minReplicas"], 0);
        assert_eq!(hpa["scaleTargetRef"]["name"], find("Deployment")["metadata"]["name"]);
        for metric in hpa["metrics"].as_array().unwrap() {
            let selected = metric.pointer("/external/metric/selector/matchLabels/signal");
            let signal = selected.or(metric.pointer("/object/describedObject/name"));
            assert_eq!(signal, Some(&find("QueueSignal")["metadata"]["name"]), "{path:?}");
        }
    }
}

#[tokio::test]
async fn the_rabbitmq_example_reads_its_queue() {
    let rabbitmq = RabbitMq::shared().await;
    let (vhost, user) = (rabbitmq.new_vhost().await, unique("reports"));
    rabbitmq.add_user(&user, "change-me", "management").await;
    vhost.permit(&user, "^reports$").await;
    let hosts = [("rabbitmq:5672", rabbitmq.amqp_address()), ("rabbitmq:15672", rabbitmq.management_address())];
    let example = example("rabbitmq", &hosts).replace("%2f", vhost.name());
    let example = example.replace("username: reports", &format!("username: {user}"));
    assert_eq!(probe(&example).await.signals(0)[0]["depth"], 1, "a missing queue wakes the worker that declares it");

    vhost.declare("reports", QueueType::Classic).await;
    vhost.publish("reports", "job", 3).await;
    assert_eq!(probe(&example).await.signals(0)[0]["depth"], 3);
}

#[tokio::test]
async fn each_redis_example_reads_its_queue_and_its_worker_drains_on_sigterm() {
    let redis = Redis::start_with(&["--requirepass", "change-me"]).await;
    let mut connection = redis.connect().await;
    redis::cmd("AUTH").arg("change-me").exec_async(&mut connection).await.unwrap();
    for (name, produce) in [
        ("redis-list", &["LPUSH", "emails", "job"][..]),
        ("redis-stream", &["XADD", "events", "*", "body", "job"]),
        ("redis-sorted-set", &["ZADD", "timers", "1700000000", "job"]),
    ] {
        let example = example(name, &[("redis:6379", redis.address())]);
        redis::cmd(produce[0]).arg(&produce[1..]).exec_async(&mut connection).await.unwrap();
        assert_eq!(probe(&example).await.signals(0)[0]["depth"], 1, "{name}");

        let container = &object(&example, "Deployment")["spec"]["template"]["spec"]["containers"][0];
        let path = format!("{}:/usr/bin:/bin", server("redis-cli").parent().unwrap().display());
        let mut worker = Command::new("sh")
            .args(["-c", container["command"][2].as_str().unwrap()])
            .envs([("PATH", &*path), ("REDIS_URL", &redis.url()), ("REDISCLI_AUTH", "change-me")])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(worker.stdout.take().unwrap()).lines();
        let stop_at_work = async {
            while !lines.next_line().await.unwrap().expect("the worker runs").starts_with("working on") {}
            let signal = format!("kill -TERM {}", worker.id().unwrap());
            Command::new("sh").args(["-c", &signal]).status().await.unwrap();
            worker.wait().await.unwrap()
        };
        assert!(timeout(LONG_TIMEOUT, stop_at_work).await.expect("the worker stops").success(), "{name}");
        assert_eq!(probe(&example).await.signals(0)[0]["depth"], 0, "{name}: the job was finished");
    }
}

#[tokio::test]
async fn the_jobs_example_keeps_a_job_in_supply_which_a_backlog_resumes_and_which_drains_it() {
    let (stage, redis) = (Stage::new("examples").await, Redis::start_with(&["--requirepass", "change-me"]).await);
    let mut connection = redis.connect().await;
    redis::cmd("AUTH").arg("change-me").exec_async(&mut connection).await.unwrap();
    // The lab's node has neither the image nor a GPU.
    let example = example("jobs", &[("redis:6379", redis.address())]).replace("nvidia.com/gpu", "ephemeral-storage");
    stage.apply(example.replace("redis-cli", server("redis-cli").to_str().unwrap())).await;
    queuewake_lab::with_long_timeout(eventually("the CronJob has supplied a Job", async || {
        let status = stage.object("jobwakers/render").await["status"].take();
        ensure!(status["waiting"] == 1 && status["active"] == 0, "{status}");
        Ok(())
    }))
    .await;

    redis::cmd("LPUSH").arg(&["renders", "a", "b"]).exec_async(&mut connection).await.unwrap();
    queuewake_lab::with_long_timeout(eventually("a Job is complete", async || {
        let complete = r#"-o=jsonpath={.items[*].status.conditions[?(@.type=="Complete")].status}"#;
        ensure!(stage.kubectl(&["get", "jobs", complete]).await.ok() == "True");
        Ok(())
    }))
    .await;
    assert_eq!(probe(&example).await.signals(0)[0]["depth"], 0);
}
