use std::time::Duration;

use rcgen::{DnType, ExtendedKeyUsagePurpose, date_time_ymd};
use serde_json::json;

use super::fixture::{CUSTOM, Ca, Identity, ORDERS, Running, Setup};

const AS_ALICE: &[(&str, &str)] = &[("x-remote-user", "alice")];
const ALICES_TOKEN: &[(&str, &str)] = &[("authorization", "Bearer alices-token")];

#[tokio::test]
async fn identity_headers_count_only_from_the_aggregator() {
    let server = Running::start().await;
    let Setup { proxy_ca, client_ca, .. } = &*server.setup;
    let expired = proxy_ca.issue_with("aggregator", |params| params.not_after = date_time_ymd(2001, 1, 1));
    let only_serves = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let for_a_server = proxy_ca.issue_with("aggregator", |params| params.extended_key_usages = only_serves);
    for (case, identity, code) in [
        ("the aggregator", Some(proxy_ca.issue("aggregator")), 200),
        ("no certificate", None, 401),
        ("another authority of the same name", Some(Ca::new().issue("aggregator")), 401),
        ("another name", Some(proxy_ca.issue("alice")), 401),
        ("expired", Some(expired), 401),
        ("not for a client", Some(for_a_server), 401),
        ("a client is only itself", Some(client_ca.issue("aggregator")), 403),
    ] {
        assert_eq!(server.caller(identity.as_ref()).get_with(ORDERS, AS_ALICE).await.0, code, "{case}");
    }
    assert_eq!(server.aggregator().get(ORDERS).await.0, 401);
}

#[tokio::test]
async fn a_certificate_without_its_key_gets_no_connection() {
    let server = Running::start().await;
    let [certificate, key] = [(); 2].map(|()| server.setup.proxy_ca.issue("aggregator"));
    let caller = server.caller(Some(&Identity { certificate: certificate.certificate, key: key.key }));
    assert!(caller.request(http::Method::GET, "/livez").send().await.is_err());
}

#[tokio::test]
async fn with_no_allowed_names_any_certificate_of_the_proxy_authority_will_do() {
    for none in ["[]", "null", ""] {
        let setup = Setup::new();
        setup.cluster.trust.lock()["requestheader-allowed-names"] = json!(none);
        let server = setup.start().await;
        let anyone = server.caller(Some(&server.setup.proxy_ca.issue("anyone")));
        assert_eq!(anyone.get_with(ORDERS, AS_ALICE).await.0, 200);
        assert_eq!(server.caller(Some(&server.setup.client_ca.issue("bob"))).get_with(ORDERS, AS_ALICE).await.0, 403);
    }
}

#[tokio::test]
async fn a_review_carries_the_whole_user_and_the_permission_that_kube_apiserver_checks() {
    let server = Running::start().await;
    let headers = [
        ("x-remote-user", "alice"),
        ("x-remote-uid", "17"),
        ("x-remote-group", "a"),
        ("x-remote-group", "b,c"),
        ("x-remote-extra-example.com%2fscopes", "x"),
        ("x-remote-extra-example.com%2fscopes", "y"),
    ];
    let aggregator = server.aggregator();
    aggregator.get_with(ORDERS, &headers).await;
    aggregator.get_with("/apis", &[("x-remote-user", "system:anonymous")]).await;
    let bob = server
        .setup
        .client_ca
        .issue_with("bob", |params| params.distinguished_name.push(DnType::OrganizationName, "ops"));
    server.caller(Some(&bob)).get_with(&format!("{CUSTOM}/mail/queue_depth"), &headers).await;
    let expected = [
        json!({
            "user": "alice", "uid": "17", "groups": ["a", "b,c", "system:authenticated"],
            "extra": {"example.com/scopes": ["x", "y"]},
            "resourceAttributes": {
                "verb": "list", "group": "external.metrics.k8s.io", "version": "v1beta1", "namespace": "shop",
                "resource": "queue_depth", "name": "", "subresource": "",
            },
        }),
        json!({
            "user": "system:anonymous", "uid": "", "groups": [], "extra": {},
            "nonResourceAttributes": {"verb": "get", "path": "/apis"},
        }),
        json!({
            "user": "bob", "uid": "", "groups": ["ops", "system:authenticated"], "extra": {},
            "resourceAttributes": {
                "verb": "get", "group": "custom.metrics.k8s.io", "version": "v1beta2", "namespace": "shop",
                "resource": "queuesignals.queuewake.dev", "name": "mail", "subresource": "queue_depth",
            },
        }),
    ];
    assert_eq!(*server.setup.cluster.reviews.lock(), expected);
}

