//! `queuewake probe`, run as a user runs it, against real brokers.

use std::process::Stdio;

use base64::prelude::*;
use queuewake_lab::{Port, QueueType, RabbitMq, Redis, unique};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::stage::BINARY;

const PASSWORD: &str = "hunter2-p@:/#%";

/// How a run of the binary ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The signals of `-o json`, once the exit status is as expected.
    #[track_caller]
    pub fn signals(&self, code: i32) -> Value {
        assert_eq!(self.code, Some(code), "{self:?}");
        serde_json::from_str::<Value>(&self.stdout).unwrap()["signals"].take()
    }

    #[track_caller]
    pub fn assert_refused(&self, expected: &str) {
        let refused = self.code == Some(2) && self.stdout.is_empty() && self.stderr.contains(expected);
        assert!(refused, "expected a refusal with {expected:?}: {self:?}");
    }
}

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

pub async fn finish(mut command: Command, input: &[u8]) -> Outcome {
    let mut child = command.spawn().unwrap();
    // A run that refuses its input need not read all of it.
    let _ = child.stdin.take().unwrap().write_all(input).await;
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let outcome = Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) };
    assert!(!format!("{outcome:?}").contains("hunter2"), "a password was printed: {outcome:?}");
    outcome
}

/// Runs the binary, and fails the test if it prints a password: they all hold `hunter2`.
pub async fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    finish(command(arguments), input.as_ref()).await
}

pub async fn probe(input: impl AsRef<[u8]>) -> Outcome {
    run(&["probe", "-f", "-", "-o", "json"], input).await
}

/// One of our resources, as a YAML document.
pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: queuewake.dev/v1alpha1\nkind: {kind}\nmetadata:\n  name: {name}\nspec: {spec}\n")
}

fn broker(name: &str, url: &str) -> String {
    resource("QueueBroker", name, &format!("{{redis: {{url: '{url}'}}}}"))
}

fn list_signal(name: &str, broker: &str, key: &str) -> String {
    resource("QueueSignal", name, &format!("{{broker: {broker}, source: {{redisList: {{keys: [{key}]}}}}}}"))
}

/// A Secret, a broker that needs it, and a signal.
fn login_set(url: &str, password: &str) -> String {
    let secret =
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\nstringData:\n  password: '{password}'\n");
    let spec =
        format!("\n  redis:\n    url: {url}\n    passwordFrom: {{secretKeyRef: {{name: login, key: password}}}}");
    secret + &resource("QueueBroker", "main", &spec) + &list_signal("orders", "main", "bücher")
}

#[tokio::test]
async fn reports_each_part_of_a_reading_and_null_for_the_unknown() {
    let redis = Redis::shared().await;
    let (list, busy, timers, absent) = (unique("list"), unique("busy"), unique("timers"), unique("absent"));
    redis.run(&["LPUSH", &list, "a", "b", "c", "d", "e"]).await;
    redis.run(&["LPUSH", &busy, "f", "g"]).await;
    let due = jiff::Timestamp::now().as_second() - 1000;
    redis.run(&["ZADD", &timers, &due.to_string(), "t"]).await;
    let signal = |name, source: String| resource("QueueSignal", name, &format!("{{broker: main, source: {source}}}"));
    let input = broker("main", &redis.url())
        + &signal("orders", format!("{{redisList: {{keys: [{list}], processingKeys: [{busy}]}}}}"))
        + &signal("timers", format!("{{redisSortedSet: {{key: {timers}}}}}"))
        + &list_signal("absent", "main", &absent);

    let signals = probe(&input).await.signals(0);
    let orders = json!({"namespace": "default", "name": "orders", "state": "Fresh", "depth": 7, "ready": 5, "inFlight": 2,
        "due": 0, "lowerBound": false, "oldestAgeSeconds": null, "ageKind": "Estimated", "warnings": [], "error": null});
    assert_eq!(signals[0], orders);
    assert_eq!((&signals[1]["depth"], &signals[1]["ageKind"]), (&json!(1), &json!("Exact")));
    assert!((1000.0..2000.0).contains(&signals[1]["oldestAgeSeconds"].as_f64().unwrap()), "{signals}");
    assert_eq!((&signals[2]["depth"], &signals[2]["oldestAgeSeconds"]), (&json!(0), &json!(0.0)));
    assert!(signals[2]["warnings"].to_string().contains("NeverSeen"), "{signals}");

    let table = run(&["probe", "-f", "-", "-n", "shop"], &input).await.stdout;
    let cells = |line| table.lines().nth(line).unwrap().split_whitespace().collect::<Vec<_>>();
    assert_eq!(cells(0), ["NAMESPACE", "NAME", "STATE", "DEPTH", "READY", "IN-FLIGHT", "DUE", "OLDEST"]);
    assert_eq!(cells(1), ["shop", "orders", "Fresh", "7", "5", "2", "0", "-"]);
    assert!(table.contains("warning: shop/absent: NeverSeen: "), "{table}");
}

