//! What a `caBundle` should hold.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// How long a root that is not ours stays. Another replica may be serving under it: the kubelet takes a minute or two
/// to update mounted files, and a rollout some more.
pub const GRACE: Duration = Duration::from_mins(10);
const MAX_FOREIGN_ROOTS: usize = 8;

/// A certificate that kube-apiserver is to trust.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Root {
    pub start: Timestamp,
    pub expiry: Timestamp,
    pub der: Vec<u8>,
}

impl Root {
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        // The usual date for "never", in the year 9999, is out of a timestamp's range.
        let time =
            |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        let validity = certificate.validity();
        Some(Self { start: time(validity.not_before), expiry: time(validity.not_after), der: der.to_vec() })
    }
}

/// `None` if any certificate is malformed.
pub fn decode(pem: &[u8]) -> Option<Vec<Root>> {
    CertificateDer::pem_slice_iter(pem).map(|der| Root::from_der(&der.ok()?)).collect()
}

pub fn encode<'a>(roots: impl IntoIterator<Item = &'a Root>) -> Vec<u8> {
    let block = |root: &Root| {
        let lines: String = root.der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into_bytes()
    };
    roots.into_iter().flat_map(block).collect()
}

/// The roots in one bundle that this replica has no use for, and since when.
#[derive(Default)]
pub struct ForeignRoots(BTreeMap<Root, Timestamp>);

impl ForeignRoots {
    /// Our roots, and the others that are still in their grace period. Sorted, so that all replicas write the same bytes.
    pub fn bundle(&mut self, ours: &[Root], present: &[Root], now: Timestamp) -> Vec<Root> {
        let foreign_roots =
            present.iter().filter(|root| !ours.contains(root) && root.expiry > now).take(MAX_FOREIGN_ROOTS);
        self.0 = foreign_roots.map(|root| (root.clone(), self.0.get(root).copied().unwrap_or(now))).collect();
        let in_grace = self.0.iter().filter(|(_, since)| now < **since + GRACE).map(|(root, _)| root);
        let mut bundle: Vec<_> = ours.iter().chain(in_grace).cloned().collect();
        bundle.sort();
        bundle.dedup();
        bundle
    }
}
