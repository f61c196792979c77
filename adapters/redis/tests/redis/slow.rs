//! A server that is late with each answer, but within the deadline.

use std::time::Duration;

use queuewake_core::Count;
use queuewake_lab::{Mode, Proxy, Redis as Server, eventually_eq};
use serde_json::json;

use crate::fixture::{client, list, read, read_all};
use crate::frameworks::source;

#[tokio::test]
async fn it_is_reconnected_to() {
    let server = Server::start().await;
    server.run(&["EVAL", "redis.call('SELECT', 1) redis.call('LPUSH', 'jobs', 'a', 'b')", "0"]).await;
    let proxy = Proxy::start(server.address()).await;
    let client = client(&format!("redis://{}/1", proxy.address()));
    let ready = async || read(&client, &list(1, "jobs")).await.map(|sample| sample.queues[0].ready);
    eventually_eq("it is read", Ok(2), ready).await;
    proxy.set(Mode::Refuse).await;
    proxy.set(Mode::Slow(Duration::from_millis(2500))).await;
    queuewake_lab::with_long_timeout(eventually_eq("it is read again", Ok(2), ready)).await;
}

#[tokio::test]
async fn running_jobs_and_idle_neighbours_are_read_in_full() {
    let server = Server::start().await;
    server.run(&["SADD", "processes", "pod"]).await;
    for job in (0..8).map(|job| job.to_string()) {
        server.run(&["HSET", "pod:work", &job, r#"{"queue": "busy"}"#]).await;
        server.run(&["HSET", "unacked", &job, r#"[{}, "", "busy"]"#]).await;
    }
    let proxy = Proxy::start(server.address()).await;
    proxy.set(Mode::Slow(Duration::from_millis(1200))).await;
    let client = client(&format!("redis://{}", proxy.address()));
    let queries = [
        source(1, json!({"sidekiq": {"queues": ["busy"]}})),
        source(2, json!({"celery": {"queues": ["busy"], "acksLate": true}})),
        source(3, json!({"sidekiq": {"queues": ["idle"]}})),
        source(4, json!({"celery": {"queues": ["idle"], "acksLate": true}})),
    ];
    let truth = [8, 8, 0, 0].map(Count::exactly);
    queuewake_lab::with_long_timeout(eventually_eq("each is read in full", truth.map(Some), async || {
        let answers = read_all(&client, &queries).await;
        let depths: Vec<_> = answers.into_iter().map(|answer| Some(answer.ok()?.queues[0].depth())).collect();
        for (depth, truth) in depths.iter().zip(truth) {
            assert!(
                depth.is_none_or(|it| it == truth || (it.is_unread() && it.least() <= truth.least())),
                "{depths:?}"
            );
        }
        depths
    }))
    .await;
}
