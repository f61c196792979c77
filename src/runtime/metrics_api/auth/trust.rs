//! Whom the cluster trusts: one authority for the aggregator, which may speak for others, and one for plain clients.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::identity::User;
use crate::runtime::metrics_api::tls;

const PROXY_CA: &str = "requestheader-client-ca-file";

/// A key of the ConfigMap that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TrustError {
    #[error("{0} is not a bundle of PEM certificates")]
    ClientCa(&'static str),
    #[error("{0} is not a JSON list of strings")]
    List(&'static str),
    #[error("it has no {PROXY_CA}: start kube-apiserver with the --requestheader-* flags")]
    NoProxy,
}

/// One version of the ConfigMap `extension-apiserver-authentication`.
pub struct Trust {
    data: BTreeMap<String, String>,
    client_authority: Option<ClientCa>,
    proxy_authority: Option<ClientCa>,
    /// Empty admits any name, as in kube-apiserver.
    proxy_names: Vec<String>,
    username_headers: Vec<String>,
    uid_headers: Vec<String>,
    group_headers: Vec<String>,
    extra_prefixes: Vec<String>,
}

/// What a certificate proves.
#[derive(Clone, Debug, Default)]
pub struct CertificateIdentity {
    /// Its identity headers are believed.
    pub is_proxy: bool,
    pub client: Option<Arc<User>>,
}

impl Trust {
    pub fn parse(data: BTreeMap<String, String>) -> Result<Self, TrustError> {
        let value = |key| data.get(key).filter(|text| !text.trim().is_empty());
        let authority = |key| value(key).map(|pem| ClientCa::parse(pem).ok_or(TrustError::ClientCa(key))).transpose();
        let list = |key| -> Result<Vec<String>, TrustError> {
            // Go writes an empty list as `null`.
            let list = value(key).map_or(Ok(None), |text| serde_json::from_str(text));
            list.map(Option::unwrap_or_default).map_err(|_| TrustError::List(key))
        };
        let headers = |key| list(key).map(|names| names.iter().map(|name| name.trim().to_ascii_lowercase()).collect());
        Ok(Self {
            client_authority: authority("client-ca-file")?,
            proxy_authority: authority(PROXY_CA)?,
            proxy_names: list("requestheader-allowed-names")?,
            username_headers: headers("requestheader-username-headers")?,
            uid_headers: headers("requestheader-uid-headers")?,
            group_headers: headers("requestheader-group-headers")?,
            extra_prefixes: headers("requestheader-extra-headers-prefix")?,
            data,
        })
    }

    pub fn is_from(&self, data: &BTreeMap<String, String>) -> bool {
        self.data == *data
    }

    /// Without the aggregator no HPA can be served.
    pub fn with_proxy(self) -> Result<Self, TrustError> {
        if self.proxy_authority.is_some() { Ok(self) } else { Err(TrustError::NoProxy) }
    }

    /// Verifies a chain whose first certificate the peer has proved to be its own.
    pub fn verify(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> CertificateIdentity {
        let Some(subject) = chain.first().and_then(subject) else { return CertificateIdentity::default() };
        let issued = |by: &Option<ClientCa>| by.as_ref().is_some_and(|authority| authority.issued(chain, now));
        let is_allowed = self.proxy_names.is_empty() || self.proxy_names.contains(&subject.username);
        let is_client = !subject.username.is_empty() && issued(&self.client_authority);
        CertificateIdentity {
            is_proxy: is_allowed && issued(&self.proxy_authority),
            client: if is_client { Some(Arc::new(subject.authenticated())) } else { None },
        }
    }

    /// The user that the aggregator speaks for.
    pub fn forwarded_user(&self, headers: &HeaderMap) -> Option<User> {
        let values = |name: &str| {
            let values = headers.get_all(name).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
            values.filter(|value| !value.is_empty()).map(str::to_owned).collect::<Vec<_>>()
        };
        let first = |names: &[String]| names.iter().flat_map(|name| values(name)).next();
        let mut user = User {
            username: first(&self.username_headers)?,
            uid: first(&self.uid_headers).unwrap_or_default(),
            groups: self.group_headers.iter().flat_map(|name| values(name)).collect(),
            extra: BTreeMap::new(),
        };
        for name in headers.keys().map(|name| name.as_str()) {
            if let Some(key) = self.extra_prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)) {
                let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
                user.extra.entry(key).or_default().extend(values(name));
            }
        }
        Some(user.authenticated())
    }
}

struct ClientCa(Arc<dyn ClientCertVerifier>);

impl ClientCa {
    fn parse(pem: &str) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        WebPkiClientVerifier::builder_with_provider(Arc::new(roots), tls::provider()).build().ok().map(Self)
    }

    fn issued(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> bool {
        chain.split_first().is_some_and(|(leaf, rest)| self.0.verify_client_cert(leaf, rest, now).is_ok())
    }
}

/// The last common name is the user and the organizations are the groups, as kube-apiserver reads them.
fn subject(certificate: &CertificateDer<'_>) -> Option<User> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let subject = certificate.subject();
    let username = subject.iter_common_name().last().map_or(Ok(""), |name| name.as_str()).ok()?.to_owned();
    let groups = subject.iter_organization().filter_map(|group| group.as_str().ok()).map(str::to_owned).collect();
    Some(User { username, groups, ..User::default() })
}
