//! The metrics APIs behind the real aggregator: what they answer, and to whom.

use queuewake_lab::{
    Authority, Cluster, Identity, Kubectl, Namespace, Pki, Port, Redis, ensure, eventually, eventually_eq,
    with_long_timeout,
};
use serde_json::{Value, json};

use crate::apiserver_caller::Caller;
use crate::stage::{Stage, adapter, resource};

pub const AS_MASTER: &[(&str, &str)] = &[("x-remote-user", "root"), ("x-remote-group", "system:masters")];

/// A namespace with the signals `orders` (7 deep) and `mail` (2 deep), both labelled `team=shop`.
struct Shop {
    cluster: &'static Cluster,
    namespace: Stage<'static>,
}

impl Shop {
    async fn open() -> Self {
        let (namespace, redis) = (Stage::new("api").await, Redis::shared().await);
        let shop = Self { cluster: namespace.cluster, namespace };
        shop.namespace.broker("main", json!({"redis": {"url": redis.url()}})).await;
        for (name, depth) in [("orders", 7), ("mail", 2)] {
            let key = format!("{}:{name}", shop.namespace.name());
            redis.run(&[&["LPUSH", &key], &["job"; 7][..depth]].concat()).await;
            shop.namespace.apply(signal(name, &key)).await;
        }
        eventually("both signals are served", async || {
            let list = shop.cluster.get(&shop.depth("team%3Dshop")).await?;
            ensure!(depths(&list) == [("mail", "2"), ("orders", "7")], "{list}");
            Ok(())
        })
        .await;
        shop
    }

    fn depth(&self, selector: &str) -> String {
        external(&self.namespace, &format!("queue_depth?labelSelector={selector}"))
    }

    async fn raw(&self, path: &str) -> Value {
        serde_json::from_str(&self.cluster.kubectl(&["get", "--raw", path]).await.ok()).unwrap()
    }

    async fn caller(&self, identity: Option<&Identity>) -> Caller {
        Caller::connect(self.cluster, adapter().await, identity).await
    }

    /// Gives a user the Role that the manual shows.
    async fn grant(&self, user: &str) {
        let manual = include_str!("../../docs/reference/metrics-api.md");
        self.namespace.apply(manual.split_once("```yaml").unwrap().1.split_once("```").unwrap().0).await;
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "reader"},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "read-queue-depth"},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.namespace.apply(binding).await;
    }
}

fn signal(name: &str, key: &str) -> Value {
    let mut signal = resource("QueueSignal", name, json!({"broker": "main", "source": {"redisList": {"keys": [key]}}}));
    signal["metadata"]["labels"] = json!({"team": "shop"});
    signal
}

pub fn external(namespace: &Namespace, rest: &str) -> String {
    format!("/apis/external.metrics.k8s.io/v1beta1/namespaces/{}/{rest}", namespace.name())
}

fn custom(namespace: &Namespace, version: &str, rest: &str) -> String {
    format!("/apis/custom.metrics.k8s.io/{version}/namespaces/{}/queuesignals.queuewake.dev/{rest}", namespace.name())
}

/// The signals and values of an external list, by name.
fn depths(list: &Value) -> Vec<(&str, &str)> {
    let items = list["items"].as_array().unwrap().iter();
    let mut depths: Vec<_> =
        items.map(|item| (item["metricLabels"]["signal"].as_str().unwrap(), item["value"].as_str().unwrap())).collect();
    depths.sort_unstable();
    depths
}

/// The code and message with which the cluster refuses a path.
pub async fn refusal(cluster: &Cluster, path: &str) -> (u16, String) {
    match cluster.get(path).await {
        Err(kube::Error::Api(status)) => (status.code, status.message),
        other => panic!("{path:.200} gave {other:?}"),
    }
}

