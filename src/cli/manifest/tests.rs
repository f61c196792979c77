use proptest::prelude::*;
use secrecy::ExposeSecret;
use serde_json::json;

use super::*;
use crate::api::{QueueBroker, QueueSignal};
use crate::cli::output::{self, is_unprintable, printable};

const SIGNAL: &str = "apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata: {name: orders}
spec:
  broker: main
  source: {redisList: {keys: [orders]}}
";

fn manifests(text: impl AsRef<[u8]>, problems: &mut Problems) -> Manifests {
    Manifests::new(object::parse("f.yaml", text.as_ref(), problems), None)
}

/// The keys of the signals, or the problems.
fn load(text: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let mut problems = Problems::default();
    let manifests = manifests(text, &mut problems);
    manifests.decode::<QueueBroker>(&mut problems);
    manifests.secrets(&[Key::new("default", "login")].into(), &mut problems);
    let signals = manifests.decode::<QueueSignal>(&mut problems);
    problems.into_result().map_err(|problems| problems.to_string())?;
    Ok(signals.iter().map(|(_, signal)| Key::of(signal).to_string()).collect())
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, expected: &str) {
    let problems = load(text).unwrap_err();
    assert!(problems.contains(expected), "expected {expected:?} in: {problems}");
}

fn secret(body: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: login}}\n{body}\n")
}

fn value(text: &str) -> Value {
    yaml::parse(text).unwrap().remove(0).value
}

#[test]
fn scalars_mean_what_they_do_to_kubectl() {
    assert_eq!(value("[no, Y, on, 'no', ~, Null]"), json!([false, true, true, "no", null, null]));
    assert_eq!(value("[010, 0o10, 0x1F, 0b11, 1_000, +1, -0x2, 09]"), json!([8, 8, 31, 3, 1000, 1, -2, 9]));
    assert_eq!(value("[2.0, 1e3, .5, 1.2.3, 1:30, 30s, -inf]"), json!([2, 1000, 0.5, "1.2.3", "1:30", "30s", "-inf"]));
    assert_eq!(value("[2030-01-31, !!str 1, !!int '1', !!binary aGk=]"), json!(["2030-01-31", "1", 1, "hi"]));
    assert_eq!(value("{1: a, y: b}"), json!({"1": "a", "true": "b"}));
}

#[test]
fn merges_apply_in_kubectls_order() {
    let merged = value("[&a {k: 1, l: 1}, &b {k: 2, m: 2}, {<<: [*a, *b], l: 3}, {k: 3, <<: *a}]");
    assert_eq!((&merged[2], &merged[3]), (&json!({"k": 1, "l": 3, "m": 2}), &json!({"k": 1, "l": 1})));
}

#[test]
fn nesting_stops_at_64_levels_however_it_is_reached() {
    let nest = |depth, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(yaml::parse(&nest(64, "1")).is_ok());
    let through_alias = format!("[&a {}, {}]", nest(40, "1"), nest(40, "*a"));
    for text in [nest(65, "1"), nest(100_000, "1"), "- ".repeat(100_000), through_alias] {
        assert_refused(text, "limit of 64 levels");
    }
}

#[test]
fn aliases_expand_only_so_far() {
    let levels = (1..12).map(|n| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9)));
    assert_refused(format!("l0: &l0 x\n{}", levels.collect::<String>()), "limit of 250000 values or 16 MiB");
    assert_refused(format!("[&a {}, {}]", "x".repeat(100_000), "*a,".repeat(200)), "limit of 250000 values or 16 MiB");
    assert_refused("&a [*a]", "inside its own anchor");
}

#[test]
fn all_problems_come_at_once_each_with_file_object_and_field() {
    let first = SIGNAL.replace("broker: main", "broker: main\n  lingre: 5s\n  recovery: 1d\n  wake: hpa");
    let second = SIGNAL.replace("name: orders", "name: refunds").replace("[orders]", "[]");
    assert_eq!(
        load(format!("{first}---\n{second}")).unwrap_err(),
        "4 problems in the input:
  f.yaml:1: QueueSignal default/orders: spec.lingre: unknown field: did you mean linger?
  f.yaml:1: QueueSignal default/orders: spec.wake: must be one of Direct, HPA, Always: did you mean HPA?
  f.yaml:1: QueueSignal default/orders: spec.recovery: write a duration from 0s to 8760h with the units h, m, s or ms, such as 90s or 1h30m
  f.yaml:11: QueueSignal default/refunds: spec.source.redisList.keys: must not be empty"
    );
    assert_refused("a\n---\n".repeat(60), "and 10 more");
}

