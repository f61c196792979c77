use http::Method;
use serde_json::{Value, json};

use super::fixture::{CUSTOM, EXTERNAL, HOLD, ORDERS, Running, read};

#[tokio::test]
async fn each_api_has_its_own_shape() {
    let server = Running::start().await;
    let alice = server.alice();
    let time = "2030-01-02T03:04:05Z";
    let item =
        json!({"metricName": "queue_depth", "metricLabels": {"signal": "orders"}, "timestamp": time, "value": "7"});
    let version = "external.metrics.k8s.io/v1beta1";
    let list = json!({"kind": "ExternalMetricValueList", "apiVersion": version, "metadata": {}, "items": [item]});
    assert_eq!(alice.get(ORDERS).await, (200, list));

    let object =
        json!({"apiVersion": "queuewake.dev/v1alpha1", "kind": "QueueSignal", "namespace": "shop", "name": "mail"});
    let name = "oldest_message_age";
    for (version, field, metric) in
        [("v1beta1", "metricName", json!(name)), ("v1beta2", "metric", json!({"name": name}))]
    {
        let item = json!({"describedObject": object, field: metric, "timestamp": time, "value": "12300m"});
        let path = format!("{}/mail/{name}", CUSTOM.replace("v1beta2", version));
        let version = format!("custom.metrics.k8s.io/{version}");
        let list = json!({"kind": "MetricValueList", "apiVersion": version, "metadata": {}, "items": [item]});
        assert_eq!(alice.get(&path).await, (200, list));
    }
}

#[tokio::test]
async fn a_star_lists_the_matches_in_order_unless_one_is_withheld() {
    let server = Running::start().await;
    let alice = server.alice();
    let (_, list) = alice.get(&format!("{CUSTOM}/%2A/queue_depth?labelSelector=signal+notin+(held)")).await;
    let names: Vec<_> = list["items"].as_array().unwrap().iter().map(|item| &item["describedObject"]["name"]).collect();
    assert_eq!(names, ["mail", "orders"]);
    for path in [
        format!("{CUSTOM}/*/queue_depth?labelSelector=signal"),
        format!("{CUSTOM}/held/queue_depth"),
        format!("{EXTERNAL}/queue_depth?labelSelector=signal%3Dheld"),
    ] {
        let (code, status) = alice.get(&path).await;
        assert_eq!((code, &status["message"], &status["reason"]), (503, &json!(HOLD), &json!("ServiceUnavailable")));
    }
}

