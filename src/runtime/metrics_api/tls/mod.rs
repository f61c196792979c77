//! TLS: a serving certificate that can be replaced, and a handshake that leaves verifying the client to each request.

mod files;

use std::sync::Arc;

use parking_lot::RwLock;
pub(super) use queuewake_core::tls_provider as provider;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme};
use tokio_rustls::TlsAcceptor;

pub use self::files::{CertificateError, CertificateFiles, read as read_pem_file};

/// The certificate that new connections get, wherever it comes from.
#[derive(Debug)]
pub struct ServingCertificate(RwLock<Arc<CertifiedKey>>);

impl ServingCertificate {
    pub fn new(first: CertifiedKey) -> Self {
        Self(RwLock::new(Arc::new(first)))
    }

    pub fn expiry(&self) -> Option<jiff::Timestamp> {
        let current = self.0.read();
        let (_, leaf) = x509_parser::parse_x509_certificate(current.cert.first()?).ok()?;
        jiff::Timestamp::from_second(leaf.validity().not_after.timestamp()).ok()
    }

    pub fn replace(&self, next: CertifiedKey) {
        let mut current = self.0.write();
        if current.cert != next.cert {
            *current = Arc::new(next);
            tracing::info!("the serving certificate changed");
        }
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().clone())
    }
}

pub fn acceptor(certificate: Arc<ServingCertificate>) -> Result<TlsAcceptor, Error> {
    let provider = provider();
    let verifier = Arc::new(KeyPossessionVerifier(provider.signature_verification_algorithms));
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Proves only that a client holds the key of the certificate it shows.
///
/// Who issued that certificate is checked with each request: there are two authorities, with different powers, and
/// either may change while the connection is open.
#[derive(Debug)]
struct KeyPossessionVerifier(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for KeyPossessionVerifier {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
