//! `queuewake status`.

use std::path::Path;
use std::process::Stdio;

use queuewake_lab::{Hpa, LONG_TIMEOUT, MetricsApi, Worker, ensure, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::stage::{BINARY, Kind, Queue, Stage, resource};

struct User<'a> {
    kubeconfig: &'a Path,
    namespace: &'a str,
}

impl<'a> User<'a> {
    fn admin(stage: &'a Stage) -> Self {
        Self { kubeconfig: stage.cluster.kubeconfig(), namespace: stage.name() }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(["status", "-n", self.namespace, "--kubeconfig"]).arg(self.kubeconfig);
        command.args(arguments.split_whitespace()).env_clear().kill_on_drop(true);
        command
    }

    /// Waits until the command exits so and says all this, with runs of spaces as one. Returns its standard output.
    async fn sees(&self, arguments: &str, code: i32, parts: &[&str]) -> String {
        eventually(&format!("`status {arguments}` exits {code} with {parts:?}"), async || {
            let output = self.command(arguments).output().await?;
            let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
            let text = format!("{stdout}{stderr}");
            assert!(!text.contains('\x1b'), "{text:?}");
            let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
            ensure!(output.status.code() == Some(code) && parts.iter().all(|part| words.contains(part)), "{text}");
            Ok(stdout)
        })
        .await
    }

    /// Runs it on a terminal, up to the first line with `last` in it.
    async fn on_a_terminal(&self, arguments: &str, variable: (&str, &str), last: &str) -> String {
        let mut python = Command::new("python3");
        python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", BINARY]);
        python.args(self.command(arguments).as_std().get_args());
        python.env_remove("NO_COLOR").env_remove("TERM").envs([variable]);
        read_until(&mut python, last).await
    }

    async fn json(&self, arguments: &str, code: i32, parts: &[&str]) -> Value {
        serde_json::from_str(&self.sees(&format!("{arguments} -o json"), code, parts).await).unwrap()
    }
}

async fn read_until(command: &mut Command, last: &str) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !text.contains(last) {
        assert!(timeout(LONG_TIMEOUT, stdout.read_line(&mut text)).await.unwrap().unwrap() > 0, "{text}");
    }
    text
}

