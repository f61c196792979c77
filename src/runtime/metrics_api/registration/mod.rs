//! How kube-apiserver finds and trusts the adapter: the APIServices, and the certificates behind their `caBundle`.
//!
//! ```text
//! secret ──▶ self_made ─┬─▶ bundle ──▶ plan ──▶ api_services
//!            ca_file ───┘                            │
//!            self_made ◀── what is published ────────┘ ──▶ signer ──▶ the serving certificate
//! ```
//!
//! Every replica runs the same round: each write names the version that it read. Only Events are left to the leader.

mod api_services;
mod args;
mod authority;
mod bundle;
mod ca_file;
mod departure;
mod neighbours;
mod plan;
mod secret;
mod self_made;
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
use self::self_made::SelfMade;
use crate::instruments::RegistrationMeter;
use crate::k8s::watch_named;
use crate::runtime::metrics_api::{Api, Certificate, CertificateFiles, ServingCertificate};

/// A round is a few reads by name.
const ROUND: Duration = Duration::from_secs(10);

/// A change to an APIService starts a round too, but no sooner than this after the last, since replicas may disagree.
const LEAST_GAP: Duration = Duration::from_millis(250);

/// Where the roots of `caBundle` come from.
enum Source {
    SelfMade(Box<SelfMade>),
    File(CaFile),
    /// Certificate files, and APIServices that someone else keeps.
    None,
}

/// Keeps the APIServices and the certificates.
pub struct Registrar {
    source: Source,
    api_services: Option<ApiServices>,
}

impl Registrar {
    /// Finds or makes the certificate to start with. Nothing is registered until the server listens.
    pub async fn prepare(args: Args, client: &kube::Client, namespace: &str) -> anyhow::Result<(Self, Certificate)> {
        let api_services = ApiServices::new(&args, client, namespace);
        let (source, certificate) = match args.tls_cert_file.clone().zip(args.tls_private_key_file.clone()) {
            Some((certificate, key)) => {
                let source = match args.tls_ca_file {
                    Some(path) => Source::File(CaFile::open(path).await?),
                    None => Source::None,
                };
                (source, Certificate::Files(CertificateFiles { certificate, key }))
            }
            None => {
                let (made, first) = SelfMade::start(&args, client, namespace).await?;
                (Source::SelfMade(Box::new(made)), Certificate::InMemory(first))
            }
        };
        Ok((Self { source, api_services }, certificate))
    }

    /// What is left to do once this replica has stopped.
    pub fn departure(&self) -> impl Future<Output = ()> + use<> {
        let registered = self.api_services.as_ref().map(|it| (it.client.clone(), it.wanted.clone()));
        async move {
            let Some((client, wanted)) = registered else { return };
            if let Err(error) = departure::if_namespace_is_deleted(&client, &wanted).await {
                tracing::warn!(%error, "if this namespace is being deleted, delete queuewake's APIServices too");
            }
        }
    }

    /// Runs for ever. `leads` says whether this replica may write Events now.
    pub async fn keep(mut self, serving: Arc<ServingCertificate>, meter: RegistrationMeter, leads: impl Fn() -> bool) {
        // Until we let go of an APIService that another adapter has overwritten, our uninstall would delete it.
        let (changed, client) = (Notify::new(), self.api_services.as_ref().map(|it| it.client.clone()));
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
                self.round(&serving, &meter, &leads).await;
                meter.expiry("serving", serving.expiry());
                tokio::select! {
                    () = self.rest() => {}
                    _ = futures::future::join(changed.notified(), tokio::time::sleep(LEAST_GAP)) => {}
                }
            }
        };
        tokio::join!(watches, rounds);
    }

    async fn rest(&mut self) {
        match &mut self.source {
            Source::SelfMade(made) => tokio::time::sleep(made.round()).await,
            Source::File(file) => file.follow_until_changed(ROUND).await,
            Source::None => tokio::time::sleep(ROUND).await,
        }
    }

    async fn round(&mut self, serving: &ServingCertificate, meter: &RegistrationMeter, leads: &impl Fn() -> bool) {
        // APIServices first, then the Secret: a write that goes through then rests on roots no older than its own.
        if let Some(api_services) = &mut self.api_services {
            api_services.read().await;
        }
        let roots: Vec<Root> = match &mut self.source {
            Source::SelfMade(made) => made.refresh().await,
            Source::File(file) => file.roots(),
            Source::None => Vec::new(),
        };
        meter.expiry("ca", roots.iter().map(|root| root.expiry).max());
        let published = match &mut self.api_services {
            Some(api_services) => Some(api_services.reconcile(&roots, meter, leads).await),
            None => None,
        };
        if let Source::SelfMade(made) = &mut self.source {
            made.renew(published.as_deref(), serving, Timestamp::now());
        }
    }
}
