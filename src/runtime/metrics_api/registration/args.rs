//! The flags of `serve` for certificates and APIServices.

use std::path::PathBuf;
use std::time::Duration;

use crate::api::GoDuration;
use crate::api::names::{is_object_name, parse_object_name};
use crate::runtime::metrics_api::Api;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Registration and certificates")]
pub struct Args {
    /// Create and keep the APIServices of these groups, except where another adapter has them
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    pub(super) register_apis: Vec<Group>,
    /// Take these groups once they are free, even though another adapter had them and might come back
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', requires = "register_apis")]
    pub(super) claim_apis: Vec<Group>,
    /// The Service in queuewake's namespace that leads to --secure-port
    #[arg(long, value_name = "NAME", default_value = "queuewake", value_parser = parse_object_name)]
    pub(super) service_name: String,
    /// The port of that Service
    #[arg(long, value_name = "PORT", default_value_t = 443, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) service_port: u16,
    /// A ClusterRole whose deletion also removes the APIServices
    #[arg(long, value_name = "CLUSTERROLE", requires = "register_apis", value_parser = role_name)]
    pub(super) api_owner: Option<String>,
    /// The Secret in queuewake's namespace that keeps its own CA
    #[arg(long, value_name = "NAME", default_value = "queuewake-ca", value_parser = parse_object_name)]
    #[arg(conflicts_with = "tls_cert_file")]
    pub(super) ca_secret: String,
    /// How long a CA is valid. The next one is made after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    #[arg(conflicts_with = "tls_cert_file")]
    pub(super) ca_lifetime: Duration,
    /// How long a serving certificate is valid. The next one is made after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = lifetime)]
    #[arg(conflicts_with = "tls_cert_file")]
    pub(super) certificate_lifetime: Duration,
    /// A serving certificate and its chain, as PEM, loaded again when it changes [default: one from its own CA]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(super) tls_cert_file: Option<PathBuf>,
    /// The key of that certificate, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(super) tls_private_key_file: Option<PathBuf>,
    /// The CA of that certificate, as PEM, for the APIServices' caBundle. It is loaded again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(super) tls_ca_file: Option<PathBuf>,
}

impl Args {
    /// The one rule between flags that clap cannot state.
    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.register_apis.is_empty() || self.tls_cert_file.is_none() || self.tls_ca_file.is_some(),
            "--register-apis with --tls-cert-file needs --tls-ca-file, the CA by which kube-apiserver can verify it"
        );
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Group {
    /// external.metrics.k8s.io, for External metrics
    External,
    /// custom.metrics.k8s.io, for Object metrics
    Custom,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::External => Api::External.group(),
            Self::Custom => Api::CustomV1beta2.group(),
        }
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let GoDuration(duration) = text.parse::<GoDuration>().map_err(|error| error.to_string())?;
    let allowed = Duration::from_secs(10)..=Duration::from_hours(175_200);
    if allowed.contains(&duration) { Ok(duration) } else { Err("must be from 10s to 175200h (20 years)".into()) }
}

fn role_name(text: &str) -> Result<String, &'static str> {
    let is_valid = is_object_name(&text.replace([':', '.'], "-"));
    if is_valid { Ok(text.into()) } else { Err("use lower-case letters, digits, '-', '.' and ':'") }
}
