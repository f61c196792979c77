use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use queuewake_lab::{Cluster, Hpa, MetricsApi, Worker};

#[tokio::test]
async fn apply_names_an_unknown_field() {
    let namespace = Cluster::shared().await.namespace("apply").await;
    let refusal = namespace.try_apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}}").await;
    let refusal = format!("{:#}", refusal.unwrap_err());
    assert!(refusal.contains(".dta"), "{refusal}");
}

#[tokio::test]
async fn a_new_service_account_is_known_and_has_no_permissions() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("permissions").await;
    let client = cluster.client_for(&namespace.token("nobody").await).await;
    let refusal = Api::<Pod>::all(client).list(&Default::default()).await.unwrap_err().to_string();
    assert!(refusal.contains(&format!("system:serviceaccount:{}:nobody", namespace.name())), "{refusal}");
    assert!(namespace.kubectl(&["get", "serviceaccounts"]).await.ok().contains("nobody"));
}

#[tokio::test]
async fn a_counted_hpa_sync_has_had_its_effect() {
    let namespace = Cluster::shared().await.namespace("syncs").await;
    namespace.apply(Worker::idle("idle")).await;
    namespace.apply(Hpa::new("idle").metric(MetricsApi::External, "none", "queue_depth", 1).max_replicas(2)).await;
    namespace.hpa_syncs("idle", 1).await;

    namespace.scale("idle", 3).await;
    namespace.hpa_syncs("idle", 1).await;
    assert_eq!(namespace.replicas("idle").await, 2);
}
