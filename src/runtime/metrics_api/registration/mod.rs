//! How kube-apiserver finds and trusts the adapter: the APIServices, and the certificates behind their `caBundle`.
//!
//! ```text
//! secret ──▶ self_signed ─┬─▶ bundle ──▶ plan ──▶ api_services
//!            ca_file ─────┘                            │
//!            self_signed ◀── what is published ────────┘ ──▶ signer ──▶ the serving certificate
//! ```
//!
//! Every replica runs the same round: each write names the version that it read. Only Events are left to the leader.

mod api_services;
mod args;
mod authority;
mod bundle;
mod ca_file;
mod cleanup;
mod other_adapters;
mod plan;
mod secret;
mod self_signed;
mod signer;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use tokio::sync::Notify;

use self::api_services::ApiServices;
pub use self::args::Args;
use self::bundle::Root;
use self::ca_file::CaFile;
use self::plan::ROUND;
use self::self_signed::SelfSigned;
use crate::instruments::RegistrationMeter;
use crate::k8s::watch_named;
use crate::runtime::metrics_api::{Api, Certificate, CertificateFiles, ServingCertificate};

/// A change to an APIService starts a round too, but no sooner than this after the last, since replicas may disagree.
const LEAST_GAP: Duration = Duration::from_millis(250);

/// Where the roots of `caBundle` come from.
enum CaSource {
    SelfSigned(Box<SelfSigned>),
    File(CaFile),
    /// Certificate files, and APIServices that someone else keeps.
    None,
}

/// Keeps the APIServices and the certificates.
pub struct Registrar {
    source: CaSource,
    api_services: Option<ApiServices>,
}

impl Registrar {
    /// Finds or makes the certificate to start with. Nothing is registered until the server listens.
    pub async fn prepare(args: Args, client: &kube::Client, namespace: &str) -> anyhow::Result<(Self, Certificate)> {
        let api_services = ApiServices::new(&args, client, namespace);
        let (source, certificate) = match args.tls_cert_file.clone().zip(args.tls_private_key_file.clone()) {
            Some((certificate, key)) => {
                let source = match args.tls_ca_file {
                    Some(path) => CaSource::File(CaFile::open(path).await?),
                    None => CaSource::None,
                };
                (source, Certificate::Files(CertificateFiles { certificate, key }))
            }
            None => {
                let (made, first) = SelfSigned::start(&args, client, namespace).await?;
                (CaSource::SelfSigned(Box::new(made)), Certificate::InMemory(first))
            }
        };
        Ok((Self { source, api_services }, certificate))
    }

    /// What is left to do once this replica has stopped.
    pub fn cleanup(&self) -> impl Future<Output = ()> + use<> {
        let registered = self.api_services.as_ref().map(|it| (it.client.clone(), it.desired.clone()));
        async move {
            let Some((client, desired)) = registered else { return };
            if let Err(error) = cleanup::if_namespace_is_deleted(&client, &desired).await {
                tracing::warn!(%error, "cannot clean up; if this namespace is being deleted, delete queuewake's APIServices too");
            }
        }
    }

    /// Runs for ever. `is_leader` says whether this replica may write Events now.
    pub async fn run(
        mut self,
        serving: Arc<ServingCertificate>,
        meter: RegistrationMeter,
        is_leader: impl Fn() -> bool,
    ) {
        // The watches start a round at once when another adapter overwrites an APIService. Until that round removes
        // our owner reference, uninstalling queuewake would delete it.
        let changed = Notify::new();
        let client = self.api_services.as_ref().map(|it| it.client.clone());
        let watches = client.iter().flat_map(|client| {
            Api::ALL.map(|api| {
                watch_named::<APIService>(kube::Api::all(client.clone()), plan::name_of(api), |_| {
                    changed.notify_one();
                    false
                })
            })
        });
        let watches = futures::future::join_all(watches);
        let rounds = async {
            loop {
                meter.expiry("serving", serving.expiry());
                self.round(&serving, &meter, &is_leader).await;
                meter.expiry("serving", serving.expiry());
                tokio::select! {
                    () = self.wait_for_next_round() => {}
                    _ = futures::future::join(changed.notified(), tokio::time::sleep(LEAST_GAP)) => {}
                }
            }
        };
        tokio::join!(watches, rounds);
    }

    async fn wait_for_next_round(&mut self) {
        match &mut self.source {
            CaSource::SelfSigned(made) => tokio::time::sleep(made.round_interval()).await,
            CaSource::File(file) => file.wait_for_change(ROUND).await,
            CaSource::None => tokio::time::sleep(ROUND).await,
        }
    }

    async fn round(&mut self, serving: &ServingCertificate, meter: &RegistrationMeter, is_leader: &impl Fn() -> bool) {
        // APIServices first, then the Secret: a write that goes through then rests on roots no older than its own.
        if let Some(api_services) = &mut self.api_services {
            api_services.read().await;
        }
        let roots: Vec<Root> = match &mut self.source {
            CaSource::SelfSigned(made) => made.refresh().await,
            CaSource::File(file) => file.roots(),
            CaSource::None => Vec::new(),
        };
        meter.expiry("ca", roots.iter().map(|root| root.expiry).max());
        let published = match &mut self.api_services {
            Some(api_services) => Some(api_services.reconcile(&roots, meter, is_leader).await),
            None => None,
        };
        if let CaSource::SelfSigned(made) = &mut self.source {
            made.renew(published.as_deref(), serving, Timestamp::now());
        }
    }
}
