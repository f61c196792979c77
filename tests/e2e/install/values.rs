//! What the chart renders for the parts whose operators cannot run here, and the values that it refuses.

use serde_json::{Value, json};

use super::fixture::CHART;

fn render(settings: &str) -> Result<Vec<Value>, String> {
    render_in("platform", &["--set", settings])
}

pub fn render_in(namespace: &str, flags: &[&str]) -> Result<Vec<Value>, String> {
    let home = queuewake_lab::scratch("helm");
    let mut helm = std::process::Command::new(queuewake_lab::server("helm"));
    helm.env_clear().env("HOME", home.path()).args(["template", "any", CHART, "-n", namespace]).args(flags);
    let output = helm.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(serde_saphyr::from_multiple(std::str::from_utf8(&output.stdout).unwrap()).unwrap())
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn source(name: &str) -> String {
    std::fs::read_to_string(format!("{}/dashboards/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_optional_parts_fit_together() {
    let objects = render(
        "serviceMonitor.enabled=true,serviceMonitor.labels.release=stack,prometheusRule.enabled=true,\
         dashboards.enabled=true,certificates.source=CertManager,nodeSelector.pool=system,\
         serviceMonitor.namespace=monitoring,prometheusRule.namespace=monitoring,\
         prometheusRule.runbookUrl=https://docs.example.com/alerts",
    )
    .unwrap();
    let find = |kind: &str, name: &str| find(&objects, kind, name);
    assert!(objects.iter().all(|object| object["kind"] != "APIService"));

    let (monitor, service) = (find("ServiceMonitor", "queuewake"), find("Service", "queuewake"));
    assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
    assert_eq!(monitor["spec"]["endpoints"][0]["honorLabels"], true);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][1]["name"]);
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }

    assert_eq!(monitor["metadata"]["namespace"], "monitoring");
    assert_eq!(monitor["spec"]["namespaceSelector"]["matchNames"], json!([service["metadata"]["namespace"]]));

    let mut alerts: Value = serde_saphyr::from_str(&source("alerts.yaml")).unwrap();
    for alert in alerts["groups"].as_array_mut().unwrap().iter_mut().flat_map(|it| it["rules"].as_array_mut().unwrap())
    {
        let (_, anchor) = alert["annotations"]["runbook"].as_str().unwrap().split_once('#').unwrap();
        alert["annotations"]["runbook_url"] = json!(format!("https://docs.example.com/alerts#{anchor}"));
    }
    assert_eq!(find("PrometheusRule", "queuewake")["spec"], alerts);
    assert_eq!(find("PrometheusRule", "queuewake")["metadata"]["namespace"], "monitoring");
    for name in ["queues", "wakes", "adapter"] {
        let data = &find("ConfigMap", &format!("queuewake-dashboard-{name}"))["data"];
        assert_eq!(
            data[format!("queuewake-{name}.json")].as_str().unwrap().trim(),
            source(&format!("{name}.json")).trim()
        );
    }

    let (certificate, pod) = (find("Certificate", "queuewake"), &find("Deployment", "queuewake")["spec"]["template"]);
    assert_eq!(certificate["spec"]["dnsNames"], json!(["queuewake.platform.svc"]));
    assert_eq!(certificate["spec"]["secretName"], pod["spec"]["volumes"][0]["secret"]["secretName"]);
    find("Issuer", certificate["spec"]["issuerRef"]["name"].as_str().unwrap());
    assert_eq!(pod["spec"]["nodeSelector"]["pool"], "system");
    assert!(!find("Role", "queuewake").to_string().contains("secrets"));
}

#[test]
fn the_usual_values_reach_their_objects() {
    let objects = render(
        "commonLabels.team=core,commonAnnotations.owner=core,serviceAccount.name=scaler,\
         serviceAccount.annotations.role=reader,service.annotations.mesh=none,deploymentAnnotations.reload=always,\
         strategy.type=Recreate,livenessProbe.periodSeconds=7,startupProbe=null,\
         extraVolumes[0].name=trust,extraVolumeMounts[0].name=trust,extraVolumeMounts[0].mountPath=/trust,\
         certificates.source=CertManager,serviceMonitor.enabled=true,prometheusRule.enabled=true,\
         dashboards.enabled=true,networkPolicy.enabled=true,rbac.jobs=true",
    )
    .unwrap();
    for metadata in objects.iter().map(|object| &object["metadata"]) {
        assert!(metadata["labels"]["team"] == "core" && metadata["annotations"]["owner"] == "core", "{metadata}");
    }
    assert_eq!(find(&objects, "ServiceAccount", "scaler")["metadata"]["annotations"]["role"], "reader");
    assert_eq!(find(&objects, "Service", "queuewake")["metadata"]["annotations"]["mesh"], "none");
    let deployment = find(&objects, "Deployment", "queuewake");
    assert_eq!(deployment["metadata"]["annotations"]["reload"], "always");
    assert_eq!(deployment["spec"]["strategy"], json!({"type": "Recreate"}));
    assert_eq!(deployment["spec"]["selector"]["matchLabels"]["team"], Value::Null, "a selector cannot change");
    let pod = &deployment["spec"]["template"];
    let container = &pod["spec"]["containers"][0];
    assert_eq!(pod["metadata"]["labels"]["team"], "core");
    assert_eq!(container["startupProbe"], Value::Null);
    assert_eq!(container["livenessProbe"]["periodSeconds"], 7);
    assert_eq!(container["livenessProbe"]["httpGet"]["path"], "/livez");
    for list in [&pod["spec"]["volumes"], &container["volumeMounts"]] {
        assert_eq!([&list[0]["name"], &list[1]["name"]], ["tls", "trust"]);
    }
}

