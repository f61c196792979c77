//! The aggregated API server: the external and custom metrics APIs, behind the cluster's own access control.
//!
//! ```text
//! listener ──▶ tls ──▶ router ──▶ auth (who, and may they) ──▶ endpoint ─┬─▶ metrics ──▶ MetricSource
//!                                                                        └─▶ discovery, openapi
//! ```

mod api;
mod auth;
mod discovery;
mod endpoint;
mod listener;
mod metrics;
mod openapi;
pub mod registration;
mod router;
mod source;
mod status;
#[cfg(test)]
mod tests;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

pub use self::api::Api;
use self::auth::Guard;
use self::source::MetricSource;
pub use self::tls::{CertificateFiles, ServingCertificate, read_pem_file};
use crate::k8s::{Listeners, Scope};

/// Where to listen, and with which certificate.
#[derive(Clone, Debug)]
pub struct Options {
    /// From `--bind-address` and `--secure-port`.
    pub addresses: Vec<SocketAddr>,
    pub certificate: Certificate,
}

/// Where the serving certificate comes from.
#[derive(Clone, Debug)]
pub enum Certificate {
    /// Read again as they change.
    Files(CertificateFiles),
    /// The first one. Its maker replaces it through [`Server::certificate`].
    InMemory(rustls::sign::CertifiedKey),
}

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Certificate(#[from] tls::CertificateError),
    #[error(transparent)]
    Auth(#[from] auth::StartError),
    #[error("cannot set up TLS")]
    Tls(#[from] rustls::Error),
    #[error("cannot listen on {address} (--bind-address, --secure-port)")]
    Listen { address: SocketAddr, source: std::io::Error },
}

/// A server that is bound but does not answer yet.
pub struct Server {
    listener: Listeners,
    acceptor: TlsAcceptor,
    files: Option<CertificateFiles>,
    certificate: Arc<ServingCertificate>,
    guard: Arc<Guard>,
}

impl Server {
    /// Checks the certificate and this account's permissions, learns whom the cluster trusts, and binds.
    pub async fn bind(options: Options, client: kube::Client) -> Result<Self, Error> {
        let Options { addresses, certificate } = options;
        let (first, files) = match certificate {
            Certificate::Files(files) => (files.load().await?, Some(files)),
            Certificate::InMemory(first) => (first, None),
        };
        let certificate = Arc::new(ServingCertificate::new(first));
        let acceptor = tls::acceptor(certificate.clone())?;
        let guard = Arc::new(Guard::start(client).await?);
        let listener =
            Listeners::bind(&addresses).await.map_err(|(address, source)| Error::Listen { address, source })?;
        Ok(Self { listener, acceptor, files, certificate, guard })
    }

    pub fn certificate(&self) -> Arc<ServingCertificate> {
        self.certificate.clone()
    }

    /// Answers until `shutdown`, then gives open requests a few seconds to finish.
    pub async fn serve(self, source: Arc<dyn MetricSource>, scope: Scope, shutdown: CancellationToken) {
        let router = router::new(self.guard.clone(), source, scope);
        let reload_files = async {
            match &self.files {
                Some(files) => files.keep_reloading(&self.certificate).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = listener::serve(self.listener, self.acceptor, router, shutdown) => {}
            never = reload_files => match never {},
            never = self.guard.watch_trust() => match never {},
        }
    }
}