#[tokio::test]
async fn kubectl_reads_each_api_in_its_own_shape() {
    let shop = Shop::open().await;
    let namespace = &shop.namespace;
    let object = json!({
        "apiVersion": "queuewake.dev/v1alpha1", "kind": "QueueSignal", "namespace": namespace.name(), "name": "orders",
    });
    for (path, api, kind, item) in [
        (
            shop.depth("signal%3Dorders"),
            "external.metrics.k8s.io/v1beta1",
            "ExternalMetricValueList",
            json!({"metricName": "queue_depth", "metricLabels": {"signal": "orders"}, "value": "7"}),
        ),
        (
            custom(namespace, "v1beta1", "orders/queue_depth"),
            "custom.metrics.k8s.io/v1beta1",
            "MetricValueList",
            json!({"describedObject": object, "metricName": "queue_depth", "value": "7"}),
        ),
        (
            custom(namespace, "v1beta2", "*/queue_depth?labelSelector=team,signal!%3Dmail"),
            "custom.metrics.k8s.io/v1beta2",
            "MetricValueList",
            json!({"describedObject": object, "metric": {"name": "queue_depth"}, "value": "7"}),
        ),
    ] {
        let mut list = shop.raw(&path).await;
        let timestamp = list["items"][0].as_object_mut().unwrap().remove("timestamp").unwrap();
        let read_at: jiff::Timestamp = serde_json::from_value(timestamp).unwrap();
        assert!(jiff::Timestamp::now().duration_since(read_at).as_mins().abs() < 5, "{read_at}");
        assert_eq!(list, json!({"apiVersion": api, "kind": kind, "metadata": {}, "items": [item]}));
    }
    for name in ["oldest_message_age_seconds", "oldest_message_age"] {
        let list = shop.raw(&external(namespace, &format!("{name}?labelSelector=team%3Dshop"))).await;
        assert_eq!((depths(&list).len(), &list["items"][0]["metricName"]), (1, &json!(name)));
    }
}

#[tokio::test]
async fn selectors_choose_signals_and_bad_requests_are_explained() {
    let shop = Shop::open().await;
    let both = [("mail", "2"), ("orders", "7")];
    for (selector, expected) in [
        ("signal+in+(orders,mail,other)", &both[..]),
        ("!tier", &both),
        ("team%3D%3Dshop,signal+notin+(orders)", &both[..1]),
    ] {
        assert_eq!(depths(&shop.cluster.get(&shop.depth(selector)).await.unwrap()), expected, "{selector}");
    }
    for (path, code, cause) in [
        (external(&shop.namespace, "queue_depth"), 400, "a selector is needed"),
        (shop.depth("signal%3Dbull:orders"), 400, "is not a label value"),
        (shop.depth(&"a,".repeat(2049)), 400, "the limit is 4096"),
        (shop.depth(&"a,".repeat(8192)), 414, "the limit is 16384"),
        (shop.depth("signal%3Dorder"), 404, "close names: orders"),
        (shop.depth("signal%3Dorders,team%3Dbank"), 404, "no QueueSignal"),
        (custom(&shop.namespace, "v1beta2", "mial/queue_depth"), 404, "close names: mail"),
        (custom(&shop.namespace, "v1beta2", "mail/length"), 404, "is not a metric"),
        (shop.depth("signal%3Dorders&watch=true"), 405, "no watch"),
    ] {
        let found = refusal(shop.cluster, &path).await;
        assert!(found.0 == code && found.1.contains(cause), "{path:.200}: {found:?}");
    }
    let deletion = shop.cluster.kubectl(&["delete", "--raw", &shop.depth("signal%3Dorders")]).await;
    assert!(deletion.stderr.contains("MethodNotAllowed"), "{deletion:?}");
}

#[tokio::test]
async fn discovery_and_deleting_a_namespace_work_while_its_broker_is_down() {
    let (namespace, closed) = (Stage::new("api-down").await, Port::reserve());
    let cluster = namespace.cluster;
    namespace.broker("main", json!({"redis": {"url": format!("redis://{}", closed.address())}})).await;
    namespace.apply(signal("orders", "orders")).await;
    let depth = external(&namespace, "queue_depth?labelSelector=signal%3Dorders");
    eventually_eq("the signal is withheld", 503, async || refusal(cluster, &depth).await.0).await;
    let held = cluster.kubectl(&["get", "--raw", &depth]).await;
    assert!(held.stderr.contains("ServiceUnavailable") && held.stderr.contains("orders"), "{held:?}");

    with_long_timeout(eventually("kubectl lists the metrics", async || {
        let listed = cluster.kubectl(&["api-resources"]).await;
        ensure!(listed.success && listed.stderr.is_empty() && listed.stdout.contains("queue_depth"), "{listed:?}");
        Ok(())
    }))
    .await;
    let resources = cluster.kubectl(&["get", "--raw", "/apis/custom.metrics.k8s.io/v1beta2"]).await.ok();
    assert!(resources.contains("queuesignals.queuewake.dev/queue_depth"), "{resources}");
    cluster.kubectl(&["delete", "namespace", namespace.name(), "--wait"]).await.ok();
    eventually_eq("the signal is gone", 404, async || refusal(cluster, &depth).await.0).await;
}