#[test]
fn the_account_the_roles_and_the_policies_can_be_left_to_someone_else() {
    let objects = render("serviceAccount.create=false,rbac.create=false,admissionPolicy.enabled=false").unwrap();
    let kinds = objects.iter().map(|object| object["kind"].as_str().unwrap());
    assert_eq!(Vec::from_iter(kinds.filter(|kind| kind.contains("Role") || kind.contains("Admission"))), [""; 0]);
    let accounts = objects.iter().filter(|object| object["kind"] == "ServiceAccount");
    assert_eq!(Vec::from_iter(accounts.map(|account| &account["metadata"]["name"])), ["queuewake-wake"]);

    // The README's way to print them.
    let printed = render_in("platform", &["--show-only", "templates/rbac*.yaml"]).unwrap();
    let roles = render_in("platform", &[]).unwrap().into_iter().filter(|it| it["kind"].to_string().contains("Role"));
    assert_eq!(printed.len(), roles.inspect(|role| assert!(printed.contains(role), "{role}")).count());
}

#[test]
fn a_watched_namespace_shows_its_secrets_only_if_they_are_listed_too() {
    let objects = render("watchNamespaces={shop,bank},rbac.secretNamespaces={shop}").unwrap();
    let readers = objects.iter().filter(|object| object["rules"].to_string().contains("secrets"));
    assert_eq!(Vec::from_iter(readers.map(|role| &role["metadata"]["namespace"])), ["platform", "shop"]);
}

#[test]
fn a_registry_replaces_the_host_of_the_repository() {
    for repository in ["localhost/queuewake", "registry.example:5000/queuewake", "queuewake"] {
        let objects = render(&format!("image.registry=mirror.example/a,image.repository={repository},image.tag=v1"));
        let objects = objects.unwrap();
        let images = objects.iter().filter_map(|object| object.pointer("/spec/template/spec/containers/0/image"));
        assert_eq!(Vec::from_iter(images), ["mirror.example/a/queuewake:v1"; 2], "{repository}");
    }
}

#[test]
fn the_chart_takes_kubernetes_from_1_30_however_it_is_hosted() {
    for version in ["1.30.0", "v1.30.2-eks-abc", "v1.30.0-gke.100", "v1.31.4+k3s1", "1.37.0"] {
        render_in("platform", &["--kube-version", version]).unwrap();
    }
    assert!(render_in("platform", &["--kube-version", "v1.29.9-eks-abc"]).unwrap_err().contains("1.30"));
}

#[test]
fn the_readme_names_every_value() {
    let read = |name| std::fs::read_to_string(format!("{CHART}/{name}")).unwrap();
    let (readme, values) = (read("README.md"), serde_saphyr::from_str::<Value>(&read("values.yaml")).unwrap());
    for name in values.as_object().unwrap().keys() {
        assert!(readme.contains(&format!("`{name}`")) || readme.contains(&format!("`{name}.")), "{name}");
    }
}

/// A pod that names a missing class is refused, which would show only once a running one is lost.
#[test]
fn the_pods_name_no_priority_class_that_the_chart_has_dropped() {
    for (settings, made, named) in [
        ("priorityClass.create=true", Some("queuewake"), Some("queuewake")),
        ("priorityClass.name=high", Some("high"), Some("high")),
        ("priorityClass.create=false", None, None),
        ("priorityClass.create=false,priorityClass.name=high", None, Some("high")),
    ] {
        let objects = render(settings).unwrap();
        let field = |kind: &str, path| objects.iter().find(|object| object["kind"] == kind)?.pointer(path)?.as_str();
        assert_eq!(field("PriorityClass", "/metadata/name"), made, "{settings}");
        assert_eq!(field("Deployment", "/spec/template/spec/priorityClassName"), named, "{settings}");
    }
}

#[test]
fn bad_values_are_refused_by_name() {
    for (settings, words) in [
        ("replica=3", "replica"),
        ("replicas=0", "replicas"),
        ("certificates.lifetime=soon", "lifetime"),
        ("certificates.source=Secret", "needs certificates.secretName"),
        ("certificates.issuerRef.name=ca", "needs certificates.source=CertManager"),
        ("certificates.source=Secret,certificates.secretName=tls,certificates.lifetime=1h", "no effect"),
        ("certificates.source=CertManager,certificates.issuerRef.name=ca,certificates.caLifetime=1h", "no effect"),
        ("rbac.secretNamespaces={*,shop}", "keep one or the other"),
        ("watchNamespaces={*}", "watchNamespaces"),
        ("watchNamespaces={shop},rbac.secretNamespaces={bank}", "bank, which is not watched"),
        ("serviceAccount.name=default", "that nothing else uses"),
        ("admissionPolicy.validationActions={Deny,Warn}", "keep one or the other"),
        ("ports.https=8080", "must differ"),
        ("priorityClass.name=system-cluster-critical", "priorityClass.create=false"),
    ] {
        let refusal = render(settings).unwrap_err();
        assert!(refusal.contains(words), "{settings}: {refusal}");
    }
}
