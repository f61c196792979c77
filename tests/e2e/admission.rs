//! The policies in `deploy/admission`, on the real API server.
//!
//! They stay in the shared cluster, where they only warn outside the namespaces that these tests label.

use anyhow::ensure;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use queuewake_lab::{Cluster, eventually};
use serde_json::{Value, json};

use crate::stage::Stage;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
const SCALE_UP: &str = "scale-up-from-zero";
const TARGET: &str = "average-value-target";
const WINDOW: &str = "scale-down-window";
const CLASS: &str = "workload-class";
const FIXES: [(&str, &str); 4] = [
    (SCALE_UP, "have a policy of type Pods and set selectPolicy to Max"),
    (TARGET, "Use type: AverageValue"),
    (WINDOW, "stabilizationWindowSeconds to 300 or more"),
    (CLASS, "Set spec.minReplicas to 1"),
];

fn read(file: &str) -> String {
    std::fs::read_to_string(format!("{DEPLOY}/admission/{file}")).unwrap()
}

fn objects(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}

fn metric(source: &str, name: &str, kind: &str, field: &str) -> Value {
    let mut body = json!({"metric": {"name": name}, "target": {"type": kind, field: "30"}});
    if source == "Object" {
        body["describedObject"] = json!({"apiVersion": "queuewake.dev/v1alpha1", "kind": "QueueSignal", "name": "a"});
    }
    json!({"type": source, source.to_lowercase(): body})
}

/// An HPA that passes, with more fields for its spec. Its workload does not exist.
fn hpa(more: Value) -> Value {
    let mut spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "orders"},
        "minReplicas": 0,
        "maxReplicas": 4,
        "metrics": [metric("External", "queue_depth", "AverageValue", "averageValue")],
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}, "spec": spec})
}

fn window(seconds: u32) -> Value {
    hpa(json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": seconds}}}))
}

fn scale_up(select: Option<&str>, types: &[&str]) -> Value {
    let policies: Vec<_> = types.iter().map(|kind| json!({"type": kind, "value": 1, "periodSeconds": 15})).collect();
    hpa(json!({"behavior": {"scaleUp": {"selectPolicy": select, "policies": (!types.is_empty()).then_some(policies)}}}))
}

fn classed(class: &str, mut hpa: Value) -> Value {
    hpa["metadata"]["labels"] = json!({"queuewake.dev/workload-class": class});
    hpa
}

/// Breaks every rule.
fn reckless(min_replicas: Option<u32>) -> Value {
    let behavior = json!({"scaleUp": {"selectPolicy": "Disabled"}, "scaleDown": {"stabilizationWindowSeconds": 0}});
    let metrics = [metric("External", "queue_depth", "Value", "value")];
    classed("critical", hpa(json!({"minReplicas": min_replicas, "behavior": behavior, "metrics": metrics})))
}

/// Each HPA, with the one policy that it breaks.
fn fixtures() -> Vec<(Value, Option<&'static str>)> {
    let with = |second| hpa(json!({"metrics": [metric("External", "other", "Value", "value"), second]}));
    let mut fixtures = vec![
        (hpa(json!({})), None),
        (reckless(Some(1)), None),
        (reckless(None), None),
        (scale_up(None, &[]), None),
        (scale_up(None, &["Percent", "Pods"]), None),
        (scale_up(Some("Min"), &["Pods", "Pods"]), None),
        (scale_up(None, &["Percent"]), Some(SCALE_UP)),
        (scale_up(Some("Min"), &["Percent", "Pods"]), Some(SCALE_UP)),
        (scale_up(Some("Min"), &[]), Some(SCALE_UP)), // The default policies include a percentage.
        (scale_up(Some("Disabled"), &["Pods"]), Some(SCALE_UP)),
        (with(metric("Object", "other", "Value", "value")), None),
        (with(metric("External", "queue_depth", "AverageValue", "value")), Some(TARGET)),
        (window(300), None),
        (hpa(json!({"behavior": {"scaleDown": {"selectPolicy": "Min"}}})), None),
        (window(299), Some(WINDOW)),
        (window(0), Some(WINDOW)),
        (classed("asynchronous", window(300)), None),
        (classed("synchronous", window(300)), Some(CLASS)),
        (classed("Critical", window(300)), Some(CLASS)),
    ];
    for source in ["External", "Object"] {
        for name in ["queue_depth", "oldest_message_age_seconds", "oldest_message_age", "arrival_rate", "Queue_DEPTH"] {
            fixtures.push((with(metric(source, name, "AverageValue", "averageValue")), None));
            fixtures.push((with(metric(source, name, "Value", "value")), Some(TARGET)));
        }
    }
    fixtures
}

/// What the server says to a dry run.
#[derive(Debug, Default, PartialEq)]
struct Answer {
    refusal: Option<String>,
    warnings: Vec<String>,
}

impl Answer {
    fn denies(&self, words: &str) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.contains(words))
    }

    fn is_silent(&self) -> bool {
        *self == Self::default()
    }
}

