//! KEDA, for comparison. Its operator takes workloads from 0 to 1 by itself, so only costs need its metrics server.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use queuewake_lab::{Cluster, Port, Process, scratch};
use tempfile::TempDir;

pub const FOLDER: &str = "QUEUEWAKE_BENCH_KEDA";
const OPERATOR: &str = "keda";
const METRICS_SERVER: &str = "keda-adapter";
/// Set when the benchmark runs itself again, so that it does so only once.
const ISOLATED: &str = "QUEUEWAKE_BENCH_ISOLATED";

/// The operator and the CRDs that the user supplied.
pub struct Release {
    operator: PathBuf,
    crds: Vec<String>,
}

impl Release {
    /// `None` if no folder is named.
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(folder) = std::env::var_os(FOLDER).filter(|folder| !folder.is_empty()) else { return Ok(None) };
        let release = Self::read(Path::new(&folder)).with_context(|| {
            format!("{FOLDER}={} must hold the operator, named `{OPERATOR}`, and its CRDs as *.yaml", folder.display())
        });
        release.map(Some)
    }

    fn read(folder: &Path) -> Result<Self> {
        let operator = folder.canonicalize()?.join(OPERATOR);
        ensure!(operator.is_file(), "there is no operator");
        let mut crds = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "yaml") {
                crds.push(fs::read_to_string(path)?);
            }
        }
        ensure!(crds.iter().any(|crd| crd.contains("scaledobjects.keda.sh")), "there is no CRD for ScaledObjects");
        Ok(Self { operator, crds })
    }
}

/// Replaces this process by one in a network namespace with loopback alone, unless it is in one. KEDA's programs
/// listen on every address by default, and here they have an administrator's permissions. Call it before starting a server.
pub fn isolate() -> Result<()> {
    if has_only_loopback()? {
        return Ok(());
    }
    ensure!(std::env::var_os(ISOLATED).is_none(), "a new network namespace has more than loopback: unset {FOLDER}");
    let failure = Command::new("unshare")
        .args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            r#"PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@""#,
            "sh",
        ])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(ISOLATED, "1")
        .exec();
    Err(failure).context("KEDA runs only in a network namespace, which needs `unshare` and `ip`")
}

fn has_only_loopback() -> Result<bool> {
    let devices = fs::read_to_string("/proc/self/net/dev").context("cannot list the network devices")?;
    Ok(devices.lines().filter_map(|line| line.split_once(':')).all(|(name, _)| name.trim() == "lo"))
}

/// The running operator.
pub struct Keda {
    pub process: Process,
    /// For its metrics, its probes and gRPC.
    ports: [Port; 3],
    certificates: TempDir,
}

impl Keda {
    pub async fn start(release: &Release, cluster: &Cluster, kubeconfig: &Path, arguments: &[&str]) -> Result<Self> {
        ensure!(has_only_loopback()?, "KEDA runs only in a network namespace with loopback alone");
        for crd in &release.crds {
            cluster.try_apply(crd).await?;
        }
        let (certificates, authority) = (scratch("keda"), &cluster.pki().serving);
        // Its two programs each use the one certificate, as a client's and as a server's.
        authority
            .sign(&rcgen::CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?)
            .write(certificates.path(), "tls");
        fs::write(certificates.path().join("ca.crt"), authority.certificate())?;

        let ports: [Port; 3] = std::array::from_fn(|_| Port::reserve());
        let [metrics, probes, grpc] = ports.each_ref().map(Port::address);
        let mut command = Command::new(&release.operator);
        command
            .env_clear()
            .args(arguments)
            .env("KUBECONFIG", kubeconfig)
            .envs([("WATCH_NAMESPACE", ""), ("KEDA_CLUSTER_OBJECT_NAMESPACE", "default")])
            .arg(format!("--cert-dir={}", certificates.path().display()))
            .arg(format!("--metrics-bind-address={metrics}"))
            .arg(format!("--health-probe-bind-address={probes}"))
            .arg(format!("--metrics-service-bind-address={grpc}"));
        let process = Process::spawn("keda", &mut command);
        let working = async || {
            ensure!(process.logs().contains("Starting workers"), "still starting");
            Ok(())
        };
        process.ready(working).await;
        Ok(Self { process, ports, certificates })
    }

    /// Starts the metrics server, and returns it with its own two ports, of which the first has the API.
    pub async fn serve_metrics(&self, release: &Release, kubeconfig: &Path) -> Result<(Process, [Port; 2])> {
        let program = release.operator.with_file_name(METRICS_SERVER);
        ensure!(program.is_file(), "{FOLDER} must also hold KEDA's metrics server, named `{METRICS_SERVER}`");
        let (ports, mut command) = ([Port::reserve(), Port::reserve()], Command::new(program));
        let kubeconfigs = ["authentication", "authorization", "lister"];
        command
            .env_clear()
            .current_dir(&self.certificates)
            .env("KUBECONFIG", kubeconfig)
            .envs([("WATCH_NAMESPACE", ""), ("KEDA_CLUSTER_OBJECT_NAMESPACE", "default")])
            .args(kubeconfigs.map(|job| format!("--{job}-kubeconfig={}", kubeconfig.display())))
            .args([
                "--bind-address=127.0.0.1",
                "--cert-dir=.",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
            ])
            .arg(format!("--secure-port={}", ports[0]))
            .arg(format!("--port={}", ports[1]))
            .arg(format!("--metrics-service-address={}", self.ports[2].address()));
        let process = Process::spawn(METRICS_SERVER, &mut command);
        process.ready(async || Ok(tokio::net::TcpStream::connect(ports[0].address()).await?)).await;
        Ok((process, ports))
    }

    /// Where Prometheus would scrape the operator.
    pub fn metrics_address(&self) -> SocketAddr {
        self.ports[0].address()
    }

    /// The version that it logged.
    pub fn version(&self) -> String {
        let logs = self.process.logs();
        let rest = logs.split_once("KEDA Version: ").map_or("", |(_, rest)| rest);
        rest.split(['"', '\n', '\t']).next().filter(|version| !version.is_empty()).unwrap_or("unknown").to_owned()
    }
}
