//! What queuewake asks of the API server, by its audit log, and what a scrape gets.

use std::io::Read;

use futures::future::join_all;
use queuewake_lab::{Adapter, Cluster, ClusterOptions, PULL_DELAY, Worker, ensure, eventually};
use serde_json::{Value, json};

use crate::stage::{BINARY, Kind, Queue, Stage};

async fn audited_cluster() -> Cluster {
    let audited_user = Some("system:serviceaccount:queuewake:queuewake".into());
    Cluster::start_with(ClusterOptions { audited_user, ..Default::default() }).await
}

/// The queries of its lists of one resource.
fn lists(cluster: &Cluster, resource: &str) -> Vec<String> {
    let requests = cluster.audited_requests(r#""verb":"list""#);
    let of_resource = requests.iter().filter(|request| request["objectRef"]["resource"] == resource);
    of_resource.map(|request: &Value| request["requestURI"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn a_wake_reads_one_page_of_events_and_a_stuck_one_lists_no_pods() {
    let cluster = audited_cluster().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let (stage, queue) = (Stage::on(&cluster, "cost").await, Queue::new(Kind::RedisStream).await);
    // Their names sort before and after the pod's.
    let event = |name: String| {
        let about = json!({"kind": "Pod", "name": "other", "namespace": stage.name()});
        json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name}, "involvedObject": about})
    };
    join_all((0..100).map(|number| stage.apply(event(format!("{}.{number}", ["a", "z"][number % 2]))))).await;
    stage.signal("orders", &queue, json!({})).await;
    stage.sleeper("orders", queue.worker("orders").annotate(PULL_DELAY, "1s"), true).await;
    let before = lists(&cluster, "events").len();
    let wake = stage.wake_with_a_job("orders", &queue, 0).await;
    assert!(wake["imagePullSeconds"].as_f64() >= Some(1.0), "{wake}");
    let pages = &lists(&cluster, "events")[before..];
    assert!(matches!(pages, [page] if page.contains("limit=32") && !page.contains("fieldSelector")), "{pages:?}");

    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}});
    let blocked = Queue::new(Kind::RedisList).await;
    stage.signal("blocked", &blocked, json!({})).await;
    stage.sleeper("blocked", Worker::idle("blocked"), true).await;
    stage.apply(quota).await;
    eventually("the quota is in force", async || {
        ensure!(
            cluster.get(&format!("/api/v1/namespaces/{}/resourcequotas/none", stage.name())).await?["status"]["hard"]
                .is_object()
        );
        Ok(())
    })
    .await;
    blocked.push("job", 1).await;
    stage.await_condition("blocked", "WakeStuck", "Quota").await;
    adapter.restart().await;
    eventually("the new process knows why", async || {
        ensure!(adapter.metric("queuewake_wake_stuck", &[("hpa", "blocked"), ("reason", "Quota")]).await == Some(1.0));
        Ok(())
    })
    .await;
    let by_label: Vec<_> = lists(&cluster, "pods").into_iter().filter(|query| query.contains("blocked")).collect();
    assert!(by_label.iter().all(|query| query.contains("metadata.name")), "{by_label:?}");
}

#[tokio::test]
async fn a_scrape_is_compressed_only_where_gzip_is_offered() {
    let url = format!("http://{}/metrics", crate::stage::adapter().await.metrics_address());
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for (offer, is_compressed) in [("br, gzip", true), ("gzip; q=0.5", true), ("identity", false), ("gzip;q=0", false)]
    {
        let response = http.get(&url).header("Accept-Encoding", offer).send().await.unwrap();
        assert_eq!(response.headers().contains_key("Content-Encoding"), is_compressed, "{offer}");
        let (body, mut text) = (response.bytes().await.unwrap(), String::new());
        if is_compressed {
            flate2::read::GzDecoder::new(&*body).read_to_string(&mut text).unwrap();
        } else {
            text = String::from_utf8(body.to_vec()).unwrap();
        }
        assert!(text.contains("\nqueuewake_leader "), "{offer}");
    }
}
