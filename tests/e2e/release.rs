//! What a release publishes, and the Argo CD example, as far as Helm alone can check them.

use std::process::{Command, Output};

use queuewake_lab::{scratch, server};
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Only ever written into manifests.
const IMAGE: &str = "registry.example:5000/team/queuewake";

fn run(program: &str, arguments: &[&str]) -> Output {
    let (home, path) = (scratch("helm"), format!("{}:/usr/bin:/bin", server("helm").parent().unwrap().display()));
    let mut command = Command::new(program);
    command.args(arguments).current_dir(ROOT).env_clear().env("HOME", home.path()).env("PATH", path).output().unwrap()
}

#[track_caller]
fn ok(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_names_the_image(manifests: &str) {
    let images: std::collections::BTreeSet<_> =
        manifests.lines().filter_map(|line| line.trim().strip_prefix("image: ")).collect();
    assert_eq!(Vec::from_iter(images), [format!("\"{IMAGE}:{VERSION}\"")]);
}

#[test]
fn the_packaged_chart_and_manifest_name_the_pushed_image() {
    let folder = scratch("release");
    let folder = folder.path().to_str().unwrap();
    let package = |image, version| run("sh", &["deploy/package.sh", image, version, folder, "https://git.example/v1"]);
    for (image, version, words) in [("registry.example/a:1", VERSION, "no tag"), (IMAGE, "0.0.0", "Cargo.toml")] {
        let refusal = package(image, version);
        assert!(refusal.status.code() == Some(2) && String::from_utf8_lossy(&refusal.stderr).contains(words));
    }
    ok(package(IMAGE, VERSION));
    assert_names_the_image(&std::fs::read_to_string(format!("{folder}/install.yaml")).unwrap());
    let chart = format!("{folder}/queuewake-{VERSION}.tgz");
    let manifests = ok(run("helm", &["template", "queuewake", &chart, "--set=prometheusRule.enabled=true"]));
    assert_names_the_image(&manifests);
    assert!(manifests.contains("runbook_url: https://git.example/v1/docs/guides/alerts.md#queuewakedown\n"));
}

#[test]
fn the_argo_cd_example_renders_once_its_image_is_filled_in() {
    let example = include_str!("../../deploy/argocd/application.yaml").replace("YOUR-IMAGE-REPOSITORY", IMAGE);
    let spec = &serde_saphyr::from_str::<Value>(&example).unwrap()["spec"];
    let folder = scratch("argocd");
    let values = folder.path().join("values.json");
    std::fs::write(&values, spec["source"]["helm"]["valuesObject"].to_string()).unwrap();
    let (chart, namespace) = (spec["source"]["path"].as_str().unwrap(), spec["destination"]["namespace"].as_str());
    let arguments = ["template", "queuewake", chart, "-n", namespace.unwrap(), "-f", values.to_str().unwrap()];
    assert_names_the_image(&ok(run("helm", &arguments)));
}
