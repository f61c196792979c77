//! The files and command lines of the control plane's four programs.

use std::path::PathBuf;
use std::process::Command;

use kube::Client;
use serde_json::json;
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::{ClusterOptions, access, audit, services};
use crate::{Pki, Port, Process, pki, runtime, scratch, unique};

/// At the default of 20 requests a second, a few dozen HPAs that sync each second would fall behind.
const CLIENT_LIMITS: [&str; 2] = ["--kube-api-qps=500", "--kube-api-burst=1000"];

/// The others cost CPU, and the node lifecycle controller would evict pods from a node that sends no heartbeat.
const CONTROLLERS: [&str; 15] = [
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "deployment-controller",
    "garbage-collector-controller",
    "horizontal-pod-autoscaler-controller",
    "job-controller",
    "namespace-controller",
    "replicaset-controller",
    "replicationcontroller-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "ttl-after-finished-controller",
    "validatingadmissionpolicy-status-controller",
];

pub(super) struct ControlPlane {
    pub pki: Pki,
    pub kubeconfig: PathBuf,
    options: ClusterOptions,
    api: Port,
    etcd: Port,
    etcd_peer: Port,
    folder: TempDir,
}

impl ControlPlane {
    pub fn new(mut options: ClusterOptions) -> Self {
        let [api, etcd, etcd_peer] = std::array::from_fn(|_| Port::reserve());
        let (pki, temporary) = (Pki::new(), scratch("cluster"));
        let folder = temporary.path();
        scratch::write(folder, "serving-ca.crt", pki.serving.certificate());
        scratch::write(folder, "client-ca.crt", pki.client.certificate());
        scratch::write(folder, "request-header-ca.crt", pki.request_header.certificate());
        let token_key = pki::new_key();
        scratch::write(folder, "service-account.key", token_key.serialize_pem());
        scratch::write(folder, "service-account.pub", token_key.public_key_pem());
        scratch::write(folder, "audit-policy.yaml", audit::policy(options.audited_user.as_deref()));
        if options.route_services {
            options.api_server_arguments.extend(services::arguments(folder));
        }
        pki.serving.server(&["127.0.0.1", "localhost"]).write(folder, "api-server");
        pki.request_header.client(Pki::FRONT_PROXY, None).write(folder, "front-proxy");

        let admin = access::certificate_login(&pki.client.client("lab-admin", Some("system:masters")));
        let kubeconfig = scratch::write(folder, "kubeconfig", access::kubeconfig(&url(&api), &pki.serving, admin));
        Self { pki, kubeconfig, options, api, etcd, etcd_peer, folder: temporary }
    }

    pub fn url(&self) -> String {
        url(&self.api)
    }

    pub fn audit_log(&self) -> PathBuf {
        self.folder.path().join("audit.log")
    }

    pub fn kubeconfig_for(&self, token: &str) -> PathBuf {
        let contents = access::kubeconfig(&self.url(), &self.pki.serving, json!({"token": token}));
        scratch::write(self.folder.path(), &unique("kubeconfig"), contents)
    }

    pub async fn etcd(&self) -> Process {
        let (clients, peers) =
            (format!("http://{}", self.etcd.address()), format!("http://{}", self.etcd_peer.address()));
        let mut command = self.command("etcd");
        command.args(["--name=lab", "--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"]).args(
            [
                format!("--listen-client-urls={clients}"),
                format!("--advertise-client-urls={clients}"),
                format!("--listen-peer-urls={peers}"),
                format!("--initial-advertise-peer-urls={peers}"),
                format!("--initial-cluster=lab={peers}"),
            ],
        );
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let (process, http) = (Process::spawn("etcd", &mut command), runtime::http());
        process.ready(async || Ok(http.get(format!("{clients}/health")).send().await?.error_for_status()?)).await;
        process
    }

    pub async fn api_server(&self, client: &Client) -> Process {
        let mut command = self.command("kube-apiserver");
        command
            .arg(format!("--etcd-servers=http://{}", self.etcd.address()))
            .arg(format!("--secure-port={}", self.api))
            .arg(format!("--requestheader-allowed-names={}", Pki::FRONT_PROXY))
            .arg(format!("--audit-log-path={}", self.audit_log().display()))
            .args(self.options.release.feature_gates())
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/16",
                "--authorization-mode=RBAC",
                "--tls-cert-file=api-server.crt",
                "--tls-private-key-file=api-server.key",
                "--client-ca-file=client-ca.crt",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--service-account-key-file=service-account.pub",
                "--service-account-signing-key-file=service-account.key",
                "--requestheader-client-ca-file=request-header-ca.crt",
                "--requestheader-username-headers=X-Remote-User",
                "--requestheader-group-headers=X-Remote-Group",
                "--requestheader-extra-headers-prefix=X-Remote-Extra-",
                "--proxy-client-cert-file=front-proxy.crt",
                "--proxy-client-key-file=front-proxy.key",
                "--audit-policy-file=audit-policy.yaml",
                // In megabytes: never rotated, so that an offset into it stays valid.
                "--audit-log-maxsize=100000",
                "--profiling=false",
            ])
            .args(&self.options.api_server_arguments);
        let process = Process::spawn("kube-apiserver", &mut command);
        process.ready(async || Ok(client.request_text(super::get("/readyz")).await?)).await;
        process
    }

    pub fn controller_manager(&self) -> Process {
        let mut command = self.api_client("kube-controller-manager");
        let runs = |name: &&str| self.options.run_deployments || *name != "deployment-controller";
        command
            .arg(format!("--controllers={}", CONTROLLERS.into_iter().filter(runs).collect::<Vec<_>>().join(",")))
            .arg(format!("--horizontal-pod-autoscaler-sync-period={}ms", self.options.hpa_sync_period.as_millis()))
            .args(self.options.release.feature_gates())
            .args(["--use-service-account-credentials", "--root-ca-file=serving-ca.crt"])
            .args(&self.options.controller_manager_arguments);
        Process::spawn("kube-controller-manager", &mut command)
    }

    pub fn services(&self, client: &Client) -> Option<JoinSet<()>> {
        self.options.route_services.then(|| services::start(client.clone(), self.folder.path()))
    }

    pub fn scheduler(&self) -> Process {
        let mut command = self.api_client("kube-scheduler");
        if let Some(port) = self.options.scheduler_port {
            command.arg(format!("--secure-port={port}")).args([
                "--bind-address=127.0.0.1",
                "--tls-cert-file=api-server.crt",
                "--tls-private-key-file=api-server.key",
                "--authentication-kubeconfig=kubeconfig",
                "--authentication-skip-lookup",
                "--authorization-kubeconfig=kubeconfig",
            ]);
        }
        Process::spawn("kube-scheduler", &mut command)
    }

    fn api_client(&self, program: &str) -> Command {
        let mut command = self.command(program);
        command.args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]).args(CLIENT_LIMITS);
        command
    }

    /// The environment is cleared so that no proxy setting or `ETCD_*` variable of the caller applies.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.options.release.program(program));
        // Collecting garbage less often trades memory for CPU, which is scarcer here.
        command.current_dir(&self.folder).env_clear().env("GOGC", "300");
        command
    }
}

fn url(api: &Port) -> String {
    format!("https://{}", api.address())
}
