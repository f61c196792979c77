use std::time::Duration;

use queuewake_core::{ErrorKind, Presence, Query, QueueSample, SourceId};
use queuewake_lab::{Library, Process, ensure, eventually, eventually_eq, scratch};
use queuewake_redis::Source;
use serde_json::{Value, json};

use super::source;
use crate::fixture::{Fixture, assert_about, client, list, now, read, read_all, reasons};

const DAY: u64 = 86_400;

/// A real application, and a reader with the manual's permissions.
struct App {
    redis: Fixture,
    library: Library,
    settings: Value,
}

impl App {
    async fn start(settings: Value) -> Self {
        let redis = Fixture::documented_in("frameworks/celery.md").await;
        Self { library: Library::python("celery", &redis.server.url()), redis, settings }
    }

    fn with(&self, mut options: Value) -> Value {
        options.as_object_mut().unwrap().extend(self.settings.as_object().unwrap().clone());
        options
    }

    async fn call(&self, verb: &str, options: Value) -> Value {
        self.library.call(verb, self.with(options)).await
    }

    async fn send(&self, tasks: Value) {
        self.call("send", json!({"tasks": tasks})).await;
    }

    /// Starts a worker, and waits until it has printed `line`.
    async fn work(&self, queues: &str, line: &str) -> Process {
        let worker = self.library.spawn("work", self.with(json!({"queues": queues})));
        let printed = async || {
            ensure!(worker.logs().contains(line), "no {line:?} yet");
            Ok(())
        };
        worker.ready(printed).await;
        worker
    }

    /// Waits for these counts: ready, in flight and due.
    async fn expect(&self, query: &Query<Source>, counts: (u64, Option<u64>, u64)) -> QueueSample {
        eventually(&format!("the counts are {counts:?}"), async || {
            let queue = self.redis.queue(query).await;
            ensure!((queue.ready, queue.in_flight.reported(), queue.due) == counts && !queue.lower_bound, "{queue:?}");
            Ok(queue)
        })
        .await
    }
}

#[tokio::test]
async fn tasks_count_from_their_sending_through_a_crash_to_their_end() {
    let app = App::start(json!({"config": {"task_acks_late": true}})).await;
    let query = source(1, json!({"celery": {"queues": ["celery"], "acksLate": true}}));
    let other = source(2, json!({"celery": {"queues": ["mail"], "acksLate": true}}));
    assert_eq!(app.expect(&query, (0, Some(0), 0)).await.presence, Presence::NoTrace);
    eventually_eq("an idle read is one round", true, async || {
        app.redis.commands().await;
        app.redis.queue(&query).await;
        app.redis.commands().await.split(' ').any(|calls| calls == "role=1")
    })
    .await;

    let folder = scratch("celery");
    let gate = folder.path().join("gate");
    app.send(json!([{"priority": 9, "kwargs": {"name": "long", "until": gate}}])).await;
    let hint = app.redis.hint().await;
    assert_eq!((hint.id, hint.traffic), (SourceId(1), true));
    app.expect(&query, (1, Some(0), 0)).await;
    let retried = json!({"priority": 3, "kwargs": {"retry_in": 2 * DAY}});
    app.send(json!([{}, {"priority": 5}, {"priority": 6}, retried, {"countdown": 280}, {"countdown": DAY}])).await;
    let queue = app.expect(&query, (5, Some(0), 1)).await;
    assert_eq!(app.call("waiting", json!({"queue": "celery"})).await, 7, "Celery counts tomorrow's task too");
    assert_about(queue.next_due_in, DAY - 300);
    assert_eq!((queue.overdue, queue.exact_age, queue.head.is_some()), (0, None, true));
    assert!(reasons(&app.redis.sample(&query).await).is_empty());

    // The worker runs the last task, and parks the delayed ones and the retry.
    let worker = app.work("celery", "started long").await;
    eventually_eq("Celery's own counts", json!([1, 0, 3]), async || app.call("held", json!({})).await).await;
    assert_about(app.expect(&query, (0, Some(1), 1)).await.next_due_in, DAY - 300);
    app.expect(&other, (0, Some(0), 0)).await;

    drop(worker);
    assert_eq!(app.call("waiting", json!({"queue": "celery"})).await, 0);
    app.expect(&query, (0, Some(1), 1)).await;

    // As if the visibility timeout had passed, after which a new worker takes the tasks back.
    for tag in app.redis.server.query::<Vec<String>>(&["ZRANGE", "unacked_index", "0", "-1"]).await {
        app.redis.run(&format!("ZADD unacked_index {} {tag}", now() - 7200)).await;
    }
    std::fs::write(gate, "").unwrap();
    let worker = app.work("celery", "finished long").await;
    let near = Query { id: SourceId(3), look_ahead: Duration::ZERO, ..query.clone() };
    app.expect(&near, (0, Some(0), 0)).await;
    worker.terminate().await;
    assert_eq!(app.call("waiting", json!({"queue": "celery"})).await, 3, "a stopping worker puts parked tasks back");
    assert_eq!(app.expect(&near, (0, Some(0), 0)).await.presence, Presence::Present);
    app.expect(&query, (0, Some(0), 1)).await;
}