#[tokio::test]
async fn a_missing_rabbitmq_queue_reads_as_when_missing_says() {
    let vhost = RabbitMq::shared().await.new_vhost().await;
    vhost.declare("orders", QueueType::Classic).await;
    vhost.publish("orders", "m", 3).await;
    let signal = |name, queue, when| {
        let spec = format!("{{broker: main, whenMissing: {when}, source: {{rabbitmq: {{queues: [{queue}]}}}}}}");
        resource("QueueSignal", name, &spec)
    };
    let input = resource("QueueBroker", "main", &format!("{{rabbitmq: {{url: '{}'}}}}", vhost.amqp_url()))
        + &signal("a", "orders", "Hold")
        + &signal("b", "gone", "Hold")
        + &signal("c", "gone", "Empty")
        + &signal("d", "gone", "Wake");
    let signals = probe(input).await.signals(1);
    let depths: Value = signals.as_array().unwrap().iter().map(|signal| signal["depth"].clone()).collect();
    assert_eq!(depths, json!([3, null, 0, 1]));
}

#[tokio::test]
async fn manifests_as_people_save_them_read_the_same() {
    let redis = Redis::start_with(&["--requirepass", PASSWORD]).await;
    let mut connection = redis.connect().await;
    redis::cmd("AUTH").arg(PASSWORD).exec_async(&mut connection).await.unwrap();
    redis::cmd("LPUSH").arg("bücher").arg(&["a", "b", "c"]).exec_async(&mut connection).await.unwrap();

    let clean = login_set(&redis.url(), PASSWORD);
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(&clean).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": objects});
    let typed_list = |object: &Value| {
        let mut item = object.clone();
        let mut take = |field| item.as_object_mut().unwrap().remove(field).unwrap();
        let (version, kind) = (take("apiVersion"), take("kind"));
        json!({"apiVersion": version, "kind": format!("{}List", kind.as_str().unwrap()), "items": [item]}).to_string()
    };
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let data = format!("data:\n  password: {}", BASE64_STANDARD.encode(format!("{PASSWORD}\n")));
    let other_kind = "---\napiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: {name: orders}\nspec: {a: 1}\n";
    let texts = [
        ("clean", clean.clone()),
        ("CRLF and a BOM", windows.clone()),
        ("joined files with BOMs", clean.replace("---\n", "---\n\u{feff}")),
        ("comments", clean.replace('\n', " # a note\n# another\n")),
        ("empty documents", format!("---\n---\n{}---\n", clean.replace("---\n", "...\n---\n# Source: x\n---\n"))),
        ("no last line break", clean.trim_end().into()),
        ("other kinds", clean.clone() + other_kind),
        ("Secret data", clean.replace(&format!("stringData:\n  password: '{PASSWORD}'"), &data)),
        ("one namespace named", clean.replace("name: orders", "name: orders\n  namespace: shop")),
        ("null fields", clean.replace("  redis:", "  rabbitmq:\n  pollInterval: ~\n  redis:")),
        ("anchors", clean.replace("  name: orders", "  name: orders\n  labels: &l {a: b}\n  annotations: {<<: *l}")),
        ("a YAML List", serde_saphyr::to_string(&list).unwrap()),
        ("a JSON List with tabs", format!("{list:#}").replace("  ", "\t").replace('ü', "\\u00fc").replace('/', "\\/")),
        ("joined JSON", objects.iter().map(|object| format!("{object:#}")).collect()),
        ("JSON documents", objects.iter().map(|object| format!("{object}\n---\n")).collect()),
        ("typed lists", objects.iter().map(typed_list).collect()),
    ];
    let utf16 = [
        ("UTF-16 LE", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16 BE", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
    ];
    for (form, bytes) in texts.map(|(form, text)| (form, text.into_bytes())).into_iter().chain(utf16) {
        assert!(form == "clean" || bytes != clean.as_bytes(), "{form} changes nothing");
        let outcome = probe(bytes).await;
        assert_eq!(outcome.code, Some(0), "{form}: {outcome:?}");
        assert_eq!(outcome.signals(0)[0]["depth"], 3, "{form}");
    }

    let folder = tempfile::tempdir().unwrap();
    let write = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();
    write("secret.yml", objects[0].to_string());
    write("broker.json", objects[1].to_string());
    write("README.md", "Not a manifest.".into());
    let outcome =
        run(&["probe", "-f", folder.path().to_str().unwrap(), "-f", "-", "-ojson"], objects[2].to_string()).await;
    assert_eq!(outcome.signals(0)[0]["depth"], 3);

    let refused = probe(login_set(&redis.url(), "hunter2-wrong")).await.signals(1);
    assert_eq!((&refused[0]["state"], &refused[0]["depth"]), (&json!("Stale"), &Value::Null));
}

#[tokio::test]
async fn a_signal_that_cannot_be_read_is_stale_and_spoils_no_other() {
    let (redis, closed, key) = (Redis::shared().await, Port::reserve(), unique("list"));
    redis.run(&["LPUSH", &key, "a"]).await;
    let from = |name, secret, key| {
        resource(
            "QueueBroker",
            name,
            &format!("{{redis: {{urlFrom: {{secretKeyRef: {{name: {secret}, key: {key}}}}}}}}}"),
        )
    };
    let causes = [
        ("down", closed.address().to_string()),
        ("nowhere", "QueueBroker default/nowhere is not in the input".into()),
        ("no-secret", "needs Secret default/absent".into()),
        ("no-key", "has no key \"other\"".into()),
        ("bad-url", "spec.redis.urlFrom: ".into()),
    ];
    let input = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{url: {PASSWORD:?}}}}}\n")
        + &broker("up", &redis.url())
        + &broker("down", &format!("redis://:hunter2@{}", closed.address()))
        + &from("no-secret", "absent", "url")
        + &from("no-key", "s", "other")
        + &from("bad-url", "s", "url")
        + &causes.iter().map(|(name, _)| list_signal(name, name, &key)).collect::<String>()
        + &list_signal("up", "up", &key);

    let mut signals = probe(&input).await.signals(1);
    for (index, (name, cause)) in causes.iter().enumerate() {
        let error = signals[index]["error"].take();
        assert!(error.as_str().unwrap().contains(cause), "{name}: {error}");
        let stale = json!({"namespace": "default", "name": name, "state": "Stale", "depth": null, "ready": null,
            "inFlight": null, "due": null, "lowerBound": null, "oldestAgeSeconds": null, "ageKind": null, "warnings": [],
            "error": null});
        assert_eq!(signals[index], stale);
    }
    assert_eq!(signals[causes.len()]["depth"], 1);
    let table = run(&["probe", "-f", "-"], &input).await;
    assert!(table.code == Some(1) && table.stdout.contains("\nerror: default/nowhere: "), "{table:?}");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let closed = Port::reserve();
    let url = format!("redis://{}", closed.address());
    let raw_hash = login_set(&url.replace("//", "//:hunter2#@"), "x");
    for (input, expected) in [
        (String::new(), "no QueueSignal"),
        (broker("main", &url), "no QueueSignal"),
        (raw_hash.replace("name: login,", "name: absent,"), "<stdin>:8: QueueBroker default/main: spec.redis.url: "),
        (raw_hash, "%23"),
        (login_set(&url, "hunter2'"), "not valid YAML"),
        (
            login_set(&url, PASSWORD).replace("stringData", "data"),
            "Secret default/login: data.password: must be base64",
        ),
        ("#".repeat((16 << 20) + 1), "limit of 16 MiB"),
        ("[".repeat(65) + &"]".repeat(65), "limit of 64 levels"),
        (format!("[&a [{}], {}]", "1,".repeat(1000), "*a,".repeat(1000)), "limit of 250000 values"),
    ] {
        probe(input).await.assert_refused(expected);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    run(&["probe", "-f", path], "").await.assert_refused("no .yaml, .yml or .json file");
    run(&["probe", "-f", &format!("{path}/a.yaml")], "").await.assert_refused("a.yaml: cannot be read");
    run(&["probe", "-f", "redis://host"], "").await.assert_refused("a URL, where a file is expected");
    run(&["probe"], "").await.assert_refused("--filename");
}

#[tokio::test]
async fn a_queue_name_cannot_steer_the_terminal() {
    let redis = Redis::shared().await;
    let key = unique("text");
    redis.run(&["SET", &format!("{key}\u{1b}[2J\u{9b}"), "not a list"]).await;
    let input = broker("main", &redis.url()) + &list_signal("a", "main", &format!(r#""{key}\e[2J\x9b""#));
    for format in ["table", "json"] {
        let text = run(&["probe", "-f", "-", "-o", format], &input).await.stdout;
        assert!(text.contains(&key) && !text.contains(['\u{1b}', '\u{9b}']), "{text:?}");
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let input = broker("main", &Redis::shared().await.url()) + &list_signal("a", "main", &unique("list"));
    for arguments in [&["crds"][..], &["probe", "-f", "-"]] {
        let mut command = command(arguments);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        command.stdout(writer);
        let outcome = finish(command, input.as_bytes()).await;
        assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    }
}