#[test]
fn an_object_is_never_lost_in_silence() {
    for (text, expected) in [
        (SIGNAL.replace("v1alpha1", "v1"), "apiVersion: write queuewake.dev/v1alpha1"),
        (SIGNAL.replace(".dev", ".io"), "apiVersion: write queuewake.dev/v1alpha1"),
        (SIGNAL.replace("QueueSignal", "Queuesignals"), "did you mean QueueSignal?"),
        (SIGNAL.replace("QueueSignal", "Worker"), "write one of QueueBroker, QueueSignal, CanaryPolicy"),
        (SIGNAL.replace("kind:", "Kind:"), "kind: required"),
        (format!("{SIGNAL}---\n{SIGNAL}"), "f.yaml:8: QueueSignal default/orders: also defined at f.yaml:1"),
        (format!("{SIGNAL}apiVersion: v1\nkind: Service\n"), "put a line with --- between objects"),
        (format!("{SIGNAL}  broker: other\n"), "spec.broker: written twice"),
        ("{apiVersion: v1, kind: List, item: []}".into(), "items: required"),
        ("{apiVersion: v1, kind: List, items: [1]}".into(), "f.yaml:1 items[0]: not a Kubernetes object"),
        (format!("{}\n{{\"kind\": }}", value(SIGNAL)), "f.yaml:2:10: not valid JSON"),
        (SIGNAL.replace("main", "{{ .Values.broker }}"), "render it first"),
    ] {
        assert_refused(text, expected);
    }
}

#[test]
fn damage_from_pasting_is_refused_with_a_line() {
    assert_refused(format!("```yaml\n{SIGNAL}```\n"), "f.yaml:1:1: ");
    assert_refused(SIGNAL.replacen(' ', "\u{a0}", 1), "f.yaml:2:");
    assert_refused(format!("// A note\n{SIGNAL}"), "f.yaml:2:");
}

#[test]
fn what_is_written_reads_back_the_same() {
    let texts =
        ["no", "010", "1e3", "0X1F", "1_0", "1:30", "2030-01-31", "~", "", " a", "a: b", "a #b", "a\nb", "\u{202e}"];
    for text in texts {
        let object = json!({"name": text, "keys": [text], "tls": {}});
        let written = output::yaml(&object).unwrap();
        assert!(!written.replace('\n', "").contains(is_unprintable), "{written}");
        assert_eq!(value(&written), object);
    }
}

#[test]
fn the_limit_on_values_counts_what_aliases_copy_in_every_document() {
    let document = format!("---\n[&a [{}], {}]\n", "1,".repeat(1000), "*a,".repeat(200));
    assert_refused(document.repeat(10), "limit of 2000000 values");
}

#[test]
fn items_make_a_list_whatever_its_kind() {
    assert_eq!(load(json!({"kind": "list", "items": [value(SIGNAL)]}).to_string()).unwrap(), ["default/orders"]);
}

#[test]
fn what_is_not_asked_for_is_not_checked() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: A, labels: {a: 1, a: 2}}\n";
    let encrypted = secret("data: {a: 'ENC[x]'}\nsops: {}").replace("login", "unused");
    assert_eq!(load(format!("{pod}---\n{pod}---\n{encrypted}---\n{SIGNAL}")).unwrap(), ["default/orders"]);
}

#[test]
fn another_encoding_needs_a_byte_order_mark() {
    let latin1 = |text: String| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(load(utf16(&format!("\u{feff}{SIGNAL}"))).unwrap(), ["default/orders"]);
    assert_refused(utf16(SIGNAL), "f.yaml: line 1 is not UTF-8");
    assert_refused(latin1(SIGNAL.replace("[orders]", "[café]")), "f.yaml: line 6 is not UTF-8");
}

#[test]
fn an_object_with_no_namespace_joins_the_one_that_the_others_name() {
    let signal = |metadata: &str| SIGNAL.replace("name: orders", metadata) + "---\n";
    let (shop, bank) = (signal("name: a, namespace: shop"), signal("name: a, namespace: bank"));
    assert_eq!(load(format!("{shop}{SIGNAL}")).unwrap(), ["shop/a", "shop/orders"]);
    assert_eq!(load(format!("{shop}{bank}{SIGNAL}")).unwrap(), ["shop/a", "bank/a", "default/orders"]);
    assert_eq!(load(format!("{shop}{}", signal("name: a"))).unwrap(), ["shop/a", "default/a"]);
    let secret = secret("").replace("login", "login, namespace: bank") + "---\n";
    assert_eq!(load(format!("{secret}{SIGNAL}")).unwrap(), ["bank/orders"]);
    assert_eq!(load(format!("{secret}{shop}{SIGNAL}")).unwrap(), ["shop/a", "shop/orders"]);
}

