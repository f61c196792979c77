//! Two replicas behind a faulty way to the API server never run more Jobs than are called for.

use queuewake_lab::{Adapter, ApiProxy, Cluster, Fault, ensure, eventually_eq, steady, with_long_timeout};
use serde_json::json;

use super::fixture::{Batch, job, reroute};
use crate::stage::BINARY;

const WRITE: &str = "PATCH /apis/batch/";

#[tokio::test]
async fn the_limit_holds_across_a_lagging_cache_lost_answers_a_kill_and_a_new_leader() {
    let cluster = Cluster::start().await;
    let mut replicas = Adapter::start_pair(&cluster, BINARY, &[]).await;
    let proxy = ApiProxy::start(&cluster).await;
    // From here on, no watch brings news of a Job.
    let faulty = |on_write: Option<Fault>| {
        proxy.rule(move |seen, _| {
            if seen.is("WATCH /apis/batch/") {
                Some(Fault::Stall)
            } else if seen.is(WRITE) {
                on_write
            } else {
                None
            }
        });
    };
    faulty(Some(Fault::LoseAnswer));
    let batch = Batch::on(&cluster).await;
    for name in ["a", "b", "c", "d", "e"] {
        batch.apply(job(name)).await;
    }
    for replica in &mut replicas {
        reroute(replica, &cluster, &proxy.url).await;
    }
    batch.backlog(50, 50).await;
    let at_most = async |limit: usize| {
        let running = batch.running().await;
        ensure!(running.len() <= limit, "{running:?}");
        Ok(())
    };

    batch.waker(json!({"maxActive": 2})).await;
    steady("at most two run", with_long_timeout(batch.settles_at(&["a", "b"])), async || at_most(2).await).await;
    assert_eq!(proxy.seen(WRITE).len(), 2, "a write whose answer was lost is not made again");
    batch.await_events("render", "Resumed", 2).await;

    // The leader dies between its entry in the status and its write to the Job.
    faulty(Some(Fault::Stall));
    let leader = usize::from(replicas[1].leads().await);
    batch.waker(json!({"maxActive": 3})).await;
    eventually_eq("the write is under way", false, async || proxy.seen(WRITE).is_empty()).await;
    replicas[leader].kill().await;
    faulty(None);
    let handover = async {
        replicas[1 - leader].await_lease().await;
        batch.settles_at(&["a", "b", "c"]).await;
        replicas[leader].restart().await;
        replicas[1 - leader].terminate().await;
        replicas[leader].await_lease().await;
        batch.settles_at(&["a", "b", "c"]).await;
    };
    steady("at most three run", with_long_timeout(handover), async || at_most(3).await).await;
    batch.await_counts(3, 2).await;
    batch.await_events("c", "Resumed", 1).await;

    // Writes that never get a verdict are reported, and the claim still holds the slot.
    faulty(Some(Fault::Throttle(None)));
    batch.waker(json!({"maxActive": 4})).await;
    assert!(with_long_timeout(batch.await_reason("Blocked", "Refused")).await.contains("Job d"));
    faulty(None);
    batch.await_reconciles().await;
    with_long_timeout(batch.settles_at(&["a", "b", "c", "d"])).await;
}
