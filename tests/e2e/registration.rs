//! Two replicas that register themselves and make their own certificates, in a cluster of their own.

use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::{Event, Secret};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams};
use queuewake_lab::{
    Adapter, Authority, Cluster, ClusterOptions, Namespace, Port, Process, ensure, eventually, eventually_eq, scratch,
    steady,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::stage::BINARY;

const EXTERNAL: &str = "v1beta1.external.metrics.k8s.io";
const CUSTOM: &str = "v1beta2.custom.metrics.k8s.io";
const OLD_CUSTOM: &str = "v1beta1.custom.metrics.k8s.io";
const ALL: [&str; 3] = [EXTERNAL, CUSTOM, OLD_CUSTOM];
const OWNER: &str = "queuewake-registration";
const RBAC: &str = include_str!("../lab/src/adapter/rbac.yaml");
const KEDA_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
/// This also makes a round last one second.
const SELF_MADE: &[&str] = &["--certificate-lifetime=60s"];

#[tokio::test]
async fn replicas_register_rotate_and_leave_other_adapters_alone() {
    let site = Site::new().await;
    site.give_to("keda", EXTERNAL).await;
    let theirs = site.api_service(EXTERNAL).await.unwrap();
    let (first, second) = (Port::reserve(), Port::reserve());
    let routed = first.number();
    let claiming = [SELF_MADE, &["--claim-apis=external"]].concat();
    let replicas = [site.launch(first, routed, &claiming), site.launch(second, routed, &claiming)];

    starting_together_they_agree_on_one_ca(&site, &replicas).await;
    another_adapters_api_is_named_and_taken_only_once_it_is_gone(&site, &replicas, &theirs).await;
    damage_is_repaired(&site).await;
    assert_eq!(site.events_naming("keda/adapter").await, 1, "only the leader writes the Event, and once");
    let changes = async {
        a_new_ca_signs_only_once_it_is_published(&site, &replicas).await;
        a_damaged_secret_is_left_alone_and_a_deleted_one_replaced(&site, &replicas).await;
    };
    steady("reads through the API server work", changes, async || site.read(EXTERNAL).await).await;
    an_overwritten_api_is_let_go_and_the_rest_go_with_their_owner(&site, &replicas[0]).await;
    drop(replicas);
    certificate_files_feed_the_bundle(&site).await;
}

#[tokio::test]
async fn an_api_stays_free_for_an_adapter_that_is_being_reinstalled_or_is_not_up_yet() {
    let site = Site::new().await;
    let start = |flags: &[&str]| {
        let port = Port::reserve();
        let routed = port.number();
        site.launch(port, routed, &[SELF_MADE, flags].concat())
    };
    let left_to = |name: &str, owner: &str| {
        format!("queuewake_api_owned_elsewhere{{api_service=\"{name}\",owner=\"{owner}\"}} 1")
    };
    site.cluster.apply(KEDA_CRD).await;
    eventually("KEDA's group is served", async || Ok(site.cluster.get("/apis/keda.sh/v1alpha1").await?)).await;
    site.give_to("prometheus", OLD_CUSTOM).await;
    let first = start(&[]);
    first.await_log("KEDA serves external.metrics.k8s.io").await;
    first.await_line(&left_to(CUSTOM, "prometheus/adapter")).await;
    drop(first);

    site.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.unwrap();
    let second = start(&[]);
    second.await_log("prometheus/adapter serves custom.metrics.k8s.io").await;
    second.await_line(&left_to(OLD_CUSTOM, "prometheus/adapter")).await;
    for name in ALL {
        assert!(site.api_service(name).await.is_none(), "{name}");
    }
    drop(second);

    let _claiming = start(&["--claim-apis=custom", "--bind-address=127.0.0.2"]);
    eventually("it is claimed", async || site.read(CUSTOM).await).await;
    assert!(site.api_service(EXTERNAL).await.is_none());
    let port = site.api_service(CUSTOM).await.unwrap().spec.unwrap().service.unwrap().port.unwrap();
    tokio::net::TcpStream::connect(format!("127.0.0.2:{port}")).await.expect("it listens on its second address too");
}

async fn starting_together_they_agree_on_one_ca(site: &Site, replicas: &[Replica]) {
    for name in [CUSTOM, OLD_CUSTOM] {
        eventually("the API answers", async || site.read(name).await).await;
    }
    let stored = site.stored("ca.crt").await;
    assert_eq!(certificates(&stored).len(), 1);
    assert_eq!(site.bundle(CUSTOM).await, certificates(&stored));
    for replica in replicas {
        replica.await_signed_by(&certificates(&stored)[0]).await;
        replica.await_line(&format!("queuewake_api_registered{{api_service=\"{CUSTOM}\"}} 1")).await;
        let logs = replica.process.logs();
        assert!(!logs.contains("CA fails") && !logs.contains("APIService fails"), "{logs}");
    }
}

async fn another_adapters_api_is_named_and_taken_only_once_it_is_gone(
    site: &Site,
    replicas: &[Replica],
    theirs: &APIService,
) {
    let one = &replicas[0];
    one.await_line(&format!("queuewake_api_owned_elsewhere{{api_service=\"{EXTERNAL}\",owner=\"keda/adapter\"}} 1"))
        .await;
    for replica in replicas {
        replica.await_log("keda/adapter serves external.metrics.k8s.io").await;
    }
    eventually_eq("an Event names it", true, async || site.events_naming("keda/adapter").await > 0).await;
    let now = site.api_service(EXTERNAL).await.unwrap();
    assert_eq!(
        (&now.spec, &now.metadata.uid, now.metadata.owner_references),
        (&theirs.spec, &theirs.metadata.uid, None)
    );

    site.api_services().delete(EXTERNAL, &DeleteParams::default()).await.unwrap();
    eventually("it is taken over", async || site.read(EXTERNAL).await).await;
    one.await_line(&format!("queuewake_api_registered{{api_service=\"{EXTERNAL}\"}} 1")).await;
    eventually_eq("the other is forgotten", false, async || one.metrics().await.contains("keda")).await;
}

async fn damage_is_repaired(site: &Site) {
    let essence = async || site.api_service(OLD_CUSTOM).await.map(|it| (it.spec, it.metadata.owner_references));
    let good = essence().await;
    for damage in [
        json!({"spec": {"caBundle": null, "insecureSkipTLSVerify": true}}),
        json!({"spec": {"caBundle": BASE64_STANDARD.encode("junk"), "versionPriority": 7}}),
        json!({"metadata": {"ownerReferences": null}}),
    ] {
        site.api_services().patch(OLD_CUSTOM, &PatchParams::default(), &Patch::Merge(damage)).await.unwrap();
        eventually_eq("it is repaired", good.clone(), essence).await;
    }
    site.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.unwrap();
    eventually_eq("it is made again", good, essence).await;
}

async fn a_new_ca_signs_only_once_it_is_published(site: &Site, replicas: &[Replica]) {
    let no_patch = json!([{"op": "replace", "path": "/rules/0/verbs", "value": ["get"]}]).to_string();
    site.cluster.kubectl(&["patch", "clusterrole", OWNER, "--type=json", "-p", &no_patch]).await.ok();
    let (resource, account) = (format!("apiservices/{CUSTOM}"), "--as=system:serviceaccount:queuewake:queuewake");
    let may_patch = async || site.cluster.kubectl(&["auth", "can-i", "patch", &resource, account]).await.success;
    eventually_eq("the right is gone", false, may_patch).await;

    // A newest CA that is years old stands in for the passing of time.
    let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let aged = params.self_signed(&key).unwrap().pem();
    let (old, keys) = (site.stored("ca.crt").await, site.stored("ca.key").await);
    site.store(json!({"ca.crt": old.clone() + &aged, "ca.key": keys + &key.serialize_pem()})).await;
    eventually_eq("a CA is added", 3, async || certificates(&site.stored("ca.crt").await).len()).await;
    let (old, new) = (certificates(&old).remove(0), certificates(&site.stored("ca.crt").await).remove(2));

    let mut before = Vec::new();
    for replica in replicas {
        replica.await_log("registering an APIService fails").await;
        replica.await_line(&format!("queuewake_api_registered{{api_service=\"{CUSTOM}\"}} 0")).await;
        before.push(replica.served_under(&old).await.unwrap());
    }
    for (replica, before) in replicas.iter().zip(before) {
        let is_renewed = async || replica.served_under(&old).await.expect("the old CA signs") != before;
        eventually_eq("the certificate is renewed", true, is_renewed).await;
    }

    site.cluster.apply(RBAC).await;
    for replica in replicas {
        replica.await_signed_by(&new).await;
    }
    for name in ALL {
        let bundle = site.bundle(name).await;
        assert!(bundle.contains(&old) && bundle.contains(&new));
    }
}

async fn a_damaged_secret_is_left_alone_and_a_deleted_one_replaced(site: &Site, replicas: &[Replica]) {
    let old = certificates(&site.stored("ca.crt").await).pop().unwrap();
    site.store(json!({"ca.key": "hunter2"})).await;
    let late = site.launch(Port::reserve(), replicas[0].secure.number(), SELF_MADE);
    assert!(!late.process.exited().await.success());
    for replica in replicas.iter().chain([&late]) {
        replica.await_log("queuewake/queuewake-ca (--ca-secret) holds no usable CA").await;
        assert!(!replica.process.logs().contains("hunter2"));
    }
    assert_eq!(site.stored("ca.key").await, "hunter2");

    site.namespace.api::<Secret>().delete("queuewake-ca", &DeleteParams::default()).await.unwrap();
    eventually("it is made again", async || Ok(site.namespace.api::<Secret>().get("queuewake-ca").await?)).await;
    let new = certificates(&site.stored("ca.crt").await).remove(0);
    for replica in replicas {
        replica.await_signed_by(&new).await;
    }
    assert!(site.bundle(EXTERNAL).await.contains(&old));
}

async fn an_overwritten_api_is_let_go_and_the_rest_go_with_their_owner(site: &Site, one: &Replica) {
    site.give_to("prometheus", OLD_CUSTOM).await;
    let owners = async || site.api_service(OLD_CUSTOM).await.unwrap().metadata.owner_references.unwrap_or_default();
    eventually_eq("our reference is gone", 0, async || owners().await.len()).await;
    let priority = async || site.api_service(CUSTOM).await.unwrap().spec.unwrap().version_priority;
    eventually_eq("our version is no longer the preferred one", 1, priority).await;
    one.await_line(&format!(
        "queuewake_api_owned_elsewhere{{api_service=\"{CUSTOM}\",owner=\"prometheus/adapter\"}} 1"
    ))
    .await;

    site.cluster.kubectl(&["delete", "clusterrole", OWNER]).await.ok();
    for name in [EXTERNAL, CUSTOM] {
        eventually_eq("ours is collected", false, async || site.api_service(name).await.is_some()).await;
    }
    site.api_services().delete(OLD_CUSTOM, &DeleteParams::default()).await.expect("theirs is still there");
}

async fn certificate_files_feed_the_bundle(site: &Site) {
    site.cluster.apply(RBAC).await;
    let folder = scratch("files");
    let issue = |authority: Authority| {
        std::fs::write(folder.path().join("ca.crt"), authority.certificate()).unwrap();
        authority.server(&[Adapter::HOST]).write(folder.path(), "tls");
        certificates(&authority.certificate()).remove(0)
    };
    let old = issue(Authority::new("first"));
    let flags = [("cert", "tls.crt"), ("private-key", "tls.key"), ("ca", "ca.crt")]
        .map(|(flag, file)| format!("--tls-{flag}-file={}", folder.path().join(file).display()));
    let port = Port::reserve();
    let routed = port.number();
    let replica = site.launch(port, routed, &flags.each_ref().map(String::as_str));
    eventually("the API answers", async || site.read(EXTERNAL).await).await;
    assert_eq!(site.bundle(EXTERNAL).await, std::slice::from_ref(&old));

    let new = issue(Authority::new("second"));
    replica.await_signed_by(&new).await;
    eventually_eq("the new CA is published", true, async || site.bundle(EXTERNAL).await.contains(&new)).await;
    assert!(site.bundle(EXTERNAL).await.contains(&old));
    eventually("the API answers", async || site.read(EXTERNAL).await).await;
}

#[test]
fn flags_that_cannot_work_are_refused() {
    for (flags, words) in [
        ("--register-apis=external --tls-cert-file=a --tls-private-key-file=b", "needs --tls-ca-file"),
        ("--tls-cert-file=a", "--tls-private-key-file"),
        ("--tls-cert-file=a --tls-private-key-file=b --ca-lifetime=1h", "cannot be used with"),
        ("--register-apis=resource", "external, custom"),
        ("--api-owner=queuewake", "--register-apis"),
        ("--ca-lifetime=1s", "from 10s"),
        ("--ca-secret=../other", "lower-case letters"),
        ("--lease-name=Queuewake", "lower-case letters"),
        ("--namespace=a/b", "lower-case letters"),
    ] {
        let mut command = Command::new(BINARY);
        let output = command.args(["serve", "--kubeconfig=/nonexistent"]).args(flags.split(' ')).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(words), "{flags}: {error}");
    }
}