async fn send(request: http::request::Builder, body: &Value) -> Answer {
    let request = request.body(kube::client::Body::from(body.to_string().into_bytes())).unwrap();
    let (head, body) = Cluster::shared().await.client().send(request).await.unwrap().into_parts();
    let body: Value = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap();
    Answer {
        refusal: (!head.status.is_success()).then(|| body["message"].to_string()),
        warnings: head.headers.get_all("warning").iter().map(|text| text.to_str().unwrap().to_owned()).collect(),
    }
}

fn creation(namespace: &str) -> http::request::Builder {
    let path = format!("/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers?dryRun=All");
    http::Request::post(path).header("content-type", "application/json")
}

async fn create(stage: &Stage<'_>, hpa: &Value) -> Answer {
    send(creation(stage.name()), hpa).await
}

async fn patch(stage: &Stage<'_>, version: &str, object: &str, patch: Value) -> Answer {
    let hpas = format!("/apis/autoscaling/{version}/namespaces/{}/horizontalpodautoscalers", stage.name());
    let request = http::Request::patch(format!("{hpas}/{object}?dryRun=All"));
    send(request.header("content-type", "application/merge-patch+json"), &patch).await
}

/// Policies, and changes to a namespace, take effect a moment after they are written.
async fn await_answer(stage: &Stage<'_>, hpa: &Value, what: &str, check: impl Fn(&Answer) -> bool) {
    eventually(what, async || {
        let answer = create(stage, hpa).await;
        ensure!(check(&answer), "{answer:?}");
        Ok(())
    })
    .await;
}

async fn set(stage: &Stage<'_>, part: &str, key: &str, value: Option<&str>) {
    let request = http::Request::patch(format!("/api/v1/namespaces/{}", stage.name()));
    let request = request.header("content-type", "application/merge-patch+json");
    assert_eq!(send(request, &json!({"metadata": {part: {key: value}}})).await.refusal, None);
}

async fn except(stage: &Stage<'_>, terms: &str) {
    set(stage, "annotations", &format!("exception.queuewake.dev/{WINDOW}"), Some(terms)).await;
}

/// A namespace with no label, in which all four policies warn.
async fn warned() -> Stage<'static> {
    let stage = Stage::new("admission").await;
    stage.cluster.apply(read("policies.yaml")).await;
    await_answer(&stage, &reckless(Some(0)), "every policy warns", |it| it.warnings.len() == FIXES.len()).await;
    stage
}

async fn enforce(stage: &Stage<'_>) {
    set(stage, "labels", "queuewake.dev/admission", Some("enforce")).await;
    let mut hpa = classed("critical", window(300));
    hpa["metadata"]["name"] = json!("probe");
    // The server loads bindings in order, and this policy's comes last.
    await_answer(stage, &hpa, "the namespace enforces", |it| it.denies(CLASS)).await;
}

