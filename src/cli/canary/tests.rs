use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::report::CanaryReport;
use super::{all_passed, html, json, markdown, prose, text, wait};
use crate::api::Phase;
use crate::cli::output;
use crate::runtime::canary::{Bounds, Evidence, Run, UNBOUNDED};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// A minute's run with one wake, as the API server returns it.
fn policy(phase: Phase) -> Value {
    let mut run = Run::begin(1, START, Default::default());
    run.observed_until = START + SignedDuration::from_secs(60);
    run.verdict = Some(phase).filter(|phase| phase.is_verdict());
    run.cold_starts.add(Bounds::exactly(6.2));
    (0..=60).for_each(|second| run.series.add(second.into(), 1, Bounds { low: 1.0, high: 2.0 }));
    let wake = json!({
        "hpa": "orders", "trigger": "Direct", "outcome": "Completed", "raisedAt": "2027-01-15T08:00:10.000000Z",
        "summary": "woke", "coldStartSeconds": 6.2,
        "timeline": {"workSeen": -0.04, "podCreated": 0.1, "scheduled": 0.2, "started": 5.2, "ready": 6.2},
    });
    run.wakes.push(serde_json::from_value(wake).unwrap());
    let mut evidence = Evidence::new("orders");
    evidence.run = (phase != Phase::Baseline).then_some(run);
    let mut status = json!({
        "observedGeneration": 1, "phase": phase, "message": "all is well", "nextStep": "Go on.", "evidence": evidence,
        "baseline": {
            "observedSeconds": 7200, "busyPeriods": 12, "oldestAgeP95Seconds": 1.5, "replicaHoursPerDay": 24,
            "idleHoursPerDay": 20, "wakesPerDay": 144, "savingPerDay": 2.4,
        },
    });
    if phase != Phase::Baseline {
        status["checks"] = json!([
            {"name": "AgeAgainstBaseline", "result": "Pass", "observed": "7s", "limit": "31.5s", "baseline": "1.5s", "samples": 1},
            {"name": "Saving", "result": "Skipped", "message": "no cost is set"},
        ]);
        status["measures"] = json!({
            "elapsedSeconds": 60, "idleSeconds": 45, "blindSeconds": 0, "replicaHours": 0.004, "replicaHoursPerDay": 6,
            "wakes": 1, "shortSleeps": 0, "drainedPerSecond": 2, "sloLeftSeconds": 23.8,
        });
    }
    json!({
        "metadata": {"namespace": "shop", "name": "orders", "uid": "a", "generation": 1},
        "spec": {"hpa": "orders", "slo": "30s", "duration": "2m"},
        "status": status,
    })
}

fn report(policy: &Value) -> CanaryReport {
    CanaryReport::new(&serde_json::from_value(policy.clone()).unwrap(), START + SignedDuration::from_secs(61))
}

fn passed_but(changes: &[(&str, Value)]) -> CanaryReport {
    let mut policy = policy(Phase::Passed);
    for (pointer, value) in changes {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        policy.pointer_mut(parent).unwrap()[key] = value.clone();
    }
    report(&policy)
}

fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn the_terminal_gets_the_verdict_its_evidence_and_the_next_step() {
    let expected = "\
CanaryPolicy shop/orders
HPA orders, SLO 30s, ran for 1m from 2027-01-15 08:00:00 UTC

Passed: all is well

CHECK                RESULT   OBSERVED   LIMIT   BASELINE   SAMPLES
AgeAgainstBaseline   Pass     7s         31.5s   1.5s       1

Measures
  Idle time                          45s, 75% of the run
  Replica-hours                      0.004, or 6 a day against the baseline's 24
  Drain rate                         2 a second
  SLO left after a cold start        23.8s
  Sleeps shorter than a cold start   0 of 1

Baseline
  Recorded           2h
  Busy periods       12
  p95 of peak ages   at least 1.5s
  Replica-hours      24 a day

Skipped
  Saving   no cost is set

Next step: Go on.
";
    assert_eq!(text::report(&passed_but(&[]), false), expected);
    let coloured = text::report(&passed_but(&[]), true);
    assert_has(&coloured, &["\x1b[1m\x1b[32mPassed\x1b[0m", "\x1b[1m\x1b[32mPass\x1b[0m"]);
    assert_eq!(regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().replace_all(&coloured, ""), expected);
}

