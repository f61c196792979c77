//! The chart on Kubernetes 1.31 with no feature gate, where workers sleep by `sleep: Direct`.

mod app;
mod manifests;
mod stories;

use futures::future::join_all;
use queuewake_lab::{Cluster, ClusterOptions, KubernetesRelease, Subtests, eventually, with_long_timeout};

use self::app::{App, Setup};
use crate::stage::{BINARY, Stage};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn real_workers_sleep_wake_and_hold_on_a_cluster_without_the_gate() {
    let options = ClusterOptions { release: KubernetesRelease::Stock131, route_services: true, ..Default::default() };
    let cluster = Cluster::start_with(options).await;
    install(&cluster).await;

    let (stage, subtests) = (Stage::on(&cluster, "manifests").await, Subtests::default());
    // First, so that every HPA below has to pass them.
    subtests.run("admission", manifests::the_policies_accept_a_minimum_of_one(&stage)).await;
    let stories = [Setup::RedisQuickStart, Setup::RabbitMqQuickStart, Setup::BullMqImport].map(async |setup| {
        let cycle = async { stories::sleeps_wakes_and_passes_a_canary(&App::deploy(&cluster, setup).await).await };
        let blind = async { stories::stays_up_while_blind(&App::deploy(&cluster, setup).await).await };
        let names = ["cycle", "blind"].map(|story| format!("{setup:?}: {story}"));
        tokio::join!(subtests.run(&names[0], cycle), subtests.run(&names[1], blind));
    });
    let resources = subtests.run("resources", manifests::resources_are_checked_as_on_later_releases(&stage));
    with_long_timeout(async { tokio::join!(join_all(stories), resources) }).await;
}

async fn install(cluster: &Cluster) {
    cluster.map_command("/queuewake", BINARY);
    let chart = format!("{ROOT}/deploy/helm/queuewake");
    cluster.helm(&["install", "queuewake", &chart, "-n", "queuewake", "--create-namespace"]).await.ok();
    with_long_timeout(eventually("queuewake serves", async || {
        Ok(cluster.get("/apis/external.metrics.k8s.io/v1beta1").await?)
    }))
    .await;
}