#[tokio::test]
async fn a_breach_is_warned_of_by_default_and_denied_by_label_with_its_fix() {
    let stage = warned().await;
    let names_fix = |text: &str, policy: &str| {
        let (_, fix) = FIXES.iter().find(|(name, _)| *name == policy).unwrap();
        text.contains(&format!("'{policy}.queuewake.dev'")) && text.contains(fix) && text.contains(stage.name())
    };
    for enforced in [false, true] {
        if enforced {
            enforce(&stage).await;
        }
        for (hpa, breaks) in fixtures() {
            let answer = create(&stage, &hpa).await;
            let right = match (breaks, &answer.refusal, &answer.warnings[..]) {
                (None, None, []) => true,
                (Some(policy), None, [warning]) => !enforced && names_fix(warning, policy),
                (Some(policy), Some(refusal), []) => enforced && names_fix(refusal, policy),
                _ => false,
            };
            assert!(right, "enforced: {enforced}, breaks {breaks:?}: {hpa}\n{answer:?}");
        }
    }
    let examples = format!("{DEPLOY}/examples");
    stage.kubectl(&["apply", "--dry-run=server", "--warnings-as-errors", "-f", &examples]).await.ok();

    set(&stage, "labels", "queuewake.dev/admission", None).await;
    await_answer(&stage, &window(0), "it only warns again", |it| it.refusal.is_none() && it.warnings.len() == 1).await;
}

#[tokio::test]
async fn an_older_breach_can_be_mended_deleted_and_given_a_status_but_not_kept_through_an_edit() {
    let stage = warned().await;
    let mut older = window(0);
    older["metadata"] = json!({"name": "older", "finalizers": ["lab.queuewake.dev/keep"]});
    stage.apply(older).await;
    enforce(&stage).await;
    for version in ["v1", "v2"] {
        let answer = patch(&stage, version, "older", json!({"spec": {"maxReplicas": 9}})).await;
        assert!(answer.denies(WINDOW), "{version}: {answer:?}");
    }
    let silent = Answer::default();
    assert_eq!(patch(&stage, "v2", "older", json!({"spec": {"minReplicas": 1}})).await, silent);
    assert_eq!(patch(&stage, "v2", "older/status", json!({"status": {"desiredReplicas": 3}})).await, silent);

    let hpas = stage.api::<HorizontalPodAutoscaler>();
    hpas.delete("older", &Default::default()).await.unwrap();
    let release = kube::api::Patch::Merge(json!({"metadata": {"finalizers": null}}));
    hpas.patch("older", &Default::default(), &release).await.unwrap();
}

#[tokio::test]
async fn system_namespaces_are_never_touched() {
    let stage = warned().await;
    let reserved = Stage::on(stage.cluster, "kube-admission").await;
    set(&reserved, "labels", "queuewake.dev/admission", Some("enforce")).await;
    enforce(&stage).await; // One watch brings both labels, in order.
    for namespace in ["kube-system", "kube-public", "kube-node-lease", reserved.name()] {
        assert_eq!(send(creation(namespace), &reckless(Some(0))).await, Answer::default(), "{namespace}");
    }
}

#[tokio::test]
async fn an_exception_covers_one_policy_and_needs_an_owner_and_a_date_to_come() {
    let stage = warned().await;
    enforce(&stage).await;
    for (terms, flaw) in [
        ("expires=2999-01-01", "must read: expires="),
        ("owner=shop", "must read: expires="),
        ("expires=2999-13-01 owner=shop", "must read: expires="),
        ("expires=2999-01-01 owner=shop serviceAccount=ci:deployer", "must read: expires="),
        ("expires=2020-01-01 owner=shop", "expired on 2020-01-01: ask shop"),
        ("expires=2999-01-01 owner=shop serviceAccounts=ci:a,ci:deployer", "is only for the service accounts ci:a"),
    ] {
        except(&stage, "expires=2999-01-01 owner=shop@example.com").await;
        await_answer(&stage, &window(0), "the exception counts", Answer::is_silent).await;
        assert!(create(&stage, &classed("critical", window(0))).await.denies(CLASS));
        except(&stage, terms).await;
        await_answer(&stage, &window(0), terms, |it| it.denies(flaw)).await;
        assert_eq!(create(&stage, &window(300)).await, Answer::default(), "{terms}");
    }
    for (account, allowed) in [("ci:deployer", true), ("ci:deploy", false), ("shop:deployer", false)] {
        let request = creation(stage.name()).header("impersonate-user", format!("system:serviceaccount:{account}"));
        let answer = send(request.header("impersonate-group", "system:masters"), &window(0)).await;
        assert!(if allowed { answer.is_silent() } else { answer.denies("is only for") }, "{account}: {answer:?}");
    }
}

