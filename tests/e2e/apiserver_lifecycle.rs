//! One adapter's life in a cluster of its own, with no signals: it would disturb other tests in the shared one.

use std::process::Command;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use queuewake_lab::{
    Adapter, Authority, Cluster, Identity, Pki, Port, Process, Subtests, ensure, eventually, eventually_eq, resource,
    scratch, with_long_timeout,
};
use serde_json::json;

use crate::apiserver::{AS_MASTER, external, refusal};
use crate::apiserver_caller::Caller;
use crate::stage::BINARY;

const RESOURCES: &str = "/apis/external.metrics.k8s.io/v1beta1";

#[tokio::test]
async fn an_adapter_starts_follows_its_certificates_and_stops() {
    let mut cluster = Cluster::start().await;
    let mut adapter = Adapter::start(&cluster, BINARY).await;
    let subtests = Subtests::default();
    subtests.run("no signals", with_no_signals_a_request_is_told_so(&cluster)).await;
    subtests.run("OpenAPI", the_aggregator_takes_the_openapi_documents(&cluster)).await;
    subtests.run("no permissions", an_account_without_permissions_cannot_start(&cluster, &adapter)).await;
    subtests.run("new certificate", a_new_serving_certificate_is_used_and_a_bad_pair_is_not(&cluster, &adapter)).await;
    subtests.run("new CA", a_change_of_authority_reaches_open_connections(&cluster, &adapter)).await;
    subtests.run("no API server", without_the_api_server_unchecked_users_get_nothing(&mut cluster, &adapter)).await;

    let open = Caller::connect(&cluster, &adapter, None).await;
    assert_eq!(open.code("/readyz", &[]).await, 200);
    assert!(adapter.terminate().await.success(), "{}", adapter.logs());
    assert!(open.try_get("/readyz", &[]).await.is_err());
}

async fn with_no_signals_a_request_is_told_so(cluster: &Cluster) {
    let namespace = cluster.namespace_named("empty").await;
    let found = refusal(cluster, &external(&namespace, "queue_depth?labelSelector=signal%3Dorders")).await;
    let message =
        r#"no QueueSignal in namespace "empty" matches "signal=orders"; the namespace has none [queuewake:NoMatch]"#;
    assert_eq!(found, (404, message.to_owned()));
    assert_eq!(cluster.get(RESOURCES).await.unwrap()["resources"].as_array().unwrap().len(), 6);
}

async fn the_aggregator_takes_the_openapi_documents(cluster: &Cluster) {
    with_long_timeout(eventually("the aggregator has merged the documents", async || {
        let index = cluster.get("/openapi/v3").await?;
        for api in ["external.metrics.k8s.io/v1beta1", "custom.metrics.k8s.io/v1beta1", "custom.metrics.k8s.io/v1beta2"]
        {
            let link = index["paths"][format!("apis/{api}")]["serverRelativeURL"].as_str();
            ensure!(cluster.get(link.ok_or_else(|| anyhow::anyhow!("no v3 for {api}"))?).await?["openapi"] == "3.0.0");
        }
        let merged = cluster.get("/openapi/v2").await?;
        let names = merged["definitions"].as_object().into_iter().flatten().map(|(name, _)| name);
        ensure!(names.filter(|name| name.starts_with("dev.queuewake.metrics.")).count() == 3);
        Ok(())
    }))
    .await;
    // The second form parses the whole cluster's v2 document, so a fault in ours would break it for every kind.
    for output in ["plaintext", "plaintext-openapiv2"] {
        let explained = cluster.kubectl(&["explain", "queue_depth.items", "-o", output]).await.ok();
        assert!(explained.contains("When the broker was read."), "{explained}");
    }
    let folder = scratch("apply");
    let manifest = folder.path().join("map.yaml");
    std::fs::write(&manifest, "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}").unwrap();
    let applied = cluster.kubectl(&["apply", "-f", manifest.to_str().unwrap()]).await;
    assert!(applied.success && applied.stderr.is_empty(), "{applied:?}");

    let logs = cluster.api_server().logs();
    // The aggregator also tries before it has marked an APIService available, and refuses itself in these words.
    let too_early = ["Body: service unavailable", "could not get list of group versions", "does not exist for requeue"];
    let is_failure = |line: &&str| ["failed", "Error"].iter().any(|word| line.contains(word));
    let is_about_ours = |line: &&str| line.contains("metrics.k8s.io") && line.to_lowercase().contains("openapi");
    let mut failures = logs.lines().filter(is_failure).filter(is_about_ours);
    assert_eq!(failures.find(|line| !too_early.iter().any(|words| line.contains(words))), None);
}

async fn an_account_without_permissions_cannot_start(cluster: &Cluster, adapter: &Adapter) {
    let namespace = cluster.namespace("unprivileged").await;
    let (certificate, key) = adapter.tls_files();
    let mut command = Command::new(BINARY);
    command.args(["serve", "--namespace", namespace.name(), "--bind-address=127.0.0.1", "--secure-port=0"]);
    command.arg("--metrics-address=127.0.0.1:0");
    command.arg("--kubeconfig").arg(cluster.kubeconfig_for(&namespace.token("nobody").await));
    command.arg("--tls-cert-file").arg(certificate).arg("--tls-private-key-file").arg(key);
    let process = Process::spawn("queuewake", &mut command);
    assert!(!process.exited().await.success());
    for needed in ["create subjectaccessreviews", "create tokenreviews", "watch configmaps", "system:auth-delegator"] {
        assert!(process.logs().contains(needed), "{}", process.logs());
    }
}