#[tokio::test]
async fn transport_options_and_topic_routes_are_followed() {
    let options = json!({
        "global_keyprefix": "celery-shop:", "sep": ":", "priority_steps": [0, 1, 2], "unacked_key": "held",
    });
    let config = json!({"task_acks_late": true, "broker_transport_options": options});
    let app = App::start(json!({"config": config, "topics": {"mail": "mail.#", "video": "video.*"}})).await;
    let [mail, video] = [(1, "mail"), (2, "video")].map(|(id, queue)| {
        let fields = json!({
            "queues": [queue], "prefix": "celery-shop:", "separator": ":", "prioritySteps": [0, 1, 2],
            "unackedKey": "held", "acksLate": true, "timestampField": "/headers/enqueued_at",
        });
        source(id, json!({"celery": fields}))
    });
    let long = json!({"name": "long", "until": "/nonexistent"});
    let task = |key, priority| json!({"queue": "mail", "routing_key": key, "priority": priority, "kwargs": long});
    app.call("send", json!({"tasks": [task("mail.eu.bulk", 2)], "sent_ago": 900})).await;
    app.call("send", json!({"tasks": [task("mail.us", 0)], "sent_ago": 0})).await;
    assert_about(app.expect(&mail, (2, Some(0), 0)).await.exact_age, 900);
    app.send(json!([task("mail.us", 1)])).await;
    assert_eq!(app.expect(&mail, (3, Some(0), 0)).await.exact_age, None);
    assert_eq!(reasons(&app.redis.sample(&mail).await), ["TimestampUnreadable"]);

    let worker = app.work("mail,video", "started long").await;
    eventually_eq("Celery's own counts", json!([1, 2, 0]), async || app.call("held", json!({})).await).await;
    app.expect(&mail, (0, Some(3), 0)).await;
    app.expect(&video, (0, Some(0), 0)).await;

    drop(worker);
    app.redis.run("DEL celery-shop:_kombu.binding.shop").await;
    app.expect(&video, (0, Some(3), 0)).await;
    assert_eq!(reasons(&app.redis.sample(&video).await), ["BindingsUnread"]);
}

