//! Replies that one healthy node cannot be made to give, from a stand-in for the management API under a path prefix.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use parking_lot::Mutex;
use queuewake_core::{Broker, ErrorKind};
use queuewake_lab::{ensure, eventually};
use queuewake_rabbitmq::RabbitMq;
use serde_json::{Value, json};

use crate::fixture::{client, counts, matching, query, read, read_all};
use crate::hints::Follower;

/// `reply` gets the path after `/api/`, with `?totals` or `?statistics` on requests for those. `None` never answers.
async fn stand_in(reply: impl Fn(&str) -> Option<Response> + Clone + Send + Sync + 'static) -> RabbitMq {
    let answer = async move |uri: Uri| {
        let kind = match uri.query().unwrap_or_default() {
            query if query.contains("enable_queue_totals=true") => "?totals",
            query if query.contains("disable_stats=true") => "",
            _ => "?statistics",
        };
        match reply(&format!("{}{kind}", uri.path().strip_prefix("/ops/rabbit/api/").unwrap())) {
            Some(response) => response,
            None => std::future::pending().await,
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/ops/rabbit/", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    client(None, Some(&url), None, Some("v"))
}

fn ok(body: Value) -> Option<Response> {
    Some(axum::Json(body).into_response())
}

fn status(code: u16, body: &'static str) -> Option<Response> {
    Some((StatusCode::from_u16(code).unwrap(), [(header::LOCATION, "/ops/rabbit/api/elsewhere")], body).into_response())
}

fn row(name: &str, kind: &str, ready: u64) -> Value {
    json!({"name": name, "type": kind, "state": "running", "messages_ready": ready, "messages_unacknowledged": 0})
}

const VHOST_CHECK: &str = "exchanges/v/amq.direct";
const NOT_FOUND: &str = r#"{"error": "Object Not Found", "reason": "Not Found"}"#;

#[tokio::test]
async fn a_reply_without_counts_is_an_error_that_does_not_quote_it() {
    for (code, body, kind, words) in [
        (200, r#"{"name": "jobs", "type": "classic", "hunter": 1}"#, ErrorKind::BadReply, "messages_ready"),
        (200, r#"{"name": "jobs", "type": "quorum", "state": "minority"}"#, ErrorKind::Unavailable, "not running"),
        (200, "<html>hunter</html>", ErrorKind::BadReply, "does not answer as RabbitMQ"),
        (200, r#""hunter""#, ErrorKind::BadReply, "does not answer as RabbitMQ"),
        (404, "<html>hunter</html>", ErrorKind::BadReply, "proxy"),
        (302, "hunter", ErrorKind::BadReply, "redirects"),
        (403, "hunter", ErrorKind::Permission, "403"),
        (500, "hunter", ErrorKind::Unavailable, "server error"),
        (503, "hunter", ErrorKind::Unavailable, "server error"),
    ] {
        let broker = stand_in(move |path| match path {
            "elsewhere" | "elsewhere?statistics" => ok(row("jobs", "classic", 0)),
            _ => status(code, body),
        });
        let error = read(&broker.await, &["jobs"]).await.unwrap_err();
        assert!(error.kind == kind && error.message.contains(words), "{code} {body}: {error:?}");
    }
}

#[tokio::test]
async fn a_reply_over_the_limit_is_refused_even_with_no_length() {
    let broker = stand_in(|path| {
        let chunk = axum::body::Bytes::from(vec![b' '; 1 << 20]);
        let endless = axum::body::Body::from_stream(futures::stream::repeat(chunk).map(Ok::<_, std::io::Error>));
        path.ends_with("?totals").then(|| endless.into_response())
    });
    let error = read(&broker.await, &["jobs"]).await.unwrap_err();
    assert!(error.kind == ErrorKind::BadReply && error.message.contains("64 MiB"), "{error:?}");
}

#[tokio::test]
async fn a_queue_that_is_not_in_the_list_is_missing_only_with_proof() {
    let no_access = stand_in(|path| match path {
        VHOST_CHECK => status(401, r#"{"reason": "User not authorised to access virtual host"}"#),
        _ => ok(json!([])),
    });
    assert_eq!(read(&no_access.await, &["."]).await.unwrap_err().kind, ErrorKind::Permission);

    let left_out = stand_in(|path| match path {
        VHOST_CHECK => ok(json!({"name": "amq.direct"})),
        "queues/v" => ok(json!([{"name": "."}])),
        _ => ok(json!([])),
    });
    assert_eq!(read(&left_out.await, &["."]).await.unwrap_err().kind, ErrorKind::Unavailable);
}

#[tokio::test]
async fn one_match_without_counts_fails_a_pattern_and_one_that_has_gone_does_not() {
    for healthy in [1, 50] {
        let running: Vec<_> = (0..healthy).map(|index| row(&format!("ok{index}"), "classic", 1)).collect();
        let odd = [
            json!({"name": "down", "type": "classic", "state": "down"}),
            json!({"name": "blank", "type": "classic"}),
            row("plugin", "unheard-of", 0),
        ];
        let rows = [&running[..], &odd].concat();
        let broker = stand_in(move |path| match path {
            VHOST_CHECK => ok(json!({"name": "amq.direct"})),
            "queues/v" => ok(json!([&rows[..], &[json!({"name": "left/out"}), json!({"name": "gone"})]].concat())),
            "queues/v?totals" => ok(json!(rows)),
            _ => match rows.iter().find(|row| path == format!("queues/v/{}?totals", row["name"].as_str().unwrap())) {
                Some(row) => ok(row.clone()),
                None => status(404, NOT_FOUND),
            },
        })
        .await;
        let queries = ["ok", "ok|down", "ok|left", "ok|blank", "ok|plugin"].map(matching);
        let answers = read_all(&broker, &queries).await.into_iter();
        let outcomes: Vec<_> = answers.map(|it| it.map(|sample| sample.queues.len()).map_err(|it| it.kind)).collect();
        let failures = [ErrorKind::Unavailable, ErrorKind::Unavailable, ErrorKind::BadReply, ErrorKind::WrongType];
        assert_eq!(outcomes, [&[Ok(healthy)][..], &failures.map(Err)].concat());
        if healthy == 1 {
            assert_eq!(read_all(&broker, &[matching("ok|gone")]).await.remove(0).unwrap().queues.len(), 1);
        }
    }
}

#[tokio::test]
async fn a_proxy_that_decodes_the_path_hides_no_queue() {
    let broker = stand_in(|path| match path {
        VHOST_CHECK => ok(json!({"name": "amq.direct"})),
        "queues/v?totals" => ok(json!([row("ns/jobs", "classic", 4)])),
        _ => status(404, NOT_FOUND),
    });
    assert_eq!(counts(&broker.await, "ns/jobs").await, (4, Some(0)));
}

#[tokio::test]
async fn a_quorum_queue_is_read_alone_only_from_a_node_that_must_lead_it() {
    // A node names only the nodes that run, and its word may be some seconds old.
    for (running, members, expected) in [
        (json!({"a": "running", "b": "running"}), json!(["b"]), 4),
        (json!({"a": "running"}), json!(["a", "b", "c"]), 4),
        (json!({"a": "running"}), json!(["b"]), 4),
        (json!([]), json!(["a"]), 4),
        (json!({"a": "running"}), json!(["a"]), 0),
    ] {
        let (mut alone, title) = (row("jobs", "quorum", 0), format!("{members} on {running}"));
        alone["members"] = members;
        let broker = stand_in(move |path| match path {
            "vhosts" => ok(json!([{"cluster_state": running}])),
            "queues/v/jobs?totals" => ok(alone.clone()),
            "queues/v?totals" => ok(json!([row("jobs", "quorum", 4)])),
            _ => None,
        });
        assert_eq!(counts(&broker.await, "jobs").await, (expected, Some(0)), "{title}");
    }
}

#[tokio::test]
async fn many_queues_cost_one_request() {
    let requests = Arc::new(AtomicUsize::new(0));
    let names: Vec<_> = (0..1000).map(|index| format!("q{index}")).collect();
    let (counter, rows): (_, Value) = (requests.clone(), names.iter().map(|name| row(name, "classic", 1)).collect());
    let broker = stand_in(move |path| {
        counter.fetch_add(usize::from(!path.ends_with("?statistics")), Ordering::SeqCst);
        ok(rows.clone()).filter(|_| path == "queues/v?totals")
    });
    let (broker, queries): (_, Vec<_>) = (broker.await, names.iter().map(|name| query(&[name])).collect());
    // A list that an overloaded machine makes slow is backed by more requests.
    eventually("a read takes one request", async || {
        requests.store(0, Ordering::SeqCst);
        assert!(read_all(&broker, &queries).await.iter().all(|answer| answer.as_ref().unwrap().queues[0].ready == 1));
        ensure!(requests.load(Ordering::SeqCst) == 1);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn in_a_large_vhost_statistics_are_not_listed_and_of_many_queues_only_those_in_use_are_asked() {
    let alone = |index| format!("queues/v/q{index}?statistics");
    let cases: [(u32, u32, BTreeSet<_>); 3] = [
        (2000, 501, ["queues/v?statistics".to_owned()].into()),
        (2001, 500, (0..500).map(alone).collect()),
        (2001, 501, [alone(7)].into()),
    ];
    for (size, read, expected) in cases {
        let asked = Arc::new(Mutex::new(BTreeSet::new()));
        let rows = move || (0..size).map(|index| row(&format!("q{index}"), "classic", u64::from(index == 7))).collect();
        let log = Arc::clone(&asked);
        let broker = stand_in(move |path| {
            log.lock().extend(path.ends_with("?statistics").then(|| path.to_owned()));
            if path == "queues/v?totals" { ok(rows()) } else { status(503, "") }
        });
        let (broker, queries): (_, Vec<_>) = (broker.await, (0..read).map(|it| query(&[&format!("q{it}")])).collect());
        queuewake_lab::with_long_timeout(eventually("statistics are asked for", async || {
            read_all(&broker, &queries).await;
            ensure!(asked.lock().len() >= expected.len());
            Ok(())
        }))
        .await;
        assert_eq!(*asked.lock(), expected);
    }
}

#[tokio::test]
async fn statistics_that_hang_for_one_queue_leave_no_other_out() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let broker = stand_in(move |path| {
        let (name, kind) = path.strip_prefix("queues/v/")?.split_once('?')?;
        if kind == "totals" {
            return ok(row(name, "classic", 1));
        }
        let mut log = log.lock();
        log.push(name.to_owned());
        if log[0] == name { None } else { ok(json!({"name": name, "consumers": 0})) }
    });
    let (broker, queries) = (broker.await, Vec::from_iter((0..40).map(|index| query(&[&format!("q{index}")]))));
    queuewake_lab::with_long_timeout(eventually("there are as many requests for statistics as queues", async || {
        read_all(&broker, &queries).await;
        ensure!(asked.lock().len() >= queries.len());
        Ok(())
    }))
    .await;
    let asked = asked.lock().clone();
    assert_eq!(BTreeSet::from_iter(&asked[..queries.len()]).len(), queries.len(), "{asked:?}");
}

#[tokio::test]
async fn statistics_that_hang_for_every_queue_expire_before_each_has_had_its_turn() {
    let hanging = Arc::new(AtomicBool::new(false));
    let hangs = Arc::clone(&hanging);
    let broker = stand_in(move |path| match path.strip_prefix("queues/v/")?.split_once('?')? {
        (name, "totals") => ok(row(name, "classic", 1)),
        (name, _) => ok(json!({"name": name, "consumers": 3})).filter(|_| !hangs.load(Ordering::SeqCst)),
    });
    // A round that waited out all 40 would outlast the test's patience.
    let (broker, queries) = (broker.await, Vec::from_iter((0..40).map(|index| query(&[&format!("q{index}")]))));
    for consumers in [Some(3), None] {
        queuewake_lab::with_long_timeout(eventually(
            "each queue shows the consumers, and then none does",
            async || {
                for answer in read_all(&broker, &queries).await {
                    ensure!(answer?.queues[0].consumers == consumers);
                }
                Ok(())
            },
        ))
        .await;
        hanging.store(true, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn a_few_queues_of_a_large_vhost_are_still_read_when_its_list_gets_stuck() {
    let lists = Arc::new(AtomicUsize::new(0));
    let broker = stand_in(move |path| {
        if path == "queues/v?totals" {
            let rows = (0..10_000).map(|index| row(&format!("q{index}"), "classic", 0));
            return if lists.fetch_add(1, Ordering::SeqCst) == 0 { ok(rows.collect()) } else { None };
        }
        ok(row(path.strip_prefix("queues/v/")?.strip_suffix("?totals")?, "classic", 0))
    });
    let (broker, queries): (_, Vec<_>) = (broker.await, (0..41).map(|it| query(&[&format!("q{it}")])).collect());
    read_all(&broker, &queries).await;
    eventually("each is read alone", async || {
        let answers: Vec<_> = broker.read(queries.clone()).collect().await;
        ensure!(answers.iter().all(|(_, answer)| answer.is_ok()), "{answers:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_few_dozen_queues_of_thousands_are_not_listed_once_the_size_is_known() {
    let lists = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&lists);
    let broker = stand_in(move |path| {
        if path == "queues/v?totals" {
            counter.fetch_add(1, Ordering::SeqCst);
            return ok((0..5000).map(|index| row(&format!("q{index}"), "classic", 1)).collect());
        }
        let name = path.strip_prefix("queues/v/").and_then(|path| path.strip_suffix("?totals"));
        name.map_or(status(404, NOT_FOUND), |name| ok(row(name, "classic", 1)))
    });
    let (broker, queries): (_, Vec<_>) = (broker.await, (0..45).map(|it| query(&[&format!("q{it}")])).collect());
    eventually("a poll lists nothing", async || {
        lists.store(0, Ordering::SeqCst);
        let answers = read_all(&broker, &queries).await;
        ensure!(answers.iter().all(|answer| answer.as_ref().is_ok_and(|sample| sample.queues[0].ready == 1)));
        ensure!(lists.load(Ordering::SeqCst) == 0);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_slow_list_of_ten_thousand_costs_no_request_and_no_wait_for_each() {
    let singles = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&singles);
    let broker = stand_in(move |path| {
        let name = path.strip_prefix("queues/v/")?.strip_suffix("?totals")?;
        counter.fetch_add(1, Ordering::SeqCst);
        ok(row(name, "classic", 0))
    });
    let queries = (0..10_000).map(|index| query(&[&format!("q{index}")])).collect();
    let (broker, mut polls) = (broker.await, 0);
    let mut reads = broker.read(queries);
    let counted = futures::stream::poll_fn(|context| {
        polls += 1;
        reads.poll_next_unpin(context)
    });
    let answers: Vec<_> = counted.collect().await;
    // A poll that gives no answer may have gone through all ten thousand.
    assert!(polls - answers.len() < 60, "{polls} polls");
    assert!(answers.iter().all(|(_, answer)| answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout)));
    assert_eq!((answers.len(), singles.load(Ordering::SeqCst)), (10_000, 0));
}

#[tokio::test]
async fn a_stuck_queue_and_stuck_statistics_hold_up_no_other_answer() {
    let check = async |others: usize| {
        let broker =
            stand_in(|path| match path.strip_prefix("queues/v/").and_then(|path| path.strip_suffix("?totals")) {
                Some(name) if name != "stuck" => ok(row(name, "classic", 1)),
                _ => ok(json!({"name": "amq.direct"})).filter(|_| path == VHOST_CHECK),
            })
            .await;
        let mut queries = vec![query(&["stuck"])];
        queries.extend((0..others).map(|index| query(&[&format!("q{index}")])));
        eventually("all others are answered first", async || {
            let mut answers: Vec<_> = broker.read(queries.clone()).collect().await;
            let (id, last) = answers.pop().unwrap();
            ensure!(id == queries[0].id && answers.iter().all(|(_, answer)| answer.is_ok()), "{answers:?}");
            let error = last.unwrap_err();
            ensure!(error.kind == ErrorKind::Timeout && error.message.contains("queue \"stuck\""), "{error:?}");
            Ok(())
        })
        .await;
    };
    futures::join!(check(3), check(60));
}

#[tokio::test]
async fn a_queue_that_hangs_and_holds_up_the_list_keeps_no_hint_from_the_others() {
    let ready = Arc::new(AtomicUsize::new(0));
    let shown = Arc::clone(&ready);
    let broker = stand_in(move |path| match (path, shown.load(Ordering::SeqCst) as u64) {
        ("queues/v?totals", 0) => ok(json!([row("stuck", "classic", 0), row("jobs", "classic", 0)])),
        ("queues/v/stuck?totals", 0) => ok(row("stuck", "classic", 0)),
        ("queues/v/jobs?totals", ready) => ok(row("jobs", "classic", ready)),
        _ => None,
    });
    let mut follower = Follower::new(broker.await);
    follower.urgent("stuck").await;
    let jobs = follower.urgent("jobs").await;
    for count in 1..=3 {
        ready.store(count, Ordering::SeqCst);
        follower.expect(&jobs, true).await;
    }
}
