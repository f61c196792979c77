//! The other end of a connection, and what its certificate proves today.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::time::Instant;

use super::User;
use super::trust::{Standing, Trust};

/// How long a certificate may outlive its expiry on an open connection. It spares most requests a signature check.
const RECHECK: Duration = Duration::from_secs(10);

pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    judged: Mutex<Option<Judgement>>,
}

struct Judgement {
    by: Arc<Trust>,
    at: Instant,
    standing: Standing,
}

impl Peer {
    /// `chain` is what the handshake showed, and may be empty.
    pub fn new(chain: &[CertificateDer<'static>]) -> Self {
        Self { chain: chain.to_vec(), judged: Mutex::new(None) }
    }

    /// Whether its latest request came from the aggregator.
    pub fn was_proxy(&self) -> bool {
        self.judged.lock().as_ref().is_some_and(|judged| judged.standing.is_proxy)
    }

    pub(super) fn user(&self, trust: &Arc<Trust>, headers: &HeaderMap) -> Option<Arc<User>> {
        let Standing { is_proxy, client } = self.standing(trust);
        is_proxy.then(|| trust.forwarded_user(headers)).flatten().map(Arc::new).or(client)
    }

    fn standing(&self, trust: &Arc<Trust>) -> Standing {
        let still_holds = |judged: &&Judgement| Arc::ptr_eq(&judged.by, trust) && judged.at.elapsed() < RECHECK;
        if let Some(judged) = self.judged.lock().as_ref().filter(still_holds) {
            return judged.standing.clone();
        }
        let standing = trust.judge(&self.chain, UnixTime::now());
        *self.judged.lock() = Some(Judgement { by: trust.clone(), at: Instant::now(), standing: standing.clone() });
        standing
    }
}
