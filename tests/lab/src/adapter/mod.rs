//! `queuewake serve`, installed in a lab cluster.

mod balancer;
mod registration;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::ensure;
use kube::Client;
use tempfile::TempDir;

use self::balancer::Balancer;
use crate::{
    Cluster, Namespace, Port, Process, Proxy, Shared, eventually_eq, runtime, scratch, unique, with_long_timeout,
};

/// The name of its namespace, service account and Service.
const NAME: &str = "queuewake";

/// The adapter as a local process, with the permissions of its own service account. A cluster has room for one, or one pair.
pub struct Adapter {
    process: Process,
    installation: Installation,
    _balancer: Option<Arc<Balancer>>,
}

/// What lasts across a restart.
struct Installation {
    binary: PathBuf,
    pod: String,
    arguments: Vec<OsString>,
    /// The most bytes in its data segment.
    memory_cap: Option<usize>,
    tls_files: (PathBuf, PathBuf),
    secure: Port,
    metrics: Port,
    client: Client,
    http: reqwest::Client,
    _namespace: Arc<Namespace>,
    _folder: TempDir,
}

impl Adapter {
    /// The host name for which its certificate is made, besides `localhost` and `127.0.0.1`.
    pub const HOST: &str = "queuewake.queuewake.svc";

    /// Installs the CRDs, runs `binary`, and waits until its APIs answer through the API server.
    pub async fn start(cluster: &Cluster, binary: impl AsRef<Path>) -> Self {
        Self::start_with(cluster, binary, &[]).await
    }

    /// Like [`start`](Self::start), with more arguments for `serve`.
    pub async fn start_with(cluster: &Cluster, binary: impl AsRef<Path>, more: &[&str]) -> Self {
        let namespace = prepare(cluster, binary.as_ref()).await;
        Self::launch(cluster, Installation::new(cluster, namespace, binary.as_ref(), more).await).await
    }

    /// Like [`start`](Self::start), with a cap on its data segment. A cap set later would miss the gigabyte that the
    /// allocator reserves as it starts.
    pub async fn start_capped(cluster: &Cluster, binary: impl AsRef<Path>, bytes: usize) -> Self {
        let namespace = prepare(cluster, binary.as_ref()).await;
        let installation = Installation::new(cluster, namespace, binary.as_ref(), &[]).await;
        Self::launch(cluster, Installation { memory_cap: Some(bytes), ..installation }).await
    }

    async fn launch(cluster: &Cluster, installation: Installation) -> Self {
        let adapter = Self { process: installation.launch().await, installation, _balancer: None };
        registration::register(cluster, adapter.installation.secure.number()).await;
        adapter.available().await;
        adapter.process.fail_waits_on_exit();
        adapter
    }

    /// Two replicas behind one address. The first holds the Lease.
    pub async fn start_pair(cluster: &Cluster, binary: impl AsRef<Path>, more: &[&str]) -> [Self; 2] {
        let namespace = prepare(cluster, binary.as_ref()).await;
        let install = async || Installation::new(cluster, namespace.clone(), binary.as_ref(), more).await;
        let (first, second) = (install().await, install().await);
        let addresses = [first.secure.address(), second.secure.address()];
        let pair = Self::launch_pair(cluster, [first, second], addresses).await;
        for replica in &pair {
            replica.process.fail_waits_on_exit();
        }
        pair
    }

    /// A pair that can be cut off. Each calls the API server at a URL of its own, and is called through its proxy.
    ///
    /// Waits go on if one of these exits, so that the caller can record that and start it again.
    pub async fn start_pair_via(cluster: &Cluster, binary: &Path, urls: [String; 2]) -> ([Self; 2], [Proxy; 2]) {
        let namespace = prepare(cluster, binary).await;
        let install = async |url: &str| {
            let installation = Installation::new(cluster, namespace.clone(), binary, &[]).await;
            let direct = std::fs::read_to_string(installation.kubeconfig()).expect("read a kubeconfig");
            std::fs::write(installation.kubeconfig(), direct.replace(&cluster.url(), url)).expect("write a kubeconfig");
            (Proxy::start(installation.secure.address()).await, installation)
        };
        let ((to_first, first), (to_second, second)) = (install(&urls[0]).await, install(&urls[1]).await);
        let proxies = [to_first, to_second];
        (Self::launch_pair(cluster, [first, second], proxies.each_ref().map(Proxy::address)).await, proxies)
    }

    async fn launch_pair(cluster: &Cluster, [first, second]: [Installation; 2], at: [SocketAddr; 2]) -> [Self; 2] {
        let balancer = Arc::new(Balancer::start(at));
        let leader = Self { process: first.launch().await, installation: first, _balancer: Some(balancer.clone()) };
        leader.await_lease().await;
        let follower = Self { process: second.launch().await, installation: second, _balancer: Some(balancer.clone()) };
        registration::register(cluster, balancer.port).await;
        leader.available().await;
        [leader, follower]
    }

    /// Whether it says that it holds the Lease.
    pub async fn leads(&self) -> bool {
        self.metric("queuewake_leader", &[]).await == Some(1.0)
    }

    /// Whether `/readyz` passes.
    pub async fn is_ready(&self) -> bool {
        self.installation.get("/readyz").await.is_ok()
    }

    /// Waits until it holds the Lease.
    pub async fn await_lease(&self) {
        with_long_timeout(eventually_eq("the replica leads", true, async || self.leads().await)).await;
    }

