//! One replica's serving certificate, made in memory and signed by a CA of the shared Secret.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use queuewake_core::Backoff;
use rustls::sign::CertifiedKey;

use super::args::Args;
use super::authority::Authority;
use super::bundle::Root;
use super::plan::ROUND;
use super::secret::CaSecret;
use super::signer::{Candidate, choose, is_due};
use crate::instruments::FailureLog;
use crate::k8s;
use crate::runtime::metrics_api::ServingCertificate;

pub struct SelfSigned {
    secret: CaSecret,
    host: String,
    lifetime: Duration,
    /// As last read, so that certificates are renewed while the Secret is damaged or out of reach.
    authorities: Vec<Authority>,
    published: BTreeMap<Root, Timestamp>,
    in_use: Option<Issued>,
    reading: FailureLog,
    signing: FailureLog,
}

struct Issued {
    by: Authority,
    at: Timestamp,
    expiry: Timestamp,
}

impl SelfSigned {
    pub async fn start(args: &Args, client: &kube::Client, namespace: &str) -> anyhow::Result<(Self, CertifiedKey)> {
        let secret = CaSecret {
            api: kube::Api::namespaced(client.clone(), namespace),
            namespace: namespace.into(),
            name: args.ca_secret.clone(),
            lifetime: args.ca_lifetime,
        };
        let mut made = Self {
            authorities: first_authorities(&secret).await?,
            secret,
            host: format!("{}.{namespace}.svc", args.service_name),
            lifetime: args.certificate_lifetime,
            published: BTreeMap::new(),
            in_use: None,
            reading: FailureLog::new("reading or renewing the CA"),
            signing: FailureLog::new("renewing the serving certificate"),
        };
        let first = made.next_certificate(made.settle(), Timestamp::now())?.context("no certificate was made")?;
        Ok((made, first))
    }

    /// Short lifetimes get short rounds, so that many fit in the last third.
    pub fn round_interval(&self) -> Duration {
        ROUND.min(self.lifetime.min(self.secret.lifetime) / 60).max(Duration::from_millis(250))
    }

    /// How long every kube-apiserver is given to learn of a new `caBundle`.
    fn settle(&self) -> Duration {
        self.round_interval() * 3
    }

    /// Reads the Secret, and returns the roots that this replica needs in `caBundle`.
    pub async fn refresh(&mut self) -> Vec<Root> {
        match self.secret.sync().await {
            Ok(authorities) => {
                self.authorities = authorities;
                self.reading.worked();
            }
            Err(error) => self.reading.failed(format_args!("{error:#}. The CA in memory stays in use")),
        }
        self.known().map(|authority| authority.root.clone()).collect()
    }

    /// From oldest to newest. The one in use counts even if the Secret was replaced.
    fn known(&self) -> impl Iterator<Item = &Authority> {
        let in_use = self.in_use.as_ref().map(|issued| &issued.by);
        let lost = in_use.filter(|in_use| self.authorities.iter().all(|it| it.root != in_use.root));
        lost.into_iter().chain(&self.authorities)
    }

    /// Replaces the certificate if it is due or a newer CA is trusted. `published` is `None` without `--register-apis`.
    pub fn renew(&mut self, published: Option<&[Root]>, serving: &ServingCertificate, now: Timestamp) {
        let (published, settle) = match published {
            Some(roots) => {
                let since = |root: &Root| (root.clone(), self.published.get(root).copied().unwrap_or(now));
                (roots.iter().map(since).collect(), self.settle())
            }
            // Whoever copies the Secret's roots into the APIServices gets a quarter of the overlap to do so.
            None => (self.known().map(|it| (it.root.clone(), it.made_at())).collect(), self.secret.lifetime / 12),
        };
        self.published = published;
        match self.next_certificate(settle, now) {
            Ok(next) => {
                if let Some(next) = next {
                    serving.replace(next);
                }
                self.signing.worked();
            }
            Err(error) => self.signing.failed(format_args!("{error:#}")),
        }
    }

    fn next_certificate(&mut self, settle: Duration, now: Timestamp) -> anyhow::Result<Option<CertifiedKey>> {
        let candidate = |it: &Authority| Candidate {
            expiry: it.root.expiry,
            published: self.published.get(&it.root).copied(),
            signs_now: self.in_use.as_ref().is_some_and(|issued| issued.by.root == it.root),
        };
        let chosen = choose(&self.known().map(candidate).collect::<Vec<_>>(), settle, now);
        let by = chosen.and_then(|index| self.known().nth(index)).context("every CA has expired")?.clone();
        let expiry = by.root.expiry.min(now + self.lifetime);
        let is_good_enough = |issued: &Issued| {
            issued.by.root == by.root
                && (issued.expiry >= expiry || !is_due(issued.at, issued.expiry, self.lifetime, now))
        };
        if self.in_use.as_ref().is_some_and(is_good_enough) {
            return Ok(None);
        }
        let certificate = by.sign(&self.host, now, expiry).context("cannot make a serving certificate")?;
        self.in_use = Some(Issued { by, at: now, expiry });
        Ok(Some(certificate))
    }
}

/// An overloaded API server is waited for, as a restart would only add to its load.
async fn first_authorities(secret: &CaSecret) -> anyhow::Result<Vec<Authority>> {
    let waiting = FailureLog::new("reading the CA");
    let mut backoff = Backoff::up_to(ROUND);
    let mut was_overloaded = false;
    loop {
        match secret.sync().await {
            Err(error) if error.downcast_ref::<k8s::Error>().is_some_and(|it| it.is_worth_waiting(was_overloaded)) => {
                was_overloaded = true;
                waiting.failed(format_args!("{error:#}"));
                tokio::time::sleep(backoff.fail()).await;
            }
            ended => return ended,
        }
    }
}
