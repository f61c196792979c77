use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use regex::Regex;

use super::*;

fn selector(text: &str) -> Selector {
    text.parse().unwrap_or_else(|error| panic!("{text:?}: {error}"))
}

#[test]
fn every_spelling_has_one_canonical_form() {
    for (text, canonical) in [
        ("", ""),
        (" \t", ""),
        ("a==b", "a=b"),
        (" a in( b ) ", "a=b"),
        ("a notin (b,b)", "a!=b"),
        ("z , a = 1,z", "a=1,z"),
        ("a in (c,,b)", "a in (,b,c)"),
        ("a in ()", "a="),
        ("a=,b!=", "a=,b!="),
        ("! a", "!a"),
        ("in in (in,notin)", "in in (in,notin)"),
        ("a>007,a<9", "a>7,a<9"),
        ("app.kubernetes.io/Part_of=A.b-c", "app.kubernetes.io/Part_of=A.b-c"),
    ] {
        assert_eq!(selector(text).to_string(), canonical);
        assert_eq!(selector(text), selector(canonical));
    }
}

#[test]
fn a_bad_selector_is_refused_with_the_cause() {
    for (text, cause) in [
        ("a,", "expected a label key, found the end"),
        (",a", "expected a label key"),
        ("=a", "expected a label key"),
        ("!a=b", "expected ',' or the end, found \"=b\""),
        ("a===b", "expected ',' or the end"),
        ("a=b c", "expected ',' or the end"),
        ("a inside (b)", "expected one of"),
        ("a in b", "expected '('"),
        ("a in (b", "expected ',' or ')', found the end"),
        ("a>b", "a whole number"),
        ("a>-1", "a whole number"),
        ("a<99999999999999999999", "a whole number"),
        ("signal=bull:orders", "\"bull:orders\" is not a label value"),
        ("a=é", "not a label value"),
        (&format!("a={}", "b".repeat(64)), "not a label value"),
        ("-a", "not a label key"),
        ("Example.com/a", "not a label key"),
        ("a/b/c", "not a label key"),
        ("/a", "not a label key"),
        (&" ".repeat(4097), "4097 bytes long, and the limit is 4096"),
    ] {
        let error = text.parse::<Selector>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text:?}: {error}");
    }
    assert!(selector(&" ".repeat(4096)).is_empty());
}

#[test]
fn operators_match_as_in_kubernetes() {
    let labels = BTreeMap::from([("a", "x"), ("n", "5"), ("empty", "")]);
    let matches = |text| selector(text).matches(|key| labels.get(key).copied());
    for text in ["", "a=x", "a!=y", "b!=x", "b notin (x,)", "a in (x,y),!b", "empty", "empty=", "n>4,n<6"] {
        assert!(matches(text), "{text}");
    }
    for text in ["a=y", "a!=x", "b=", "b", "!empty", "a=x,a=y", "n>5", "n<5", "a>0", "b<1"] {
        assert!(!matches(text), "{text}");
    }
}

#[test]
fn only_equality_and_sets_restrict_the_values_of_a_key() {
    let selector = selector("a in (y,x),b!=x,c,d in (p,q,r),d=q");
    assert_eq!(selector.values_of("a").unwrap(), ["x", "y"]);
    assert_eq!(selector.values_of("d").unwrap(), ["q"]);
    assert_eq!(["b", "c", "e"].map(|key| selector.values_of(key)), [None; 3]);
}

fn expression(key: &str, operator: &str, values: &[&str]) -> LabelSelectorRequirement {
    let values = Some(values.iter().map(|value| value.to_string()).collect());
    LabelSelectorRequirement { key: key.into(), operator: operator.into(), values }
}

#[test]
fn a_spec_with_the_wrong_operator_or_values_is_refused() {
    for bad in [("In", &[][..]), ("NotIn", &[]), ("Exists", &["x"]), ("in", &["x"]), ("In", &["a,b"])] {
        let spec = LabelSelector { match_expressions: Some(vec![expression("a", bad.0, bad.1)]), match_labels: None };
        assert!(Selector::try_from(&spec).is_err(), "{bad:?}");
    }
}

fn keys() -> impl Strategy<Value = &'static str> {
    select(&["a", "b", "in", "x.io/a"][..])
}

fn values() -> impl Strategy<Value = &'static str> {
    select(&["", "x", "y", "notin"][..])
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(256))]

    #[test]
    fn a_request_means_what_its_spec_means(
        equal in btree_map(keys(), values(), 0..2),
        rules in vec((keys(), 0..4, vec(values(), 1..4)), 0..4),
        labels in btree_map(keys(), values(), 0..4),
    ) {
        let mut expected = equal.iter().all(|(key, value)| labels.get(key) == Some(value));
        let mut parts: Vec<_> = equal.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut expressions = Vec::new();
        for (key, kind, values) in rules {
            let (list, is_listed) = (values.join(","), labels.get(key).is_some_and(|value| values.contains(value)));
            let (rule, text, holds) = match kind {
                0 => (expression(key, "In", &values), format!("{key} in ({list})"), is_listed),
                1 => (expression(key, "NotIn", &values), format!("{key} notin ({list})"), !is_listed),
                2 => (expression(key, "Exists", &[]), key.to_owned(), labels.contains_key(key)),
                _ => (expression(key, "DoesNotExist", &[]), format!("!{key}"), !labels.contains_key(key)),
            };
            expressions.push(rule);
            parts.insert(0, text);
            expected &= holds;
        }
        let match_labels = Some(equal.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
        let from_spec = Selector::try_from(&LabelSelector { match_labels, match_expressions: Some(expressions) })?;
        prop_assert_eq!(&from_spec, &selector(&parts.join(",")));
        prop_assert_eq!(from_spec.matches(|key| labels.get(key).copied()), expected);
    }
}

/// The syntax as one regular expression, without the limits on length.
static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    let (name, label) = ("[A-Za-z0-9](?:[-_.A-Za-z0-9]*[A-Za-z0-9])?", "[a-z0-9](?:[-a-z0-9]*[a-z0-9])?");
    let (key, value) = (format!(r"(?:{label}(?:\.{label})*/)?{name}"), format!("~(?:{name})?~"));
    let test = format!(r"~(?:==?|!=){value}|~[<>]~[0-9]+|[ \t\r\n]+(?:not)?in~\({value}(?:,{value})*\)");
    let requirement = format!("~(?:!~{key}|{key}(?:{test})?)~");
    Regex::new(&format!("^(?:~|{requirement}(?:,{requirement})*)$").replace('~', r"[ \t\r\n]*")).unwrap()
});

#[test]
fn fuzz_selector() {
    let examples = &["signal=orders", "x.io/a in (b,,c), !d", "a!=b,n>7,in notin (in),c"];
    let words = "a A 7 in notin ( ) , = ! > < / . - _ +";
    queuewake_fuzz::Inputs { examples, words }.check_text(|text| {
        let parsed = text.parse::<Selector>();
        // The shortest thing that can be too long is a number of 19 digits.
        let is_short = text.split([',', ' ']).all(|word| word.len() < 19);
        if parsed.is_ok() || is_short {
            assert_eq!(parsed.is_ok(), GRAMMAR.is_match(text), "{parsed:?}");
        }
        let Ok(parsed) = parsed else { return false };
        assert_eq!(parsed.is_empty(), text.trim().is_empty());
        assert_eq!(Selector::new(parse::requirements(&parsed.to_string()).unwrap()), Ok(parsed));
        true
    });
}