async fn a_new_serving_certificate_is_used_and_a_bad_pair_is_not(cluster: &Cluster, adapter: &Adapter) {
    let (certificate_file, key_file) = adapter.tls_files();
    let serves = async |identity: &Identity| Caller::connect(cluster, adapter, None).await.was_served(identity);
    let open = Caller::connect(cluster, adapter, None).await;
    assert_eq!(open.code("/livez", &[]).await, 200);
    let old = Identity { certificate: std::fs::read_to_string(certificate_file).unwrap(), key: String::new() };
    let new = cluster.pki().serving.server(&[Adapter::HOST]);

    std::fs::write(certificate_file, &new.certificate).unwrap();
    logged(adapter, "reloading the serving certificate fails").await;
    assert!(serves(&old).await);
    std::fs::write(key_file, &new.key).unwrap();
    eventually_eq("the new certificate is served", true, async || serves(&new).await).await;
    assert_eq!(open.code("/livez", &[]).await, 200);
}

async fn a_change_of_authority_reaches_open_connections(cluster: &Cluster, adapter: &Adapter) {
    let (pki, next) = (cluster.pki(), Authority::new("next-ca"));
    let proxy = Caller::connect(cluster, adapter, Some(&next.client(Pki::FRONT_PROXY, None))).await;
    let client = Caller::connect(cluster, adapter, Some(&next.client("admin", Some("system:masters")))).await;
    // There are no signals, so a caller who is let in gets a 404.
    let depth = format!("{RESOURCES}/namespaces/default/queue_depth?labelSelector=signal");
    let codes = async || (proxy.code(&depth, AS_MASTER).await, client.code(&depth, &[]).await);
    assert_eq!(codes().await, (401, 401));
    // kube-apiserver puts its own authorities back if they go missing, and leaves others alone.
    let (for_proxies, for_clients, next) =
        (pki.request_header.certificate(), pki.client.certificate(), next.certificate());
    for (proxies, clients, expected) in [
        (for_proxies.clone() + &next, for_clients.clone(), (404, 401)),
        (for_proxies.clone(), for_clients.clone() + &next, (403, 404)),
        (for_proxies, for_clients, (401, 401)),
    ] {
        let patch = Patch::Merge(json!({"data": {"requestheader-client-ca-file": proxies, "client-ca-file": clients}}));
        let config_maps = Api::<ConfigMap>::namespaced(cluster.client(), "kube-system");
        config_maps.patch("extension-apiserver-authentication", &PatchParams::default(), &patch).await.unwrap();
        eventually_eq("the change applies", expected, codes).await;
        cluster.get(RESOURCES).await.unwrap();
    }
}

async fn without_the_api_server_unchecked_users_get_nothing(cluster: &mut Cluster, adapter: &Adapter) {
    let identity = cluster.pki().request_header.client(Pki::FRONT_PROXY, None);
    let proxy = Caller::connect(cluster, adapter, Some(&identity)).await;
    assert_eq!(proxy.code(RESOURCES, &[("x-remote-user", "early")]).await, 200);
    cluster.stop_api_server().await;
    for user in ["late", "later"] {
        assert_eq!(proxy.code(RESOURCES, &[("x-remote-user", user)]).await, 500);
    }
    assert_eq!(proxy.code(RESOURCES, AS_MASTER).await, 200);
    logged(adapter, "reviewing access fails").await;
    assert_eq!(adapter.logs().matches("reviewing access fails").count(), 1);
}

async fn logged(adapter: &Adapter, text: &str) {
    eventually_eq(&format!("the log says {text:?}"), true, async || adapter.logs().contains(text)).await;
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_no_answer() {
    let cluster = Cluster::start().await;
    let mut first = Adapter::start(&cluster, BINARY).await;
    first.kill().await;
    let (secure, metrics) = (Port::reserve(), Port::reserve());
    let mut command = tokio::process::Command::new(BINARY);
    command
        .args(["serve", "--namespace=queuewake", "--bind-address=127.0.0.1", "--kubeconfig"])
        .arg(first.kubeconfig());
    command.args([format!("--secure-port={secure}"), format!("--metrics-address={}", metrics.address())]);
    let _adapter = command.stderr(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();

    // Each is logged as stale, in a line with two long names. Together they are more than a pipe holds.
    let (namespace, name) = (cluster.namespace("unread").await, "n".repeat(60));
    let spec = json!({"broker": name, "source": {"redisList": {"keys": ["jobs"]}}});
    for number in 0..400 {
        namespace.apply(resource("QueueSignal", &format!("{name}{number}"), spec.clone())).await;
    }
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    with_long_timeout(eventually("every signal has a status, and is exported", async || {
        let listed = namespace.kubectl(&["get", "queuesignals", "-o=jsonpath={.items[*].status.state}"]).await.ok();
        let text = client.get(format!("http://{}/metrics", metrics.address())).send().await?.text().await?;
        let counts = [listed.matches("Stale").count(), text.matches("\nqueuewake_signal_held{").count()];
        ensure!(counts == [400, 400], "{counts:?}");
        Ok(())
    }))
    .await;
}
