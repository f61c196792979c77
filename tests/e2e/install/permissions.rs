//! Compares what the chart grants with what queuewake did. If each permission is used and no request is refused, then
//! there is none too many, and the test fails without any one of them.

use serde_json::Value;

use super::fixture::Fixture;

/// Each verb on a resource that is bound to queuewake's account, and that it has not used.
pub async fn unused(fixture: &Fixture) -> Vec<String> {
    let requests = fixture.cluster.audited_requests("");
    let all = fixture.kubectl(&["get", "clusterroles,roles,clusterrolebindings,rolebindings", "-A", "-o=json"]).await;
    let all: Value = serde_json::from_str(&all).unwrap();
    let is_ours = |subject: &Value| subject["name"] == "queuewake" && subject["namespace"] == fixture.namespace;
    let bindings = Vec::from_iter(list(&all["items"]).filter(|item| list(&item["subjects"]).any(is_ours)));
    assert!(!bindings.is_empty());

    let mut unused = Vec::new();
    for binding in bindings {
        let (kind, name) = (&binding["roleRef"]["kind"], &binding["roleRef"]["name"]);
        let role = list(&all["items"]).find(|item| item["kind"] == *kind && item["metadata"]["name"] == *name).unwrap();
        // Kubernetes' own role has the verbs that Kubernetes gives it.
        if role["metadata"]["labels"]["app.kubernetes.io/name"] != "queuewake" {
            continue;
        }
        for rule in list(&role["rules"]) {
            for resource in list(&rule["resources"]).filter_map(Value::as_str) {
                let is_unused = |verb: &&Value| !requests.iter().any(|it| needs(it, verb) && is_on(it, resource));
                let verbs = list(&rule["verbs"]).filter(is_unused).filter_map(Value::as_str);
                unused.extend(verbs.map(|verb| format!("{}: {verb} {resource}", name.as_str().unwrap())));
            }
        }
    }
    unused.sort();
    unused
}

/// A server-side apply that makes its object needs `create` as well as `patch`.
fn needs(request: &Value, verb: &Value) -> bool {
    request["verb"] == *verb || (verb == "create" && request["responseStatus"]["code"] == 201)
}

fn is_on(request: &Value, resource: &str) -> bool {
    let (resource, part) = resource.split_once('/').unwrap_or((resource, ""));
    let object = &request["objectRef"];
    (resource == "*" || object["resource"] == resource) && object["subresource"].as_str().unwrap_or_default() == part
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