/// A cluster with the CRDs, the lab's rights and a Service, but no APIService.
struct Site {
    namespace: Namespace,
    kubeconfig: std::path::PathBuf,
    cluster: Cluster,
}

impl Site {
    async fn new() -> Self {
        // As on OpenShift.
        let api_server_arguments = vec!["--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into()];
        let cluster = Cluster::start_with(ClusterOptions { api_server_arguments, ..Default::default() }).await;
        cluster.apply(include_str!("../../deploy/crds/queuewake.yaml")).await;
        let namespace = cluster.namespace_named("queuewake").await;
        cluster.apply(RBAC).await;
        let spec = json!({"type": "ExternalName", "externalName": "localhost"});
        namespace
            .apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "queuewake"}, "spec": spec}))
            .await;
        Self { kubeconfig: cluster.kubeconfig_for(&namespace.token("queuewake").await), namespace, cluster }
    }

    /// The API server sends its requests to the port `routed`.
    fn launch(&self, secure: Port, routed: u16, flags: &[&str]) -> Replica {
        let (mut command, metrics) = (Command::new(BINARY), Port::reserve());
        command.args(["serve", "--namespace=queuewake", "--bind-address=127.0.0.1", "--register-apis=external,custom"]);
        command.args([format!("--secure-port={secure}"), format!("--service-port={routed}")]);
        command.args([format!("--metrics-address={}", metrics.address()), format!("--api-owner={OWNER}")]);
        command.arg("--kubeconfig").arg(&self.kubeconfig).args(flags).env_clear();
        Replica { process: Process::spawn("queuewake", &mut command), secure, metrics }
    }

    /// Points an APIService at a Service that does not exist, as another adapter's manifest would.
    async fn give_to(&self, namespace: &str, name: &str) {
        let (version, group) = name.split_once('.').unwrap();
        let spec = json!({
            "group": group,
            "version": version,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": {"namespace": namespace, "name": "adapter", "port": 443},
        });
        let kind = "APIService";
        let object =
            json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.cluster.apply(object).await;
    }

    async fn events_naming(&self, adapter: &str) -> usize {
        let ours = ListParams::default().fields("reason=OwnedByAnotherAdapter");
        let events = Api::<Event>::all(self.cluster.client()).list(&ours).await.unwrap();
        events.iter().filter(|event| event.message.as_ref().is_some_and(|it| it.contains(adapter))).count()
    }

    fn api_services(&self) -> Api<APIService> {
        Api::all(self.cluster.client())
    }

    async fn api_service(&self, name: &str) -> Option<APIService> {
        self.api_services().get_opt(name).await.unwrap()
    }

    async fn bundle(&self, name: &str) -> Vec<CertificateDer<'static>> {
        let bundle = self.api_service(name).await.unwrap().spec.unwrap().ca_bundle.unwrap();
        certificates(&String::from_utf8(bundle.0).unwrap())
    }

    /// Asks for a value through the API server. There are no signals, and only the adapter says so.
    async fn read(&self, name: &str) -> Result<()> {
        let (version, group) = name.split_once('.').unwrap();
        let metric = if name == EXTERNAL {
            "queue_depth?labelSelector=signal"
        } else {
            "queuesignals.queuewake.dev/a/queue_depth"
        };
        let answer = self.cluster.get(&format!("/apis/{group}/{version}/namespaces/default/{metric}")).await;
        ensure!(matches!(&answer, Err(kube::Error::Api(it)) if it.message.starts_with("no QueueSignal")), "{answer:?}");
        Ok(())
    }

    async fn stored(&self, key: &str) -> String {
        let mut data = self.namespace.api::<Secret>().get("queuewake-ca").await.unwrap().data.unwrap();
        String::from_utf8(data.remove(key).unwrap().0).unwrap()
    }

    async fn store(&self, data: Value) {
        let patch = Patch::Merge(json!({"stringData": data}));
        self.namespace.api::<Secret>().patch("queuewake-ca", &PatchParams::default(), &patch).await.unwrap();
    }
}