#[test]
fn before_the_run_it_says_what_sleeping_would_save() {
    let reports = [report(&policy(Phase::Baseline))];
    for shown in [text::report(&reports[0], false), markdown::document(&reports), html::page(&reports)] {
        assert_has(&shown, &["no verdict yet", "What sleeping would save", "20 hours a day", "144 a day", "2.4 a day"]);
    }
}

#[test]
fn only_a_current_and_readable_pass_counts_as_passed() {
    let refused = json!([{
        "type": "Finished", "status": "False", "reason": "EvidenceUnreadable", "message": "too new",
        "lastTransitionTime": "2027-01-15T08:00:00Z",
    }]);
    for (pointer, value, problem, words) in [
        ("/status", json!(null), "NoStatus", "queuewake may not be running"),
        ("/status", json!({}), "NoStatus", "queuewake may not be running"),
        ("/metadata/generation", json!(2), "Outdated", "earlier spec"),
        ("/status/observedGeneration", json!(null), "Outdated", "earlier spec"),
        ("/status/evidence", json!(null), "Unreadable", "damaged"),
        ("/status/evidence/run", json!(7), "Unreadable", "damaged"),
        ("/status/evidence/run/verdict", json!("Failed"), "Unreadable", "damaged"),
        ("/status/evidence/version", json!(99), "Unreadable", "version 99"),
        ("/status/phase", json!("Excellent"), "Unreadable", "cannot decode"),
        ("/spec/slo", json!("soon"), "Unreadable", "cannot decode"),
        ("/status/conditions", refused, "Unreadable", "too new"),
    ] {
        let reports = [passed_but(&[(pointer, value)])];
        let shown = &json::document(&reports)["policies"][0];
        assert!(!all_passed(&reports), "{pointer}");
        assert_eq!([&shown["problem"], &shown["phase"], &shown["checks"]], [&json!(problem), &json!(null), &json!([])]);
        assert_has(&text::report(&reports[0], false), &["No verdict: ", words]);
    }
    assert!(!all_passed(&[]));
    for phase in Phase::ALL {
        assert_eq!(all_passed(&[passed_but(&[]), report(&policy(phase))]), phase == Phase::Passed);
    }
}

#[test]
fn a_run_that_is_no_longer_saved_points_at_the_adapter() {
    let running = policy(Phase::Running);
    assert_eq!(prose::progress(&report(&running)), "shop/orders: all is well: 50% done, 1 of 5 wakes");
    let later = CanaryReport::new(&serde_json::from_value(running).unwrap(), START + SignedDuration::from_mins(11));
    assert_eq!(later.message, "nothing was saved for 10m: queuewake may not be running");
}

#[test]
fn deleting_or_replacing_a_policy_ends_the_wait_without_a_pass() {
    let running = || vec![report(&policy(Phase::Running))];
    assert!(!wait::is_over(&wait::with_deleted(running(), running())));
    assert!(all_passed(&wait::with_deleted(running(), vec![passed_but(&[])])));
    let (uid, name) = (("/metadata/uid", json!("b")), ("/metadata/name", json!("other")));
    for now in [vec![], vec![passed_but(std::slice::from_ref(&uid))], vec![passed_but(&[uid, name])]] {
        let reports = wait::with_deleted(running(), now);
        assert!(wait::is_over(&reports) && !all_passed(&reports));
        assert_eq!(reports[0].state.name(), "Deleted");
    }
}

