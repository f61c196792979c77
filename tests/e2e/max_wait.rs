//! `maxWait` with real workers. The replay in `src/scaling/replay` covers what takes hours.

use std::time::Duration;

use queuewake_lab::{
    Hpa, MetricsApi, Redis, Worker, ensure, eventually, eventually_eq, scratch, steady, with_long_timeout,
};
use serde_json::{Value, json};

use crate::app::{App, python};
use crate::doctor::finds;
use crate::probe;
use crate::stage::{Kind, Queue, Stage, condition};

fn is_in_time(status: &Value) -> bool {
    status["oldestAgeSeconds"].as_f64().is_some_and(|age| age < 40.0)
}

/// Twelve jobs a second of 200 ms each need three pods.
async fn a_flow_gets_its_pods_and_an_outage_behind_them_no_more(kind: Kind, api: MetricsApi) {
    let (stage, queue, folder) = (Stage::new("wait").await, Queue::new(kind).await, scratch("wait"));
    let database = folder.path().join("database");
    std::fs::write(&database, "").unwrap();
    stage.signal("orders", &queue, json!({"maxWait": "40s"})).await;
    let hpa = Hpa::new("orders").metric(api, "orders", "desired_replicas", 1).max_replicas(20);
    stage.autoscale_with("orders", queue.worker("orders"), hpa.scale_down_window(Duration::from_secs(10))).await;
    stage.await_asleep("orders").await;
    // A pod that is stopped as the outage begins must outlast it. Killed, it would leave its job in flight for ever.
    let pod = json!({"spec": {"terminationGracePeriodSeconds": 600}});
    stage.patch("deployment/orders", json!({"spec": {"template": pod}})).await;

    let story = async {
        let has_learned = |status: &Value| {
            let rate = status["sizing"]["podRate"].as_f64().unwrap_or(0.0);
            (3.0..7.0).contains(&rate) && is_in_time(status) && status["desiredReplicas"].as_u64() <= Some(4)
        };
        let status = stage.await_status("orders", "a pod's rate is learned, and it keeps the wait", has_learned).await;
        assert_eq!(status["wakes"][0]["trigger"], "Direct");
        let kubeconfig = stage.cluster.kubeconfig().to_str().unwrap();
        let page = probe::run(&["status", "orders", "--kubeconfig", kubeconfig, "-n", stage.name()], "").await.stdout;
        assert!(page.contains("/s arriving + ") && page.contains("/s a pod → "), "{page}");

        eventually_eq("the pods for the first backlog have gone", true, async || stage.replicas("orders").await <= 4)
            .await;
        std::fs::remove_file(&database).unwrap();
        let outage = async {
            stage.await_condition("orders", "NotDraining", "NothingFinished").await;
            finds(&stage, &[("NotDraining", "finish none of it")]).await;
        };
        steady("the replicas stay far from the maximum", outage, async || {
            ensure!(stage.replicas("orders").await <= 12);
            Ok(())
        })
        .await;
        std::fs::write(&database, "").unwrap();
        let has_recovered = |it: &Value| condition(it, "NotDraining")["status"] == "False" && is_in_time(it);
        stage.await_status("orders", "it keeps the wait again", has_recovered).await;
    };
    let mut jobs = (0..).map(|number| format!("{number} work=200ms needs={}", database.display()));
    // A list shows a pod's rate only through a backlog, and pods that start quickly would let none form.
    queue.feed(Duration::from_millis(1), jobs.by_ref().take(150)).await;
    tokio::select! {
        () = queue.feed(Duration::from_secs(1) / 12, jobs) => {}
        () = with_long_timeout(story) => {}
    }
    with_long_timeout(stage.await_asleep("orders")).await;
}

#[tokio::test]
async fn a_flow_gets_its_pods_on_both_brokers() {
    tokio::join!(
        a_flow_gets_its_pods_and_an_outage_behind_them_no_more(Kind::RedisList, MetricsApi::External),
        a_flow_gets_its_pods_and_an_outage_behind_them_no_more(Kind::Classic, MetricsApi::Custom),
    );
}

#[tokio::test]
async fn what_init_writes_gives_long_jobs_a_pod_each() {
    let redis = Redis::start().await;
    let flags = format!("--broker {} --source rq --queue default --max-wait 20s", redis.url());
    let app = App::deploy("max-wait", python("rq", "rq_app.py", &redis.url()), &flags, json!({})).await;
    for _ in 0..3 {
        app.send(30).await;
    }
    app.stage.await_replicas("worker", 3).await;
    app.await_finished(3).await;
}

#[tokio::test]
async fn a_short_linger_does_not_make_a_first_long_job_an_outage() {
    let (stage, queue) = (Stage::new("first-job").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({"maxWait": "20s", "linger": "0s"})).await;
    let hpa = Hpa::new("orders").metric(MetricsApi::External, "orders", "desired_replicas", 1);
    stage.autoscale_with("orders", queue.worker("orders"), hpa).await;
    stage.await_asleep("orders").await;
    queue.push("job work=1h", 3).await;
    with_long_timeout(stage.await_replicas("orders", 3)).await;
}

#[tokio::test]
async fn an_hpa_that_asks_a_signal_with_no_max_wait_is_told_so_and_keeps_its_replicas() {
    let (stage, queue) = (Stage::new("no-wait").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.apply(Worker::idle("orders").replicas(2)).await;
    stage.apply(Hpa::new("orders").metric(MetricsApi::External, "orders", "desired_replicas", 5)).await;
    with_long_timeout(stage.await_hpa_refused("orders", "set its spec.maxWait")).await;
    stage.assert_stays("orders", 2).await;
    finds(&stage, &[("DesiredReplicas", "has no maxWait"), ("DesiredReplicas", "averageValue to 1")]).await;

    stage.patch("queuesignal/orders", json!({"spec": {"maxWait": "30s", "recovery": "0s"}})).await;
    eventually("it is served", async || {
        stage.served(MetricsApi::External, "orders", "desired_replicas").await.map_err(anyhow::Error::msg)
    })
    .await;
}