#[tokio::test]
async fn early_acknowledgement_hides_a_running_task_from_a_login_that_may_not_subscribe() {
    let app = App::start(json!({})).await;
    let query = source(1, json!({"celery": {"queues": ["celery"]}}));
    app.send(json!([{"priority": 9, "kwargs": {"until": "/nonexistent"}}])).await;
    let plain = read(&client(&app.redis.server.url()), &list(2, "celery")).await.unwrap();
    let hint = plain.warnings.iter().find(|warning| warning.reason == "LooksLikeFramework").unwrap();
    assert!(hint.message.contains("the source celery"), "{hint:?}");

    let _worker = app.work("celery", "started job").await;
    assert_eq!(app.call("held", json!({})).await, json!([1, 0, 0]));
    app.expect(&query, (0, None, 0)).await;
    assert_eq!(app.redis.sample(&query).await.heartbeats.map(|heard| heard.workers.len()), Some(0));

    app.redis.run("ACL SETUSER queuewake resetchannels -subscribe").await;
    eventually("the login of an earlier manual is read", async || {
        let sample = read(&app.redis.client, &query).await?;
        assert_eq!((reasons(&sample), &sample.heartbeats), (vec!["InFlightUnknown"], &None));
        assert!(sample.queues[0].in_flight.is_unseen());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn tomorrows_tasks_add_nothing_however_many_and_malformed_ones_count() {
    let app = App::start(json!({})).await;
    let query = source(1, json!({"celery": {"queues": ["celery"], "acksLate": true}}));
    app.send(json!([{"countdown": DAY}])).await;
    let task: String = app.redis.server.query(&["LINDEX", "celery", "0"]).await;
    let push = async |count| app.redis.server.run(&[vec!["LPUSH", "celery"], vec![&*task; count]].concat()).await;
    push(9_999).await;
    let (held, mut fill) = (format!(r#"[{task}, "", "celery"]"#), redis::cmd("HSET"));
    fill.arg("unacked").arg((0..10_000).map(|tag| (tag, &held)).collect::<Vec<_>>());
    fill.exec_async(&mut app.redis.server.connect().await).await.unwrap();
    assert!(app.expect(&query, (0, Some(0), 0)).await.next_due_in.is_some());

    app.redis.run("RPUSH celery pickled; HSET unacked broken {").await;
    app.expect(&query, (1, Some(1), 0)).await;

    app.redis.run("DEL unacked").await;
    push(20_000).await;
    // The list changes before each read, and is too large for one.
    push(10_000).await;
    app.redis.run("RPOP celery").await;
    eventually("a scan is whole", async || {
        push(1).await;
        let depth = read(&app.redis.client, &query).await?.queues[0].depth();
        ensure!(depth.exact() == Some(0), "{depth:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_lists_unread_part_counts_as_ready() {
    let redis = Fixture::documented_in("frameworks/celery.md").await;
    let fill = async |queue: &str, tasks: u32, bytes: u32| {
        let script = r#"local task = '{"body": "' .. string.rep('x', ARGV[2]) .. '"}'
            for _ = 1, ARGV[1] do redis.call('LPUSH', KEYS[1], task) end"#;
        redis.server.run(&["EVAL", script, "1", queue, &tasks.to_string(), &bytes.to_string()]).await;
    };
    let mut queues = vec![("mail-large".to_owned(), 4000), ("mail-huge".to_owned(), 4001)];
    fill("mail-large", 4000, 50_000).await;
    fill("mail-huge", 4000, 1000).await;
    fill("mail-huge", 1, 5 << 20).await;
    for name in (0..30).map(|index| format!("mail-{index}")) {
        fill(&name, 5000, 1000).await;
        queues.push((name, 5000));
    }
    let query = |(id, (name, _))| source(id, json!({"celery": {"queues": [name], "acksLate": true}}));
    let queries: Vec<_> = (0..).zip(queues.clone()).map(query).collect();
    let mut whole_polls = 0;
    eventually("three polls are answered", async || {
        for (answer, (name, length)) in read_all(&redis.client, &queries).await.into_iter().zip(&queues) {
            assert_eq!(answer?.queues[0].depth().exact(), Some(*length), "{name}");
        }
        whole_polls += 1;
        ensure!(whole_polls == 3);
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn other_priority_steps_are_counted_and_another_separator_is_named() {
    let options = json!({"sep": ":", "priority_steps": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]});
    let app = App::start(json!({"config": {"broker_transport_options": options}})).await;
    app.send(json!([{"priority": 5}])).await;
    let error = eventually("the read fails", async || {
        let answer = read(&app.redis.client, &source(1, json!({"celery": {"queues": ["celery"]}}))).await;
        ensure!(answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Settings), "{answer:?}");
        Ok(answer.unwrap_err())
    })
    .await;
    assert!(error.message.ends_with(r#"set separator to ":""#), "{error}");
    app.expect(&source(2, json!({"celery": {"queues": ["celery"], "separator": ":"}})), (1, None, 0)).await;
}

#[tokio::test]
async fn a_task_whose_eta_has_passed_in_the_list_is_as_old_as_that() {
    let app = App::start(json!({})).await;
    app.send(json!([{"countdown": -600}])).await;
    let queue = app.expect(&source(1, json!({"celery": {"queues": ["celery"]}})), (0, None, 1)).await;
    assert_eq!(queue.overdue, 1);
    assert_about(queue.exact_age, 600);
}
