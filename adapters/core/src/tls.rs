//! Whom to trust, and who we are, on a TLS connection to a broker. Nothing here can turn verification off.

use std::sync::{Arc, LazyLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    AlertDescription as Alert, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use secrecy::{ExposeSecret, SecretString};

use crate::{ErrorKind, ReadError, SettingsError};

#[allow(deprecated, reason = "ring is the one provider that builds without a C++ toolchain")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The one cryptography provider, for every client and server.
pub fn tls_provider() -> Arc<CryptoProvider> {
    PROVIDER.clone()
}

/// The system's root certificates, loaded once. There may be none.
pub fn system_roots() -> Arc<RootCertStore> {
    SYSTEM_ROOTS.clone()
}

/// A client that accepts no server, and so needs none of the system's roots.
pub fn trusting_nobody() -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

/// A QueueBroker's `tls`, with its Secrets read. The default trusts the system's roots.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<SecretString>,
    /// Our certificate and its chain, as PEM.
    pub certificate: Option<SecretString>,
    /// Its key, as PEM.
    pub key: Option<SecretString>,
    /// The name that the server's certificate must bear, in place of the host's.
    pub server_name: Option<String>,
}

impl PartialEq for Tls {
    fn eq(&self, other: &Self) -> bool {
        fn exposed(tls: &Tls) -> [Option<&str>; 3] {
            [&tls.ca, &tls.certificate, &tls.key].map(|pem| pem.as_ref().map(ExposeSecret::expose_secret))
        }
        exposed(self) == exposed(other) && self.server_name == other.server_name
    }
}

impl Eq for Tls {}

impl Tls {
    /// Checks the settings. The result verifies `server_name`, if there is one, whatever host it is used for.
    pub fn client_config(&self) -> Result<ClientConfig, SettingsError> {
        let verifier = Arc::new(self.verifier()?);
        let builder = ClientConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| SettingsError::new("tls", format!("cannot be used: {error}")))?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let (chain, key) = match (&self.certificate, &self.key) {
            (None, None) => return Ok(builder.with_no_client_auth()),
            (Some(chain), Some(key)) => (chain, private_key(key)?),
            _ => return Err(SettingsError::new("tls", "give both certFrom and keyFrom, or neither")),
        };
        builder.with_client_auth_cert(certificates("tls.certFrom", chain)?, key).map_err(|error| match error {
            rustls::Error::InvalidCertificate(_) => SettingsError::new(
                "tls.certFrom",
                "holds no valid X.509 v3 certificate: issue one with an extension, such as extendedKeyUsage=clientAuth",
            ),
            _ => SettingsError::new(
                "tls.keyFrom",
                "is not the RSA, ECDSA or Ed25519 key of the first certificate in certFrom: store a pair",
            ),
        })
    }

    /// The name to verify and to send in the handshake, if it is not the host's.
    pub fn server_name(&self) -> Result<Option<ServerName<'static>>, SettingsError> {
        let name = self.server_name.as_ref().map(|name| ServerName::try_from(name.trim().to_owned())).transpose();
        name.map_err(|_| SettingsError::new("tls.serverName", "write a host name or an IP address, with no port"))
    }

    fn verifier(&self) -> Result<NamedVerifier, SettingsError> {
        let mut pinned = Vec::new();
        let mut roots = RootCertStore::empty();
        if let Some(ca) = &self.ca {
            pinned = certificates("tls.caFrom", ca)?;
            roots.add_parsable_certificates(pinned.clone());
            if roots.is_empty() {
                return Err(SettingsError::new("tls.caFrom", "holds no valid X.509 certificate: store the CA again"));
            }
        }
        let roots = if self.ca.is_some() { Arc::new(roots) } else { system_roots() };
        let inner = WebPkiServerVerifier::builder_with_provider(roots, tls_provider())
            .build()
            .map_err(|_| SettingsError::new("tls.caFrom", "the system has no root certificates: give a CA"))?;
        Ok(NamedVerifier { inner, name: self.server_name()?, pinned })
    }
}

fn certificates(field: &'static str, text: &SecretString) -> Result<Vec<CertificateDer<'static>>, SettingsError> {
    let all: Vec<_> = pem_sections(text, &["CERTIFICATE"]).map(CertificateDer::from).collect();
    if all.is_empty() {
        let problem = "holds no PEM certificate: store the text from -----BEGIN CERTIFICATE----- on, not encoded again";
        return Err(SettingsError::new(field, problem));
    }
    Ok(all)
}

fn private_key(text: &SecretString) -> Result<PrivateKeyDer<'static>, SettingsError> {
    let first = pem_sections(text, &["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY"]).next();
    let problem = "holds no PEM private key: store one without a passphrase, as PKCS #8, PKCS #1 or SEC1";
    first.and_then(|der| der.try_into().ok()).ok_or_else(|| SettingsError::new("tls.keyFrom", problem))
}

/// The contents of the sections with these labels. The parser's error is dropped, since it can quote a key.
fn pem_sections(text: &SecretString, labels: &[&str]) -> impl Iterator<Item = Vec<u8>> {
    // A value copied out of JSON has its line breaks escaped.
    let text = text.expose_secret().replace("\\r", "").replace("\\n", "\n");
    let sections = pem::parse_many(text).unwrap_or_default();
    sections.into_iter().filter(|section| labels.contains(&section.tag())).map(pem::Pem::into_contents)
}

/// The read error for a TLS failure anywhere among the causes of `error`, in words that stay the same.
pub fn tls_failure(error: &(dyn std::error::Error + 'static), server: impl std::fmt::Display) -> Option<ReadError> {
    // An I/O error's `source` skips the error that it wraps.
    let mut causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => error.source(),
    });
    let problem = match causes.find_map(|cause| cause.downcast_ref::<rustls::Error>())? {
        rustls::Error::InvalidCertificate(fault) => match fault {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "its certificate is from an unknown CA; give that CA in tls.caFrom"
            }
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "its certificate is for another name; set tls.serverName to one of its subject alternative names"
            }
            CertificateError::Expired
            | CertificateError::ExpiredContext { .. }
            | CertificateError::NotValidYet
            | CertificateError::NotValidYetContext { .. } => {
                "its certificate has expired or is not valid yet; renew it, or check the clocks"
            }
            _ => {
                "its certificate cannot be accepted; give it an X.509 v3 server certificate that is not itself a CA, or put that very certificate in tls.caFrom"
            }
        },
        rustls::Error::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::DecryptError
            | Alert::HandshakeFailure,
        ) => "it refused the handshake; give a client certificate that it trusts in tls.certFrom and tls.keyFrom",
        rustls::Error::InvalidMessage(_) => "it does not speak TLS on this port; use its TLS port, or a plain URL",
        _ => "the handshake did not succeed; check that it offers TLS 1.2 or 1.3",
    };
    Some(ReadError::new(ErrorKind::Tls, format!("TLS to {server} failed: {problem}")))
}

/// The usual verification, for a name of the user's choice. Not every client library lets that be chosen.
#[derive(Debug)]
struct NamedVerifier {
    inner: Arc<WebPkiServerVerifier>,
    name: Option<ServerName<'static>>,
    /// The certificates in `caFrom`.
    pinned: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for NamedVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.inner.verify_server_cert(end_entity, intermediates, self.name.as_ref().unwrap_or(host), ocsp, now) {
            // `openssl req -x509` marks its certificate as a CA and gives it no alternative name. That is this error,
            // which comes after the check of the dates. The handshake still proves that the server has the key.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.pinned.contains(end_entity) => {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests;
