//! What the chart renders for the parts whose operators cannot run here, and the values that it refuses.

use serde_json::{Value, json};

use super::fixture::CHART;

fn render(settings: &str) -> Result<Vec<Value>, String> {
    let home = queuewake_lab::scratch("helm");
    let mut helm = std::process::Command::new(queuewake_lab::server("helm"));
    helm.env_clear().env("HOME", home.path()).args(["template", "any", CHART, "-n", "platform", "--set", settings]);
    let output = helm.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(serde_saphyr::from_multiple(std::str::from_utf8(&output.stdout).unwrap()).unwrap())
}

fn source(name: &str) -> String {
    std::fs::read_to_string(format!("{}/dashboards/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn the_optional_parts_fit_together() {
    let objects = render(
        "serviceMonitor.enabled=true,serviceMonitor.labels.release=stack,prometheusRule.enabled=true,\
         dashboards.enabled=true,certificates.source=CertManager,nodeSelector.pool=system",
    )
    .unwrap();
    let find = |kind: &str, name: &str| {
        let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
        found.unwrap_or_else(|| panic!("no {kind} {name}"))
    };
    assert!(objects.iter().all(|object| object["kind"] != "APIService"));

    let (monitor, service) = (find("ServiceMonitor", "queuewake"), find("Service", "queuewake"));
    assert_eq!(monitor["metadata"]["labels"]["release"], "stack");
    assert_eq!(monitor["spec"]["endpoints"][0]["honorLabels"], true);
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][1]["name"]);
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }

    let alerts: Value = serde_saphyr::from_str(&source("alerts.yaml")).unwrap();
    assert_eq!(find("PrometheusRule", "queuewake")["spec"], alerts);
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
        ("ports.https=8080", "must differ"),
        ("priorityClass.name=system-cluster-critical", "priorityClass.create=false"),
    ] {
        let refusal = render(settings).unwrap_err();
        assert!(refusal.contains(words), "{settings}: {refusal}");
    }
}