struct Replica {
    process: Process,
    secure: Port,
    metrics: Port,
}

impl Replica {
    /// The certificate that a new connection gets, if this CA alone verifies it.
    async fn served_under(&self, ca: &CertificateDer<'static>) -> Result<CertificateDer<'static>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(ca.clone())?;
        let provider = rustls::crypto::CryptoProvider::get_default().expect("the lab installs one").clone();
        let config = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots).with_no_client_auth();
        let stream = tokio::net::TcpStream::connect(self.secure.address()).await?;
        let stream =
            tokio_rustls::TlsConnector::from(Arc::new(config)).connect(Adapter::HOST.try_into()?, stream).await?;
        Ok(stream.get_ref().1.peer_certificates().context("no certificate")?[0].clone())
    }

    async fn await_signed_by(&self, ca: &CertificateDer<'static>) {
        self.process.ready(async || self.served_under(ca).await).await;
    }

    async fn metrics(&self) -> String {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.get(format!("http://{}/metrics", self.metrics.address())).send().await.unwrap().text().await.unwrap()
    }

    async fn await_line(&self, line: &str) {
        eventually_eq(&format!("/metrics has {line}"), true, async || self.metrics().await.contains(line)).await;
    }

    async fn await_log(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || {
            let logs = self.process.logs();
            ensure!(logs.contains(text), "{logs}");
            Ok(())
        })
        .await;
    }
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}
