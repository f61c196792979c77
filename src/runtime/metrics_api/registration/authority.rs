//! Our own certificate authorities: making them, storing them as PEM, and signing with them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use queuewake_core::tls_provider;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::bundle::{self, Root};

/// Certificates start this much early, for a kube-apiserver whose clock is behind.
const BACKDATE: Duration = Duration::from_hours(1);

/// A CA with its key. It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone)]
pub struct Authority {
    pub root: Root,
    issuer: Arc<Issuer<'static, KeyPair>>,
}

impl Authority {
    pub fn generate(now: Timestamp, lifetime: Duration) -> anyhow::Result<Self> {
        // Two in one bundle must differ in name.
        let name = format!("queuewake-ca-{:016x}", fastrand::u64(..));
        let mut params = params(&name, Vec::new(), now, now + lifetime)?;
        let key = KeyPair::generate()?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let root = Root::from_der(params.self_signed(&key)?.der()).context("a new CA cannot be read back")?;
        Self::new(root, key)
    }

    fn new(root: Root, key: KeyPair) -> anyhow::Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(&root.der)?;
        ensure!(certificate.is_ca(), "a certificate in ca.crt is not a CA");
        let is_its_key = *certificate.public_key().subject_public_key.data == *key.public_key_raw();
        ensure!(is_its_key, "a key in ca.key does not belong to its certificate in ca.crt");
        let issuer = Issuer::from_ca_cert_der(&root.der.as_slice().into(), key).context("ca.crt cannot sign")?;
        Ok(Self { root, issuer: Arc::new(issuer) })
    }

    pub fn made_at(&self) -> Timestamp {
        self.root.start.checked_add(BACKDATE).unwrap_or(self.root.start)
    }

    /// A serving certificate with a key of its own.
    pub fn sign(&self, host: &str, now: Timestamp, expiry: Timestamp) -> anyhow::Result<CertifiedKey> {
        let mut params = params("queuewake", vec![host.into()], now, expiry)?;
        let key = KeyPair::generate()?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        Ok(CertifiedKey::from_der(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()), &tls_provider())?)
    }
}

fn params(name: &str, hosts: Vec<String>, now: Timestamp, expiry: Timestamp) -> anyhow::Result<CertificateParams> {
    let time =
        |time: Timestamp| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(time.as_second().unsigned_abs());
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = time(now - BACKDATE);
    params.not_after = time(expiry);
    Ok(params)
}

/// The certificates and their keys, in the same order.
pub fn encode(authorities: &[Authority]) -> (Vec<u8>, Vec<u8>) {
    let keys = authorities.iter().flat_map(|authority| authority.issuer.key().serialize_pem().into_bytes());
    (bundle::encode(authorities.iter().map(|authority| &authority.root)), keys.collect())
}

/// The errors never quote the input.
pub fn decode(certificates: &[u8], keys: &[u8]) -> anyhow::Result<Vec<Authority>> {
    let roots = bundle::decode(certificates).filter(|roots| !roots.is_empty());
    let roots = roots.context("ca.crt is missing or is not PEM certificates")?;
    let keys: Option<Vec<_>> =
        PrivateKeyDer::pem_slice_iter(keys).map(|key| KeyPair::try_from(&key.ok()?).ok()).collect();
    let keys = keys.filter(|keys| keys.len() == roots.len());
    let keys = keys.context("ca.key does not hold one PKCS #8 key for each certificate in ca.crt")?;
    roots.into_iter().zip(keys).map(|(root, key)| Authority::new(root, key)).collect()
}