#[tokio::test]
async fn identity_headers_count_only_from_the_front_proxy() {
    let shop = Shop::open().await;
    let (pki, depth) = (shop.cluster.pki(), shop.depth("signal%3Dorders"));
    let stranger = Authority::new("lab-request-header-ca");
    for (case, identity, code) in [
        ("the front proxy", Some(pki.request_header.client(Pki::FRONT_PROXY, None)), 200),
        ("no certificate", None, 401),
        ("another authority", Some(stranger.client(Pki::FRONT_PROXY, Some("system:masters"))), 401),
        ("the serving authority", Some(pki.serving.client(Pki::FRONT_PROXY, Some("system:masters"))), 401),
        ("another name", Some(pki.request_header.client("root", Some("system:masters"))), 401),
        ("the client authority", Some(pki.client.client(Pki::FRONT_PROXY, None)), 403),
    ] {
        assert_eq!(shop.caller(identity.as_ref()).await.code(&depth, AS_MASTER).await, code, "{case}");
    }
}

#[tokio::test]
async fn a_user_reads_only_what_a_role_grants_and_only_in_its_namespace() {
    let (shop, other) = tokio::join!(Shop::open(), Shop::open());
    shop.grant("alice").await;
    let pki = shop.cluster.pki();
    let proxy = shop.caller(Some(&pki.request_header.client(Pki::FRONT_PROXY, None))).await;
    let depth = shop.depth("signal%3Dorders");
    eventually_eq("the role applies", 200, async || proxy.code(&depth, &[("x-remote-user", "alice")]).await).await;
    for (user, path, code) in [
        ("alice", depth.clone(), 200),
        ("alice", custom(&shop.namespace, "v1beta2", "mail/queue_depth"), 200),
        ("alice", custom(&shop.namespace, "v1beta2", "mail/oldest_message_age"), 403),
        ("alice", other.depth("signal%3Dorders"), 403),
        ("alice", custom(&other.namespace, "v1beta2", "mail/queue_depth"), 403),
        ("bob", depth.clone(), 403),
        ("bob", "/apis".to_owned(), 200),
    ] {
        assert_eq!(proxy.code(&path, &[("x-remote-user", user)]).await, code, "{user}, forwarded: {path}");
        let direct = shop.caller(Some(&pki.client.client(user, None))).await;
        assert_eq!(direct.code(&path, &[]).await, code, "{user}, by certificate: {path}");
    }
    assert_eq!(proxy.code("/apis", &[("x-remote-user", "system:anonymous")]).await, 403);
}

#[tokio::test]
async fn a_service_account_reads_with_its_token_directly_and_through_the_aggregator() {
    let shop = Shop::open().await;
    let (reader, idler) = (shop.namespace.token("reader").await, shop.namespace.token("idler").await);
    shop.grant(&format!("system:serviceaccount:{}:reader", shop.namespace.name())).await;
    let (caller, depth) = (shop.caller(None).await, shop.depth("signal%3Dorders"));
    let code = async |token: &str| caller.code(&depth, &[("authorization", &format!("Bearer {token}"))]).await;
    eventually_eq("the role applies", 200, async || code(&reader).await).await;
    assert_eq!((code(&idler).await, code("not-a-token").await), (403, 401));

    let read = Kubectl::run(&shop.cluster.kubeconfig_for(&reader), &["get", "--raw", &depth]).await.ok();
    assert_eq!(depths(&serde_json::from_str(&read).unwrap()), [("orders", "7")]);
    assert!(!adapter().await.logs().contains(&reader));
}

#[tokio::test]
async fn http2_headers_are_bounded() {
    let (cluster, adapter) = (Cluster::shared().await, adapter().await);
    let (caller, filler) = (Caller::connect(cluster, adapter, None).await, "a".repeat(1000));
    assert_eq!(caller.code("/livez", &[("x-filler", filler.as_str()); 120]).await, 200);
    assert_eq!(caller.code("/livez", &[("x-filler", filler.as_str()); 130]).await, 431);
}
