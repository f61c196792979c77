//! `queuewake canary report`.

use std::path::Path;
use std::process::Stdio;

use queuewake_lab::{Cluster, LONG_TIMEOUT, Mode, Proxy, ensure, eventually, scratch};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;

use crate::stage::{BINARY, Kind, Queue, Stage, resource};

/// The command, while it runs.
struct Report {
    child: Child,
    stderr: Lines<BufReader<ChildStderr>>,
}

#[derive(Debug)]
struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Report {
    fn start(kubeconfig: &Path, arguments: &str) -> Self {
        let mut command = Command::new(BINARY);
        command.args(["canary", "report", "--kubeconfig"]).arg(kubeconfig).args(arguments.split_whitespace());
        let mut child =
            command.env_clear().stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    async fn await_progress(&mut self, words: &str) {
        let found = async { while !self.stderr.next_line().await.unwrap().expect(words).contains(words) {} };
        timeout(LONG_TIMEOUT, found).await.expect(words);
    }

    async fn end(mut self) -> Outcome {
        let output = timeout(LONG_TIMEOUT, self.child.wait_with_output()).await.unwrap().unwrap();
        let mut stderr = String::new();
        while let Some(line) = self.stderr.next_line().await.unwrap() {
            stderr += &format!("{line}\n");
        }
        Outcome { code: output.status.code().unwrap(), stdout: String::from_utf8(output.stdout).unwrap(), stderr }
    }
}

impl Outcome {
    /// A report is on standard output, and an error is alone on standard error.
    #[track_caller]
    fn assert(&self, code: i32, parts: &[&str]) {
        let text = if code == 2 { &self.stderr } else { &self.stdout };
        assert!(self.code == code && parts.iter().all(|part| text.contains(part)), "{parts:?}: {self:#?}");
        assert!(!text.contains('\x1b') && (code != 2 || self.stdout.is_empty()), "{self:#?}");
    }
}

#[tokio::test]
async fn a_real_run_is_reported_in_every_format() {
    let (stage, queue) = (Stage::new("report").await, Queue::new(Kind::RedisStream).await);
    let (kubeconfig, namespace) = (stage.cluster.kubeconfig(), stage.name());
    let start = |arguments: &str| Report::start(kubeconfig, &format!("-n {namespace} {arguments}"));
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", queue.worker("orders"), false).await;
    for (name, wakes) in [("orders", 1), ("strict", 50)] {
        let spec = json!({"hpa": "orders", "slo": "10m", "duration": "1m", "minWakes": wakes, "maxBlindPercent": 100});
        stage.apply(resource("CanaryPolicy", name, spec)).await;
    }
    let mut waiting = start("orders --wait");
    waiting.await_progress("0 of 1 wakes").await;
    eventually("the run has seen the worker asleep", async || {
        let status = stage.object("canarypolicies/orders").await["status"].take();
        ensure!(status["measures"]["idleSeconds"].as_f64() > Some(0.0), "{status}");
        Ok(())
    })
    .await;
    stage.wake_with_a_job("orders", &queue, 0).await;
    waiting
        .end()
        .await
        .assert(0, &["Passed: ", "ColdStart", "Idle time", "no cost is set", "Next step: Let it go on sleeping"]);

    start("orders -o markdown").end().await.assert(0, &["**Passed:**", "| Wakes | Pass | 1 | 1 or more |"]);
    start("orders -o html").end().await.assert(0, &["<!doctype html>", "SLO 10m</text>", "Ready in "]);
    let json = start("orders -o json --context lab").end().await;
    json.assert(0, &[]);
    let policy = serde_json::from_str::<Value>(&json.stdout).unwrap()["policies"][0].take();
    assert_eq!(policy["phase"], "Passed");
    assert_eq!(policy["wakes"][0]["coldStartSeconds"], stage.await_wake("orders", 0).await["coldStartSeconds"]);

    start("--wait").end().await.assert(1, &["NAMESPACE", "Passed", "Inconclusive"]);
    start("strict").end().await.assert(1, &["Inconclusive: ", "of the 50 times needed"]);
    Report::start(kubeconfig, "-A").end().await.assert(1, &[namespace, "strict"]);
    start("Ordres").end().await.assert(2, &["did you mean orders?"]);
    Report::start(kubeconfig, "strict").end().await.assert(2, &[&format!("strict -n {namespace}")]);
    stage.kubectl(&["delete", "canarypolicy/strict"]).await.ok();
    start("").end().await.assert(0, &["Passed"]);
}

#[tokio::test]
async fn without_queuewake_there_is_no_verdict_and_a_wait_still_ends() {
    let (cluster, folder) = (Cluster::start().await, scratch("report"));
    let server = cluster.url().trim_start_matches("https://").to_owned();
    let (link, kubeconfig) = (Proxy::start(server.parse().unwrap()).await, folder.path().join("kubeconfig"));
    let direct = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    std::fs::write(&kubeconfig, direct.replace(&server, &link.address().to_string())).unwrap();
    let start = |arguments: &str| Report::start(&kubeconfig, arguments);

    for (arguments, words) in [
        ("orders", "queuewake crds"),
        ("-A --wait", "queuewake crds"),
        ("orders -A", "cannot be used with"),
        ("--timeout 1s", "--wait"),
        ("--wait --timeout soon", "not a duration"),
        ("--context prod", "[\"lab\"]"),
        ("-n a/b", "not a namespace's name"),
    ] {
        start(arguments).end().await.assert(2, &[words]);
    }

    let crds = Command::new(BINARY).arg("crds").output().await.unwrap().stdout;
    cluster.apply(String::from_utf8(crds).unwrap()).await;
    let stage = Stage::on(&cluster, "report").await;
    eventually("the resource is served", async || {
        let empty = start("-A --wait -o json").end().await;
        ensure!(empty.code == 1 && empty.stdout.contains(r#""policies": []"#), "{empty:?}");
        Ok(())
    })
    .await;
    let policy = resource("CanaryPolicy", "orders", json!({"hpa": "orders", "slo": "1m"}));
    eventually("the policy is accepted", async || stage.try_apply(&policy).await).await;
    let wait = format!("orders -n {} --wait", stage.name());
    let timed_out = start(&format!("{wait} --timeout 1s")).end().await;
    timed_out.assert(1, &["No verdict: ", "queuewake may not be running"]);
    assert!(timed_out.stderr.contains("Stopped waiting after 1s"), "{timed_out:?}");

    let mut waiting = start(&wait);
    waiting.await_progress("has no status").await;
    link.set(Mode::Refuse).await;
    waiting.await_progress("Trying again").await;
    start("orders").end().await.assert(2, &["cannot use the cluster"]);
    link.set(Mode::Forward).await;
    waiting.await_progress("answers again").await;
    stage.kubectl(&["delete", "canarypolicy/orders"]).await.ok();
    waiting.end().await.assert(1, &["No verdict: the policy was deleted"]);
}