    /// The adapter of [`Cluster::shared`].
    pub async fn shared(binary: impl AsRef<Path>) -> &'static Self {
        static SHARED: Shared<Adapter> = Shared::new();
        let binary = binary.as_ref().to_owned();
        let adapter = SHARED.get(async move || Self::start(Cluster::shared().await, binary).await).await;
        adapter.process.fail_waits_on_exit();
        adapter
    }

    async fn available(&self) {
        self.process.ready(async || registration::available(&self.installation.client).await).await;
    }

    /// Where it serves the metrics APIs, with a certificate of the cluster's serving authority.
    pub fn secure_address(&self) -> SocketAddr {
        self.installation.secure.address()
    }

    /// Where it serves `/metrics`, `/livez` and `/readyz`.
    pub fn metrics_address(&self) -> SocketAddr {
        self.installation.metrics.address()
    }

    /// The files of its certificate and key, in that order.
    pub fn tls_files(&self) -> (&Path, &Path) {
        let (certificate, key) = &self.installation.tls_files;
        (certificate, key)
    }

    /// Its kubeconfig, which it reads when it starts.
    pub fn kubeconfig(&self) -> &Path {
        self.installation.kubeconfig()
    }

    /// The text of `/metrics`.
    pub async fn metrics(&self) -> String {
        self.installation.get("/metrics").await.expect("read the adapter's /metrics")
    }

    /// The value of the first series of this name that has these labels.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.metrics().await.lines().find_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, present) = series.split_once('{').unwrap_or((series, ""));
            let present = format!(",{present}");
            let labelled = labels.iter().all(|(label, value)| present.contains(&format!(",{label}={value:?}")));
            (found == name && labelled).then(|| value.parse().ok())?
        })
    }

    /// What it has logged since it last started.
    pub fn logs(&self) -> String {
        self.process.logs()
    }

    /// Its process.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Ends it with SIGKILL. Its ports stay reserved.
    pub async fn kill(&mut self) {
        self.process.kill().await;
    }

    /// Ends it with SIGTERM. Its ports stay reserved.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.process.terminate().await
    }

    /// Kills it if it runs, starts it on the same ports, and waits until its APIs answer.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.process = self.installation.launch().await;
        self.process.fail_waits_on_exit();
        self.available().await;
    }

    /// Like [`restart`](Self::restart), but waits for nothing, so the new process may well exit.
    pub async fn respawn(&mut self) {
        self.kill().await;
        self.process = self.installation.spawn();
    }
}

impl Installation {
    async fn new(cluster: &Cluster, namespace: Arc<Namespace>, binary: &Path, more: &[&str]) -> Self {
        let kubeconfig = cluster.kubeconfig_for(&namespace.token(NAME).await);

        let (secure, metrics, folder) = (Port::reserve(), Port::reserve(), scratch(NAME));
        let identity = cluster.pki().serving.server(&[Adapter::HOST, "localhost", "127.0.0.1"]);
        let tls_files = identity.write(folder.path(), "tls");
        let flags: [(&str, OsString); 7] = [
            ("--kubeconfig", kubeconfig.into()),
            ("--namespace", NAME.into()),
            ("--bind-address", "127.0.0.1".into()),
            ("--secure-port", secure.to_string().into()),
            ("--tls-cert-file", tls_files.0.clone().into()),
            ("--tls-private-key-file", tls_files.1.clone().into()),
            ("--metrics-address", metrics.address().to_string().into()),
        ];
        let flags = flags.into_iter().flat_map(|(flag, value)| [flag.into(), value]);
        Self {
            binary: binary.to_owned(),
            pod: unique(NAME),
            arguments: flags.chain(more.iter().map(OsString::from)).collect(),
            memory_cap: None,
            tls_files,
            secure,
            metrics,
            client: cluster.client(),
            http: runtime::http(),
            _namespace: namespace,
            _folder: folder,
        }
    }

    fn kubeconfig(&self) -> &Path {
        let mut from_flag = self.arguments.iter().skip_while(|argument| *argument != "--kubeconfig");
        Path::new(from_flag.nth(1).expect("it is always given a kubeconfig"))
    }

    fn spawn(&self) -> Process {
        let mut command = Command::new(&self.binary);
        if let Some(bytes) = self.memory_cap {
            command = Command::new("prlimit");
            command.args([&format!("--data={bytes}"), "--core=0"]).arg(&self.binary);
        }
        command.arg("serve").args(&self.arguments).env_clear().env("POD_NAME", &self.pod);
        let passed_on = ["RUST_LOG", "RUST_BACKTRACE", "MIMALLOC_PURGE_DELAY"];
        command.envs(std::env::vars_os().filter(|(name, _)| passed_on.iter().any(|known| name == known)));
        Process::spawn(NAME, &mut command)
    }

    async fn launch(&self) -> Process {
        let process = self.spawn();
        process.ready(async || self.get("/readyz").await).await;
        process
    }

    async fn get(&self, path: &str) -> anyhow::Result<String> {
        let response = self.http.get(format!("http://{}{path}", self.metrics.address())).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{status}: {text}");
        Ok(text)
    }
}

/// Applies the CRDs and the permissions, and returns the adapter's namespace.
async fn prepare(cluster: &Cluster, binary: &Path) -> Arc<Namespace> {
    cluster.apply(crds(binary).await).await;
    let namespace = cluster.namespace_named(NAME).await;
    cluster.apply(include_str!("rbac.yaml")).await;
    Arc::new(namespace)
}

async fn crds(binary: &Path) -> String {
    let output = tokio::process::Command::new(binary).arg("crds").output().await;
    let output = output.unwrap_or_else(|error| panic!("cannot run {}: {error}", binary.display()));
    assert!(output.status.success(), "`queuewake crds` failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
