//! Real Celery, as `docs/reference/frameworks/celery.md` describes it.

use queuewake_core::Presence;
use queuewake_lab::{Library, Process, QueueType, ensure, eventually_eq, scratch};
use serde_json::{Value, json};

use crate::fixture::{Site, counts, read};

const DAY: u64 = 86_400;

struct App {
    site: Site,
    library: Library,
    settings: Value,
}

impl App {
    async fn new(queue_type: &str) -> Self {
        let site = Site::new().await;
        let config = json!({
            "task_acks_late": true,
            "task_default_queue_type": queue_type,
            "worker_enable_remote_control": false,
            "broker_transport_options": {"confirm_publish": true},
        });
        Self { library: Library::python("celery", &site.vhost.amqp_url()), site, settings: json!({"config": config}) }
    }

    fn with(&self, name: &str, value: Value) -> Value {
        let mut options = self.settings.clone();
        options[name] = value;
        options
    }

    async fn send(&self, tasks: Value) {
        self.library.call("send", self.with("tasks", tasks)).await;
    }

    /// Starts a worker, and waits until it has printed `line`.
    async fn work(&self, line: &str) -> Process {
        let worker = self.library.spawn("work", self.with("queues", json!("celery")));
        let printed = async || {
            ensure!(worker.logs().contains(line), "no {line:?} yet");
            Ok(())
        };
        worker.ready(printed).await;
        worker
    }

    async fn expect(&self, queue: &str, ready: u64, in_flight: u64) {
        let broker = self.site.both();
        eventually_eq("ready and in flight", (ready, Some(in_flight)), async || counts(&broker, queue).await).await;
    }
}

#[tokio::test]
async fn running_and_delayed_tasks_count_on_a_classic_queue() {
    running_and_delayed_tasks_count("classic").await;
}

#[tokio::test]
async fn running_and_delayed_tasks_count_on_a_quorum_queue() {
    running_and_delayed_tasks_count("quorum").await;
}

async fn running_and_delayed_tasks_count(queue_type: &str) {
    let (app, folder) = (App::new(queue_type).await, scratch("celery"));
    let gate = folder.path().join("gate");
    assert_eq!(read(&app.site.both(), &["celery"]).await.unwrap().queues[0].presence, Presence::Missing);
    app.send(json!([{"countdown": DAY}, {"kwargs": {"until": gate}}])).await;
    app.expect("celery", 2, 0).await;
    assert_eq!(app.library.call("waiting", app.with("queue", json!("celery"))).await, 2);

    let worker = app.work("started job").await;
    app.expect("celery", 0, 2).await;
    assert_eq!(counts(&app.site.amqp(), "celery").await, (0, None), "AMQP alone shows neither");
    drop(worker);
    app.expect("celery", 2, 0).await;

    std::fs::write(gate, "").unwrap();
    let _worker = app.work("finished job").await;
    app.expect("celery", 0, 1).await;
}

#[tokio::test]
async fn early_acknowledgement_hides_a_running_task() {
    let mut app = App::new("classic").await;
    app.settings["config"]["task_acks_late"] = json!(false);
    app.send(json!([{"kwargs": {"until": "/nonexistent"}}])).await;
    app.expect("celery", 1, 0).await;
    let _worker = app.work("started job").await;
    app.expect("celery", 0, 0).await;
}

#[tokio::test]
async fn native_delayed_delivery_needs_its_queues_declared_and_then_needs_no_worker() {
    let mut app = App::new("quorum").await;
    app.settings["topics"] = json!({"celery": "celery"});
    app.site.vhost.declare("celery", QueueType::Quorum).await;
    let soon = json!([{"countdown": 2}]);

    // No worker has ever run. The task is lost, and only a producer that asks for confirmations learns of it.
    let refused = app.library.spawn("send", app.with("tasks", soon.clone()));
    eventually_eq("sending fails", Some(false), async || refused.exit_status().map(|it| it.success())).await;
    assert!(refused.logs().contains("no exchange 'celery_delayed_27'"), "{}", refused.logs());
    app.expect("celery", 0, 0).await;

    app.library.call("declare_delays", app.settings.clone()).await;
    app.send(json!([{"countdown": DAY}])).await;
    // 2^16 s is the largest power of two in a day.
    app.expect("celery_delayed_16", 1, 0).await;
    app.expect("celery", 0, 0).await;
    app.send(soon).await;
    app.expect("celery", 1, 0).await;
    let worker = app.work("finished job").await;
    app.expect("celery", 0, 0).await;
    drop(worker);

    // A queue that no worker has bound misses its task with no error, while a later task reaches its own queue.
    app.settings["topics"]["new"] = json!("new");
    app.site.vhost.declare("new", QueueType::Quorum).await;
    app.send(json!([{"queue": "new", "countdown": 1}, {"countdown": 4}])).await;
    app.expect("celery", 1, 0).await;
    app.expect("new", 0, 0).await;
}
