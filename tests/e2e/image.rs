//! The image's file system, made by the Dockerfile's own script, and entered without a container engine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use queuewake_lab::{Cluster, Port, Process, ensure, scratch};
use serde_json::{Value, json};

use crate::stage::{BINARY, Kind, Queue, Stage, resource};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");
const ACCOUNT: &str = "var/run/secrets/kubernetes.io/serviceaccount";

fn instruction(name: &str) -> &'static str {
    include_str!("../../deploy/Dockerfile").lines().find_map(|line| line.strip_prefix(name)).unwrap().trim()
}

/// The Dockerfile's entry point, as its user, with nothing of this machine in sight: not even /proc, /dev or /tmp.
fn entrypoint(root: &Path) -> Command {
    let (user, group) = instruction("USER").split_once(':').unwrap();
    assert_ne!(user.parse::<u32>().unwrap(), 0);
    let mut command = Command::new("unshare");
    command.args(["--map-user", user, "--map-group", group, "--root"]).arg(root).env_clear();
    command.args(serde_json::from_str::<Vec<String>>(instruction("ENTRYPOINT")).unwrap());
    command
}

fn output(command: &mut Command, what: &str) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "cannot {what}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn contents(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| contents(&path).into_iter().chain([path])).collect()
}

#[tokio::test]
async fn the_binary_serves_from_an_otherwise_empty_root_and_writes_nothing() {
    let folder = scratch("image");
    let root = folder.path().join("root");
    output(Command::new("sh").arg(format!("{DEPLOY}/rootfs.sh")).arg(BINARY).arg(&root), "make the file system");
    let crds = output(entrypoint(&root).arg("crds"), "run it in a user namespace (see docs/guides/image.md)");

    let cluster = Cluster::start().await;
    cluster.apply(crds).await;
    let home = cluster.namespace_named("queuewake").await;
    cluster.apply(include_str!("../lab/src/adapter/rbac.yaml")).await;

    // What a kubelet mounts.
    std::fs::create_dir_all(root.join(ACCOUNT)).unwrap();
    for (file, text) in [
        (format!("{ACCOUNT}/token"), home.token("queuewake").await),
        (format!("{ACCOUNT}/ca.crt"), cluster.pki().serving.certificate()),
        (format!("{ACCOUNT}/namespace"), "queuewake".into()),
        ("etc/hosts".into(), "127.0.0.1 localhost\n".into()),
    ] {
        std::fs::write(root.join(file), text).unwrap();
    }
    let before = contents(&root);

    let (secure, metrics) = (Port::reserve(), Port::reserve());
    let mut command = entrypoint(&root);
    command.args(serde_json::from_str::<Vec<String>>(instruction("CMD")).unwrap());
    command.arg("--bind-address=127.0.0.1");
    command.args([format!("--secure-port={secure}"), format!("--metrics-address={}", metrics.address())]);
    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("POD_NAME", "queuewake-0");
    command.env("KUBERNETES_SERVICE_PORT", cluster.url().rsplit_once(':').unwrap().1);
    let process = Process::spawn("queuewake", &mut command);

    let stage = Stage::on(&cluster, "image").await;
    for (name, kind) in [("redis", Kind::RedisList), ("rabbitmq", Kind::Classic)] {
        let queue = Queue::new(kind).await;
        queue.push("job", 3).await;
        // By name, since a resolver is the likeliest thing to miss a file.
        let broker: Value = queue.broker().to_string().replace("127.0.0.1", "localhost").parse().unwrap();
        stage.broker(name, broker).await;
        let spec = json!({"broker": name, "source": queue.source()});
        stage.apply(resource("QueueSignal", name, spec)).await;
        let read = async || {
            let status = stage.status(name).await;
            ensure!(status["state"] == "Fresh" && status["depth"] == 3, "{status}");
            Ok(())
        };
        process.ready(read).await;
    }
    assert_eq!(std::fs::read_link(format!("/proc/{}/root", process.id())).unwrap(), root.canonicalize().unwrap());
    assert!(process.terminate().await.success());
    assert_eq!(contents(&root), before);
}