#[tokio::test]
async fn an_exception_expires_for_an_hpa_made_under_it_and_the_manual_finds_it() {
    let stage = warned().await;
    enforce(&stage).await;
    except(&stage, "expires=2999-01-01 owner=shop").await;
    await_answer(&stage, &window(0), "the exception counts", Answer::is_silent).await;
    stage.apply(window(0)).await;
    let edit = async || patch(&stage, "v2", "a", json!({"spec": {"maxReplicas": 9}})).await;
    assert_eq!(edit().await, Answer::default());

    let manual = read("../../docs/guides/admission.md");
    let list_expired = manual.split("```").find(|block| block.contains("awk")).unwrap().trim_start_matches("sh\n");
    let listed = format!("expired=$({list_expired})\ngrep -q \"^$NAMESPACE \" <<<\"$expired\"");
    stage.shell(&format!("{listed} && exit 1 || true")).await;

    // Once the controller has written its status, only the edit's own stamp can be past this date.
    eventually("the HPA has a status", async || {
        ensure!(stage.hpa_condition("a", "AbleToScale").await.is_some());
        Ok(())
    })
    .await;
    let expires = (Timestamp::now() + SignedDuration::from_secs(1)).strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    except(&stage, &format!("expires={expires} owner=shop")).await;
    eventually("the exception has expired", async || {
        let answer = edit().await;
        ensure!(answer.denies(&format!("expired on {expires}")), "{answer:?}");
        Ok(())
    })
    .await;
    stage.shell(&listed).await;
}

#[tokio::test]
async fn enforcing_everywhere_spares_only_a_namespace_that_asks_for_warnings() {
    let stage = warned().await;
    for mut binding in objects(&read("enforce-all/bindings.yaml")) {
        // Here, everywhere must mean this namespace.
        binding["spec"]["matchResources"]["namespaceSelector"]["matchLabels"] =
            json!({"kubernetes.io/metadata.name": stage.name()});
        stage.cluster.apply(binding).await;
    }
    for (hpa, policy) in fixtures().into_iter().filter_map(|(hpa, breaks)| Some((hpa, breaks?))) {
        await_answer(&stage, &hpa, "it is denied", |it| it.denies(&format!("{policy}-enforce-all"))).await;
    }
    set(&stage, "labels", "queuewake.dev/admission", Some("warn")).await;
    await_answer(&stage, &window(0), "it only warns", |it| it.refusal.is_none() && it.warnings.len() == 1).await;
}

/// The lab's API server cannot load these files, so they are held to the loader's rules and to the tested form.
#[test]
fn the_static_form_is_the_same_policies_under_reserved_names_with_their_hashes() {
    let mut sums = String::new();
    for (api, file) in
        [("policies.yaml", "queuewake.yaml"), ("enforce-all/bindings.yaml", "enforce-all/queuewake-enforce-all.yaml")]
    {
        let text = read(&format!("static/{file}"));
        assert_eq!(text.replace(".static.k8s.io", ""), read(api));
        for object in objects(&text) {
            let (metadata, spec) = (&object["metadata"], &object["spec"]);
            let mut names = [metadata.get("name"), spec.get("policyName")].into_iter().flatten();
            assert!(names.all(|name| name.as_str().unwrap().ends_with(".queuewake.dev.static.k8s.io")), "{object}");
            assert!(spec.get("paramKind").or(spec.get("paramRef")).is_none(), "{object}");
            assert_eq!(metadata["labels"]["app.kubernetes.io/version"], env!("CARGO_PKG_VERSION"));
            assert_eq!(metadata["annotations"]["queuewake.dev/owner"], "queuewake");
            match spec.pointer("/matchConstraints/resourceRules").and_then(Value::as_array) {
                Some(rules) => assert!(rules.iter().all(|it| it["resources"] == json!(["horizontalpodautoscalers"]))),
                None => assert_eq!(spec["validationActions"][1], "Audit"),
            }
        }
        let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
        sums.extend(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
        sums += &format!("  {file}\n");
    }
    assert_eq!(read("static/SHA256SUMS"), sums);
}