#[test]
fn string_data_wins_over_data() {
    let mut problems = Problems::default();
    let manifests = manifests(secret("data: {a: \"b2\\nxk\\n\", b: b2xk}\nstringData: {b: new}"), &mut problems);
    let secrets = manifests.secrets(&[Key::new("default", "login")].into(), &mut problems);
    let data = &secrets["default"]["login"];
    assert_eq!([data["a"].expose_secret(), data["b"].expose_secret()], [b"old", b"new"]);
}

#[test]
fn no_problem_quotes_a_value() {
    for (text, expected) in [
        (secret("data: {password: 7734!}"), "data.password: must be base64"),
        (secret("stringData: {password: 7734}"), "stringData.password: must be text, but is a number: put quotes"),
        (secret("stringdata: {password: a7734}"), "did you mean stringData?"),
        (secret("stringData: password=7734"), "stringData: must be a mapping"),
        (secret("stringData: {password: *7734}"), "f.yaml:4:24: an unknown alias"),
        (secret("stringData: {password: \"7734}"), "not valid YAML"),
        (secret("stringData: {password: @7734}"), "put quotes around it"),
        (secret("stringData: {password: 7734e999}"), "only finite numbers"),
        (secret("stringData: {password: !!bool 7734}"), "its tag"),
        (SIGNAL.replace("broker: main", "broker: redis://:7734@host"), "spec.broker: write the name of a QueueBroker"),
        (SIGNAL.replace("keys: [orders]", "keys:redis://:7734@host"), "redisList.keys…: unknown field: put a space"),
        (SIGNAL.replace("keys: [orders]", "url:redis://:7734@host"), "redisList: has an unknown key with no value"),
        (
            SIGNAL.replace("keys: [orders]", "url: redis://:a,7734@host:1"),
            "redisList: has an unknown key with no value",
        ),
        (SIGNAL.replace("keys: [orders]", "password: a,7734"), "redisList: has an unknown key with no value"),
        (secret("stringData: {password: {x7734, x7734}}"), "written twice"),
    ] {
        let problems = load(text).unwrap_err();
        assert!(problems.contains(expected) && !problems.contains("7734"), "{expected}: {problems}");
    }
}

#[test]
fn control_characters_are_escaped() {
    assert_eq!(printable("a\u{1b}[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    assert_refused(format!("{SIGNAL}  \"\\e[2J\": 1"), r"spec.\u{1b}[2J: unknown field");
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(64))]

    #[test]
    fn a_damaged_file_is_read_or_refused_by_name(at in 0..SIGNAL.len(), cut in 0..8_usize, junk in "[\\[\\]{}&*!:,\"\n a1-]{0,4}") {
        let text = format!("{}{junk}{}", &SIGNAL[..at], &SIGNAL[(at + cut).min(SIGNAL.len())..]);
        match load(text) {
            Ok(signals) => prop_assert_eq!(signals.len(), 1),
            Err(problems) => prop_assert!(problems.contains("f.yaml:"), "{problems}"),
        }
    }
}

#[test]
fn fuzz_manifest() {
    let examples = &[
        SIGNAL,
        "apiVersion: v1\nkind: SecretList\nitems:\n- &a {stringData: {password: 'hunter2'}}\n- {<<: *a, type: !!str 1}\n",
        r#"{"apiVersion": "v1", "kind": "Pod", "spec": [1, -2.5, null, true, "\u00e9\n\ud83d\ude00"]} {"kind": "List"}"#,
        "apiVersion: v1\nkind: Pod\na: |\n  hunter2\n? b\n: [0x1F, no, !!binary aGk=] # c\n---\n",
    ];
    let words = r#"{ } [ ] , : - ? " ' \ # &a *a << !! | > --- ... % 0 . e _ ~ items kind"#;
    queuewake_fuzz::Inputs { examples, words }.check_bytes(|file| {
        let mut problems = Problems::default();
        let manifests = manifests(file, &mut problems);
        assert!(manifests.objects.iter().all(|object| !object.kind.is_empty() && !object.key.namespace.is_empty()));
        let problems = problems.into_result().err().map(|problems| problems.to_string());
        if let Some(problems) = &problems {
            assert!(problems.contains("f.yaml") && !problems.replace('\n', "").contains(is_unprintable), "{problems}");
        }
        match files::decode(file).map(|text| yaml::parse(&text)) {
            Ok(Ok(documents)) => documents.iter().for_each(|document| survives_as_json(&document.value)),
            Ok(Err(error)) => assert!(!error.problem.contains("hunter2"), "{error:?}"),
            Err(_) => assert!(problems.is_some()),
        }
        problems.is_none()
    });
}

/// What kubectl prints of a document reads as the same document.
fn survives_as_json(document: &Value) {
    let json = json!([document]).to_string();
    if json.matches(['[', '{']).count() <= 64 {
        assert_eq!(&value(&json)[0], document);
    }
}