#[tokio::test]
async fn a_remembered_permission_serves_only_that_user_in_that_namespace() {
    let server = Running::start().await;
    let (aggregator, reviews) = (server.aggregator(), || server.setup.cluster.reviews.lock().len());
    for _ in 0..3 {
        assert_eq!(aggregator.get_with(ORDERS, AS_ALICE).await.0, 200);
    }
    assert_eq!(reviews(), 1);
    assert_eq!(aggregator.get_with(ORDERS, &[("x-remote-user", "bob")]).await.0, 403);
    let (code, status) = aggregator.get_with(&ORDERS.replace("shop", "bank"), AS_ALICE).await;
    let message = "user \"alice\" may not list queue_depth in API group external.metrics.k8s.io in namespace bank";
    assert_eq!((code, &status["message"]), (403, &json!(message)));

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(60)).await;
    tokio::time::resume();
    assert_eq!(server.aggregator().get_with(ORDERS, AS_ALICE).await.0, 200);
    assert_eq!(reviews(), 4);
}

#[tokio::test]
async fn a_bearer_token_is_its_owner() {
    let server = Running::start().await;
    let caller = server.caller(None);
    let rows = [("Bearer alices-token", 200), ("bearer alices-token", 200), ("Bearer other", 401), ("Bearer ", 401)];
    for (header, code) in rows.into_iter().chain([("Basic alices-token", 401)]) {
        assert_eq!(caller.get_with(ORDERS, &[("authorization", header)]).await.0, code, "{header}");
    }
}

#[tokio::test]
async fn while_reviews_fail_only_health_and_the_aggregators_own_checks_are_served() {
    let server = Running::start().await;
    let (anyone, aggregator) = (server.caller(None), server.aggregator());
    for fault in [(500, "alices-token"), (403, "{}"), (201, "alices-token"), (201, "{}")] {
        *server.setup.cluster.fault.lock() = Some(fault);
        for (code, status) in [anyone.get_with(ORDERS, ALICES_TOKEN).await, aggregator.get_with(ORDERS, AS_ALICE).await]
        {
            assert!(code == 500 && !status.to_string().contains("alices-token"), "{fault:?}: {status}");
        }
    }
    let itself = [("x-remote-user", "system:kube-aggregator"), ("x-remote-group", "system:masters")];
    assert_eq!(aggregator.get_with("/apis/external.metrics.k8s.io/v1beta1", &itself).await.0, 200);
    for path in ["/livez", "/readyz", "/healthz"] {
        assert_eq!(anyone.request(http::Method::GET, path).send().await.unwrap().text().await.unwrap(), "ok");
    }
    *server.setup.cluster.fault.lock() = None;
    assert_eq!(anyone.get_with(ORDERS, ALICES_TOKEN).await.0, 200);
}

#[tokio::test]
async fn a_config_map_that_cannot_be_used_stops_the_start_and_names_the_key() {
    for (key, value, cause) in [
        ("requestheader-client-ca-file", "", "start kube-apiserver with the --requestheader-* flags"),
        ("client-ca-file", "text", "client-ca-file is not a bundle"),
        ("requestheader-allowed-names", "aggregator", "requestheader-allowed-names is not a JSON list"),
    ] {
        let setup = Setup::new();
        setup.cluster.trust.lock()[key] = json!(value);
        let error = setup.bind().await.err().unwrap().to_string();
        assert!(error.contains("kube-system/extension-apiserver-authentication") && error.contains(cause), "{error}");
    }
}
