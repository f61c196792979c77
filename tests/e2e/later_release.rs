//! What a later release has left in a cluster.

use queuewake_lab::{Adapter, Cluster, eventually};
use serde_json::json;

use crate::stage::{BINARY, Kind, Queue, Stage};

#[tokio::test]
async fn a_signal_is_read_whatever_its_status_says() {
    let cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "later").await, Queue::new(Kind::RedisList).await);
    stage.signal("orders", &queue, json!({})).await;
    stage.await_state("orders", "Fresh").await;
    adapter.kill().await;

    let crds = include_str!("../../deploy/crds/queuewake.yaml");
    let widened = regex::Regex::new(r"(?m)^( *)- (Recovering|Unobserved)$").unwrap().replace_all(crds, "$0\n$1- Later");
    cluster.apply(widened).await;
    let wake =
        json!({"trigger": "Direct", "outcome": "Later", "raisedAt": "2027-01-01T00:00:00.000000Z", "summary": ""});
    let patch = json!({"status": {"state": "Later", "wakes": [wake]}}).to_string();
    eventually("the API server takes it", async || {
        let written =
            stage.kubectl(&["patch", "queuesignal/orders", "--subresource=status", "--type=merge", "-p", &patch]).await;
        anyhow::ensure!(written.success, "{}", written.stderr);
        Ok(())
    })
    .await;

    queue.push("job", 3).await;
    adapter.restart().await;
    stage.await_depth("orders", 3).await;
}
