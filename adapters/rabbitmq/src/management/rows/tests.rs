use serde_json::{Value, json};

use super::*;

/// `row` with one field replaced, or removed by a null.
fn with<T: serde::de::DeserializeOwned>(row: &Value, field: &str, value: &Value) -> T {
    let mut row = row.as_object().unwrap().clone();
    row.insert(field.into(), value.clone());
    row.retain(|_, value| !value.is_null());
    serde_json::from_str(&Value::from(row).to_string()).unwrap()
}

#[test]
fn totals_are_counts_only_when_complete_and_of_a_running_queue() {
    let row =
        json!({"name": "q", "type": "classic", "state": "running", "messages_ready": 2, "messages_unacknowledged": 1});
    let lasting = |kind| QueueTotals { kind, ready: 2, unacked: 1, leader: None, is_temporary: false };
    let counts = |kind| Ok(lasting(kind));
    let temporary = Ok(QueueTotals { is_temporary: true, ..lasting(QueueType::Classic) });
    for (field, value, expected) in [
        ("state", json!("flow"), counts(QueueType::Classic)),
        ("type", json!("quorum"), counts(QueueType::Quorum)),
        ("type", json!("stream"), Err(ErrorKind::WrongType)),
        ("type", json!("rabbit_mqtt_qos0_queue"), Err(ErrorKind::WrongType)),
        ("type", Value::Null, counts(QueueType::Classic)),
        ("type", json!(7), Err(ErrorKind::BadReply)),
        ("auto_delete", json!(true), temporary),
        ("exclusive", json!(true), temporary),
        ("arguments", json!({"x-expires": 1000}), temporary),
        ("state", json!("down"), Err(ErrorKind::Unavailable)),
        ("state", json!("minority"), Err(ErrorKind::Unavailable)),
        ("state", json!("crashed"), Err(ErrorKind::Unavailable)),
        ("state", json!("stopped"), Err(ErrorKind::Unavailable)),
        ("messages_ready", Value::Null, Err(ErrorKind::BadReply)),
        ("messages_ready", json!(""), Err(ErrorKind::BadReply)),
        ("messages_ready", json!(-1), Err(ErrorKind::BadReply)),
        ("messages_unacknowledged", Value::Null, Err(ErrorKind::BadReply)),
    ] {
        let found = with::<TotalsRow>(&row, field, &value).counts().map_err(|error| error.kind);
        assert_eq!(found, expected, "{field} = {value}");
    }
}

#[test]
fn a_head_is_given_only_where_its_stamp_is_that_of_the_oldest_waiting_message() {
    let row = json!({
        "name": "q", "consumers": 0, "messages_ready": 2, "messages_unacknowledged": 0,
        "head_message_timestamp": 1_800_000_000,
    });
    let clocks =
        RequestTime { asked: Instant::now(), ours: Timestamp::from_second(1_800_000_060).unwrap(), brokers: None };
    for (field, value, expected) in [
        ("effective_policy_definition", json!([]), Some(true)),
        ("arguments", json!({"x-expires": 1000}), Some(true)),
        ("arguments", json!({"x-max-priority": 3}), Some(false)),
        ("effective_policy_definition", json!({"max-length": 2}), Some(false)),
        ("messages_unacknowledged", json!(1), Some(false)),
        ("head_message_timestamp", json!(""), Some(false)),
        ("head_message_timestamp", Value::Null, Some(false)),
        ("consumers", Value::Null, None),
    ] {
        let statistics = with::<StatisticsRow>(&row, field, &value).statistics(clocks);
        assert_eq!(statistics.map(|statistics| statistics.head.is_some()), expected, "{field} = {value}");
    }
}

