//! `queuewake import keda`, run as a user runs it. KEDA itself does not run here.

mod mapping;
mod reading;
mod scaling;

use serde_json::{Value, json};

use crate::probe::{Outcome, run};

fn keda(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn scaled(name: &str, kind: &str, metadata: Value, mut spec: Value) -> Value {
    spec["scaleTargetRef"] = json!({"name": name});
    spec["triggers"] = json!([{"type": kind, "metadata": metadata}]);
    keda("ScaledObject", name, spec)
}

fn with_trigger(mut scaled: Value, kind: &str, metadata: Value) -> Value {
    scaled["spec"]["triggers"].as_array_mut().unwrap().push(json!({"type": kind, "metadata": metadata}));
    scaled
}

/// A TriggerAuthentication whose parameters are the keys of the same names in the Secret `broker`.
fn login(parameters: &[&str]) -> Value {
    let entries: Vec<_> = parameters.iter().map(|it| json!({"parameter": it, "name": "broker", "key": it})).collect();
    keda("TriggerAuthentication", "login", json!({"secretTargetRef": entries}))
}

fn authenticated(mut scaled: Value, kind: &str) -> Value {
    scaled["spec"]["triggers"][0]["authenticationRef"] = json!({"name": "login", "kind": kind});
    scaled
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn from(name: &str, key: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

/// Also checks that every note is a comment.
async fn import(objects: &[Value], flags: &[&str], code: i32) -> Outcome {
    let outcome = run(&[&["import", "keda", "-f", "-"], flags].concat(), json!(objects).to_string()).await;
    assert_eq!(outcome.code, Some(code), "{outcome:?}");
    for line in outcome.stderr.lines() {
        let note = line.splitn(3, ": ").last().unwrap();
        assert!(outcome.stdout.lines().any(|line| line.starts_with('#') && line.ends_with(note)), "{line}");
    }
    outcome
}

fn objects(outcome: &Outcome) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&outcome.stdout).unwrap()
}

fn specs(outcome: &Outcome, kind: &str) -> Vec<Value> {
    objects(outcome)
        .into_iter()
        .filter(|object| object["kind"] == kind)
        .map(|mut object| object["spec"].take())
        .collect()
}

#[track_caller]
fn assert_names(outcome: &Outcome, words: &[&str]) {
    words.iter().for_each(|word| assert!(outcome.stderr.contains(word), "no {word:?} in {}", outcome.stderr));
}
