//! The other end of a connection, and what its certificate proves now.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::time::Instant;

use super::identity::User;
use super::trust::{CertificateIdentity, Trust};

/// How long a certificate may outlive its expiry on an open connection. It spares most requests a signature check.
const RECHECK: Duration = Duration::from_secs(10);

pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    verified: Mutex<Option<Verification>>,
}

struct Verification {
    by: Arc<Trust>,
    at: Instant,
    identity: CertificateIdentity,
}

impl Peer {
    /// `chain` is what the handshake showed, and may be empty.
    pub fn new(chain: &[CertificateDer<'static>]) -> Self {
        Self { chain: chain.to_vec(), verified: Mutex::new(None) }
    }

    /// Whether its latest request came from the aggregator.
    pub fn was_proxy(&self) -> bool {
        self.verified.lock().as_ref().is_some_and(|verified| verified.identity.is_proxy)
    }

    pub(super) fn user(&self, trust: &Arc<Trust>, headers: &HeaderMap) -> Option<Arc<User>> {
        let CertificateIdentity { is_proxy, client } = self.identity(trust);
        if is_proxy && let Some(user) = trust.forwarded_user(headers) {
            return Some(Arc::new(user));
        }
        client
    }

    fn identity(&self, trust: &Arc<Trust>) -> CertificateIdentity {
        let is_current = |verified: &&Verification| Arc::ptr_eq(&verified.by, trust) && verified.at.elapsed() < RECHECK;
        if let Some(verified) = self.verified.lock().as_ref().filter(is_current) {
            return verified.identity.clone();
        }
        let identity = trust.verify(&self.chain, UnixTime::now());
        *self.verified.lock() =
            Some(Verification { by: trust.clone(), at: Instant::now(), identity: identity.clone() });
        identity
    }
}