#[test]
fn a_queue_never_expires_only_if_its_arguments_and_its_policies_are_shown_and_have_no_lease() {
    let row = json!({"name": "q", "arguments": {"x-max-priority": 5}, "effective_policy_definition": {}});
    for (field, value, expected) in [
        ("arguments", json!({}), true),
        ("arguments", json!({"x-expires": 1000}), false),
        ("arguments", Value::Null, false),
        ("effective_policy_definition", json!([]), true),
        ("effective_policy_definition", json!({"expires": 1000}), false),
        ("effective_policy_definition", json!(""), false),
        ("effective_policy_definition", Value::Null, false),
    ] {
        assert_eq!(with::<StatisticsRow>(&row, field, &value).never_expires(), expected, "{field} = {value}");
    }
}

#[test]
fn fuzz_management_row() {
    let examples = &[
        r#"{"name": "q", "type": "classic", "state": "running", "messages_ready": 2, "messages_unacknowledged": 0}"#,
        r#"{"name": "q", "type": "quorum", "members": ["a"], "messages_ready": 0, "messages_unacknowledged": 1}"#,
        r#"{"name": "q", "type": "quorum", "state": ["down"], "messages_ready": 0, "messages_unacknowledged": 0}"#,
        r#"{"name": "q", "consumers": 1, "messages_ready": 2, "messages_unacknowledged": 0, "arguments": {},
            "head_message_timestamp": 1800000000, "effective_policy_definition": [], "message_stats": {"publish": 7}}"#,
    ];
    let words = r#"{ } [ ] , : " 0 9 - . e9 null "" "x-expires":1 "x-max-length":1 "expires":1 "down" "stream""#;
    queuewake_fuzz::Inputs { examples, words }.check_bytes(|row| {
        let Ok(tree @ Value::Object(_)) = serde_json::from_slice(row) else { return false };
        let totals = serde_json::from_slice(row).is_ok_and(|row| totals_match_the_json(&row, &tree));
        totals | serde_json::from_slice(row).is_ok_and(|row| statistics_match_the_json(&row, &tree))
    });
}

/// Counts, which may be zero, are given only if the queue runs and the JSON has both.
fn totals_match_the_json(row: &TotalsRow, tree: &Value) -> bool {
    let is_running =
        tree["state"].is_null() || ["running", "idle", "flow", "live"].iter().any(|state| tree["state"] == *state);
    let is_untyped = tree.get("type").is_none() && tree["arguments"]["x-queue-type"] != "stream";
    let is_readable = is_running && (is_untyped || tree["type"] == "classic" || tree["type"] == "quorum");
    let written = tree["messages_ready"].as_u64().zip(tree["messages_unacknowledged"].as_u64());
    let counts = row.counts().ok().map(|counts| (counts.ready, counts.unacked));
    assert_eq!(counts, written.filter(|_| is_readable));
    assert_eq!(row.only_member(), tree["members"][0].as_str().filter(|_| tree["members"].get(1).is_none()));
    counts.is_some()
}

fn statistics_match_the_json(row: &StatisticsRow, tree: &Value) -> bool {
    let clocks =
        RequestTime { asked: Instant::now(), ours: Timestamp::from_second(1_800_000_060).unwrap(), brokers: None };
    let statistics = row.statistics(clocks);
    assert_eq!(statistics.as_ref().map(|statistics| statistics.consumers), tree["consumers"].as_u64());
    let Some(statistics) = statistics else { return false };
    let sets = |key: &str| {
        tree["arguments"].get(format!("x-{key}")).or(tree["effective_policy_definition"].get(key)).is_some()
    };
    if let (Some(published), Some(counters)) = (statistics.published, tree["message_stats"].as_object()) {
        assert_eq!(counters["publish"], published);
    }
    assert!(!(statistics.never_expires && sets("expires")));
    if let Some(head) = statistics.head {
        assert!(tree["messages_ready"] == head.ready && tree["messages_unacknowledged"] == 0 && !sets("max-length"));
        assert!(head.age.as_secs() <= 800_000_060, "no stamp is from before 2001");
    }
    true
}