#[test]
fn text_from_the_cluster_is_escaped_in_each_format() {
    let odd = json!("<b>|*x*\n\x1b[2J\u{202e}");
    let fields = ["/metadata/name", "/spec/hpa", "/status/message", "/status/nextStep", "/status/checks/1/message"];
    let cells = ["/status/checks/0/name", "/status/checks/0/observed", "/status/checks/1/name"];
    let mut changes: Vec<_> = fields.into_iter().chain(cells).map(|pointer| (pointer, odd.clone())).collect();
    changes.push(("/status/evidence/run/wakes/0/outcome", json!("TimedOut")));
    changes.push(("/status/evidence/run/wakes/0/stuck", json!({"reason": odd, "message": odd})));
    let reports = [passed_but(&changes), passed_but(&changes)];
    let (page, markdown) = (html::page(&reports[..1]) + &html::page(&reports), markdown::document(&reports));
    let json = output::json(&json::document(&reports)).unwrap();
    for shown in [&text::report(&reports[0], false), &text::list(&reports), &markdown, &page, &json] {
        assert!(!shown.contains(['\x1b', '\u{202e}']) && !shown.contains("x*\n"), "{shown}");
    }
    assert!(page.contains("&lt;b&gt;|*x*") && !page.contains("<b>|"), "{page}");
    assert!(markdown.contains(r"\<b\>\|\*x\*") && !markdown.contains("<b>"), "{markdown}");
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["policies"][0]["message"], odd);
}

#[test]
fn the_json_has_the_documented_fields() {
    fn keys(value: &Value) -> Vec<&String> {
        match value {
            Value::Object(fields) => fields.iter().flat_map(|(key, value)| [vec![key], keys(value)].concat()).collect(),
            Value::Array(items) => items.iter().take(1).flat_map(keys).collect(),
            _ => Vec::new(),
        }
    }
    let manual = include_str!("../../../docs/reference/cli.md").split_once("## `queuewake canary report`").unwrap().1;
    let example = manual.split_once("```json").unwrap().1.split_once("```").unwrap().0;
    let (example, document) = (serde_json::from_str(example).unwrap(), json::document(&[passed_but(&[])]));
    let [mut documented, mut printed] = [&example, &document].map(keys);
    documented.sort();
    printed.sort();
    assert_eq!(printed, documented);
}

#[test]
fn the_chart_shows_what_is_not_known() {
    let whole = html::page(&[passed_but(&[])]);
    assert_has(&whole, &["SLO 30s</text>", "<title>start 5s</title>", "cold-start limit 7.5s"]);
    for absent in ["no fresh reading", "no upper bound", "were kept", "Failed", "<script", "://"] {
        assert!(!whole.contains(absent), "{absent}");
    }
    let point = |high: f64| json!({"replicas": [0, 1], "age": {"low": 3.0, "high": high}});
    let reports =
        [passed_but(&[("/status/evidence/run/series/points", json!([point(4.0), null, null, point(UNBOUNDED)]))])];
    assert_has(
        &html::page(&reports),
        &["2s to 6s: no fresh reading", "8s to 1m: no fresh reading", "6s to 8s: 3s or more"],
    );
    assert_eq!(json::document(&reports)["policies"][0]["series"]["points"][3]["ageAtMostSeconds"], json!(null));
}

#[test]
fn the_waterfall_shows_failed_wakes_and_counts_omitted_ones() {
    let reports = [passed_but(&[
        ("/status/evidence/run/wakes/0/outcome", json!("Abandoned")),
        ("/status/evidence/run/wakes/0/stuck", json!({"reason": "Unschedulable", "message": "no room"})),
        ("/status/evidence/run/coldStarts/low", json!([[40, 6.2, 6.2]])),
    ])];
    let parts = ["<rect class=\"failed\"", "Failed: Abandoned (Unschedulable: no room)", "Only 1 of the 40 wakes"];
    assert_has(&html::page(&reports), &parts);
    assert_eq!(json::document(&reports)["policies"][0]["wakesOmitted"], 39);
}

#[test]
fn extreme_numbers_still_draw() {
    for (pointer, value) in [
        ("series", json!({"stepSeconds": 0, "points": [null]})),
        (
            "series",
            json!({"stepSeconds": u32::MAX, "points": [{"replicas": [u32::MAX, 0], "age": {"low": 1e300, "high": -1}}]}),
        ),
        ("wakes/0/timeline", json!({})),
        ("wakes/0/timeline", json!({"workSeen": -1e308, "podCreated": 1e308})),
        ("observedUntil", json!("1970-01-01T00:00:00Z")),
    ] {
        let page = html::page(&[passed_but(&[(&format!("/status/evidence/run/{pointer}"), value)])]);
        assert!(page.contains("</svg>") && !page.contains("NaN") && !page.contains("\"inf"), "{page}");
    }
}