#[tokio::test]
async fn a_sleep_and_a_wake_show_in_the_table_the_watch_and_the_page() {
    let (stage, queue) = (Stage::new("status").await, Queue::new(Kind::RedisList).await);
    let user = User::admin(&stage);
    user.sees("", 0, &["There is no QueueSignal"]).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", Worker::idle("orders"), false).await;
    user.sees("", 0, &["SIGNAL STATE READY", "orders Fresh 0 ", "Deployment/orders 0 ", "s ago - -"]).await;
    user.sees("orders", 0, &["depth 0 ÷ 100 a pod → 0 replicas", "asleep since"]).await;

    let mut watch = user.command("--watch").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_replicas = async |count: &str| {
        let has =
            |line: String| line.split_whitespace().skip_while(|it| *it != "Deployment/orders").nth(1) == Some(count);
        timeout(LONG_TIMEOUT, async { while !has(lines.next_line().await.unwrap().unwrap()) {} }).await.unwrap();
    };
    await_replicas("0").await;
    queue.push("job", 40).await;
    await_replicas("1").await;
    drop(lines);

    stage.apply(resource("CanaryPolicy", "orders", json!({"hpa": "orders", "slo": "10m"}))).await;
    let queue_line = format!("{} 40 ", queue.name);
    let parts = ["depth 40 ÷ 100 a pod → 1 replica", &queue_line, "Recent wakes", "█", "Canary Running"];
    user.sees("orders", 0, &parts).await;
    let signal = user.json("", 0, &[r#""current": true"#]).await["signals"][0].take();
    assert_eq!((&signal["depth"], &signal["wakes"][0]["hpa"]), (&json!(40), &json!("orders")));
    let workload = &signal["workloads"][0];
    assert_eq!((&workload["metrics"][0]["replicas"], &workload["asleepSince"]), (&json!(1), &Value::Null));

    stage.patch("queuesignal/orders", json!({"spec": {"pin": "Asleep"}})).await;
    // Once the HPA has gone to zero, the reason starts with the stranded work.
    user.sees("orders", 0, &["Read depth 40", "Served depth 0 Why", "pin: Asleep serves 0"]).await;
    assert!(timeout(LONG_TIMEOUT, watch.wait()).await.unwrap().unwrap().success(), "a closed pipe ends the watch");
    user.sees("Ordres", 2, &["did you mean orders?"]).await;
    user.sees("orders -A", 2, &["cannot be used with"]).await;
    user.sees("--lease a/b/c", 2, &["NAMESPACE/NAME"]).await;
}

#[tokio::test]
async fn the_arithmetic_adds_signals_up_and_names_a_limit_and_a_hold() {
    let stage = Stage::new("status-sum").await;
    let (user, queue) = (User::admin(&stage), Queue::new(Kind::RedisList).await);
    queue.push("job", 3).await;
    for name in ["a", "b"] {
        stage.signal(name, &queue, json!({})).await;
    }
    let mut hpa = Hpa::new("a").metric(MetricsApi::External, "a", "queue_depth", 4).max_replicas(1).manifest();
    hpa["spec"]["metrics"][0]["external"]["metric"]["selector"] =
        json!({"matchExpressions": [{"key": "signal", "operator": "In", "values": ["a", "b"]}]});
    stage.apply(hpa).await;
    user.sees("a", 1, &["Deployment/a, which does not exist", "TargetMissing"]).await;
    stage.apply(Worker::idle("a")).await;
    let parts = ["depth of 2 signals 6 ÷ 4 a pod → 2 replicas", "maxReplicas lowers that to 1", "chose 1 replica"];
    user.sees("a", 0, &parts).await;
    stage.patch("queuesignal/b", json!({"spec": {"broker": "missing"}})).await;
    user.sees("b", 1, &["Stale", "Read nothing", "Served withheld", "b is held"]).await;
    user.sees("-A", 1, &["NAMESPACE SIGNAL", &format!("{} b Stale - - - - Deployment/a 1", stage.name())]).await;
}

#[tokio::test]
async fn a_status_that_may_be_out_of_date_does_not_pass_for_current() {
    let (stage, queue) = (Stage::new("status-old").await, Queue::new(Kind::RedisList).await);
    let user = User::admin(&stage);
    stage.signal("orders", &queue, json!({})).await;
    user.sees("", 1, &["orders Fresh 0", "NoHpa: no HPA reads this signal"]).await;

    user.sees("--lease missing", 1, &["orders NoLeader - - - -", "there is no Lease missing"]).await;
    for (name, holder, words) in [("expired", "gone", "has expired"), ("free", "", "no replica holds")] {
        let spec =
            json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": "2020-01-01T00:00:00.000000Z"});
        let metadata = json!({"name": name});
        stage
            .apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}))
            .await;
        let signal = user.json(&format!("--lease {}/{name}", stage.name()), 1, &[words]).await["signals"][0].take();
        assert_eq!((&signal["current"], &signal["problem"]), (&json!(false), &json!("NoLeader")));
        assert!(["state", "depth", "servedDepth"].iter().all(|field| signal[field].is_null()), "{signal}");
    }

    stage.kubectl(&["create", "serviceaccount", "viewer"]).await.ok();
    let rights = ["create", "role", "viewer", "--verb=list", "--resource=queuesignals.queuewake.dev"];
    stage.kubectl(&rights).await.ok();
    let account = format!("--serviceaccount={}:viewer", stage.name());
    stage.kubectl(&["create", "rolebinding", "viewer", "--role=viewer", &account]).await.ok();
    let kubeconfig = stage.cluster.kubeconfig_for(&stage.token("viewer").await);
    let viewer = User { kubeconfig: &kubeconfig, namespace: stage.name() };
    viewer.sees("", 1, &["orders Fresh? 0", "cannot tell whether", "the HPAs are left out"]).await;
    viewer.sees("-A", 2, &["forbidden"]).await;
}

#[tokio::test]
async fn without_an_adapter_a_missing_or_older_status_is_named() {
    let cluster = queuewake_lab::Cluster::start().await;
    let stage = Stage::on(&cluster, "status-alone").await;
    let user = User::admin(&stage);
    user.sees("", 2, &["queuewake crds"]).await;
    cluster.apply(include_str!("../../deploy/crds/queuewake.yaml")).await;
    let spec = json!({"broker": "main", "source": {"redisList": {"keys": ["orders"]}}});
    stage.apply(resource("QueueSignal", "orders", spec.clone())).await;
    user.sees("", 1, &["orders NoStatus - -"]).await;
    let status = json!({"status": {"observedGeneration": 1, "state": "Fresh", "ready": 7}}).to_string();
    stage.kubectl(&["patch", "queuesignal/orders", "--subresource=status", "--type=merge", "-p", &status]).await.ok();
    user.sees("", 1, &["orders NoLeader - -"]).await;
    stage.patch("queuesignal/orders", json!({"spec": {"linger": "1h"}})).await;
    user.sees("", 1, &["orders Outdated - -", "an earlier spec"]).await;

    let screen = user.on_a_terminal("--watch", ("TERM", "xterm"), "Ctrl-C ends").await;
    assert!(screen.starts_with("\x1b[H") && screen.contains("\x1b[31mOutdated\x1b[0m"), "{screen:?}");
    let plain = user.on_a_terminal("", ("NO_COLOR", "1"), "Outdated").await;
    assert!(!plain.contains('\x1b'), "{plain:?}");

    let mut watch = user.command("orders -w -o json").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_line = async |part: &str| {
        let found = async { while !lines.next_line().await.unwrap().expect(part).contains(part) {} };
        timeout(LONG_TIMEOUT, found).await.expect(part);
    };
    await_line("Outdated").await;
    stage.kubectl(&["delete", "queuesignal/orders"]).await.ok();
    await_line(r#""signals": null"#).await;
    stage.apply(resource("QueueSignal", "orders", spec)).await;
    await_line("NoStatus").await;
}