#[tokio::test]
async fn no_match_names_what_is_close() {
    let server = Running::start().await;
    let alice = server.alice();
    for (path, ending) in [
        (format!("{CUSTOM}/order/queue_depth"), r#"is named "order"; close names: orders"#),
        (format!("{CUSTOM}/zebra/queue_depth"), r#"is named "zebra""#),
        (format!("{CUSTOM}/*/queue_depth?labelSelector=signal=mial"), r#"matches "signal=mial"; close names: mail"#),
        (
            format!("{EXTERNAL}/queue_depth?labelSelector=queue=Orders"),
            r#"matches "queue=Orders"; close names: orders"#,
        ),
    ] {
        let (code, status) = alice.get(&path).await;
        assert_eq!(
            (code, &status["message"]),
            (404, &json!(format!("no QueueSignal in namespace \"shop\" {ending} [queuewake:NoMatch]")))
        );
    }
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_wrong() {
    let server = Running::start().await;
    let alice = server.alice();
    let depth = format!("{EXTERNAL}/queue_depth");
    for (path, code, cause) in [
        (depth.clone(), 400, "a selector is needed"),
        (format!("{depth}?labelSelector=+"), 400, "a selector is needed"),
        (format!("{CUSTOM}/*/queue_depth"), 400, "a selector is needed"),
        (format!("{depth}?labelSelector=a+in"), 400, "expected '('"),
        (format!("{depth}?labelSelector=a%FF"), 400, "not a label key"),
        (format!("{depth}?labelSelector=a&labelSelector=b"), 400, "more than once"),
        (format!("{depth}?labelSelector={}", "%2C".repeat(4097)), 400, "the limit is 4096"),
        (format!("{depth}?labelSelector={}", "a".repeat(16_384)), 414, "the limit is 16384"),
        (format!("{ORDERS}&watch=true"), 405, "no watch"),
        (format!("{ORDERS}&watch"), 405, "no watch"),
        (ORDERS.replace("/namespaces", "/watch/namespaces"), 405, "no watch"),
        (format!("{EXTERNAL}/length?labelSelector=a"), 404, "use one of queue_depth, "),
        (ORDERS.replace("/shop", "/"), 404, "nothing is served"),
        (ORDERS.replace("/shop", "/shop%2Fother"), 404, "nothing is served"),
        (ORDERS.replace("/namespaces/shop", ""), 404, "nothing is served"),
        (ORDERS.replace("v1beta1", "v1beta2"), 404, "nothing is served"),
        (format!("{CUSTOM}/{}/queue_depth", "a".repeat(254)), 404, "nothing is served"),
        (format!("{CUSTOM}/%FF/queue_depth"), 404, "nothing is served"),
        (CUSTOM.replace("queuesignals.queuewake.dev", "pods/orders/queue_depth"), 404, "nothing is served"),
        ("/".to_owned(), 404, "nothing is served"),
    ] {
        let (found, status) = alice.get(&path).await;
        assert!(found == code && status["message"].as_str().unwrap().contains(cause), "{path:.200}: {status}");
    }
    assert_eq!(alice.get(&format!("{ORDERS}&watch=false&limit=500")).await.0, 200);
    for (method, path, code) in
        [(Method::DELETE, ORDERS, 405), (Method::POST, "/livez", 405), (Method::GET, ORDERS, 413)]
    {
        assert_eq!(read(alice.request(method, path).body("{}")).await.0, code);
    }
}

#[tokio::test]
async fn discovery_comes_in_the_first_form_that_the_caller_accepts() {
    let server = Running::start().await;
    let alice = server.alice();
    let v2 = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let beta = v2.replace("v2", "v2beta1");
    for (accept, kind) in [
        (format!("{v2},{beta}"), "APIGroupDiscoveryList"),
        (format!("{beta}, {v2};profile=nopeer"), "APIGroupDiscoveryList"),
        (format!("{beta},application/json"), "APIGroupList"),
        (format!("application/json,{v2}"), "APIGroupList"),
        ("application/vnd.kubernetes.protobuf, */*".to_owned(), "APIGroupList"),
        (beta.clone(), "Status"),
    ] {
        assert_eq!(alice.get_with("/apis", &[("accept", &accept)]).await.1["kind"], kind, "{accept}");
    }
    let response = alice.request(Method::GET, "/apis").header("accept", v2).send().await.unwrap();
    assert_eq!(response.headers().get_all("content-type").iter().collect::<Vec<_>>(), [v2]);
    assert_eq!(alice.get("/apis/custom.metrics.k8s.io/").await.1["preferredVersion"]["version"], "v1beta2");
}

#[tokio::test]
async fn every_path_in_the_openapi_documents_is_served_as_described() {
    let server = Running::start().await;
    let alice = server.alice();
    let mut documents = vec![(alice.get("/openapi/v2").await.1, "/get/responses/200/schema/$ref")];
    for link in alice.get("/openapi/v3").await.1["paths"].as_object().unwrap().values() {
        let (_, document) = alice.get(link["serverRelativeURL"].as_str().unwrap()).await;
        documents.push((document, "/get/responses/200/content/application~1json/schema/$ref"));
    }
    let fields =
        |object: &Value| object.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>();
    let mut checked = 0;
    for (document, reference) in &documents {
        for (path, operations) in document["paths"].as_object().unwrap() {
            let schema = document.pointer(&operations.pointer(reference).unwrap().as_str().unwrap()[1..]).unwrap();
            let path = path.replace("{namespace}", "shop").replace("{name}", "*");
            let (_, list) = alice.get(&format!("{path}?labelSelector=signal=orders")).await;
            assert_eq!(fields(&list), fields(&schema["properties"]), "{path}");
            assert_eq!(fields(&list["items"][0]), fields(&schema["properties"]["items"]["items"]["properties"]));
            checked += 1;
        }
    }
    assert_eq!(checked, 2 * 3 * crate::api::Metric::all_names().len());
}
