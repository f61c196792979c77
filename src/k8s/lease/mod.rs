//! The Lease that makes one replica the leader.

mod elector;

use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, ObjectMeta, PostParams};

use self::elector::Elector;
pub use self::elector::Role;
use super::{Error, within_deadline};
use crate::api::Now;
use crate::instruments::FailureLog;

/// A Lease that is not given up in this time expires by itself.
const RESIGN_WITHIN: Duration = Duration::from_secs(2);

/// One replica's part in the election.
#[derive(Clone)]
pub struct LeaderElection {
    api: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
}

impl LeaderElection {
    /// A container that restarts has its pod's name again, and so need not wait for its own Lease to expire.
    pub fn new(client: kube::Client, namespace: &str, name: String, duration: Duration) -> Self {
        let pod = std::env::var("POD_NAME").ok().filter(|name| !name.is_empty());
        let identity = pod.unwrap_or_else(|| format!("queuewake-{:016x}", fastrand::u64(..)));
        Self { api: Api::namespaced(client, namespace), name, identity, duration }
    }

    /// Takes or renews the Lease for ever, and reports this replica's role after each try.
    pub async fn run(&self, report: impl Fn(Role)) {
        let mut elector = Elector::new(self.identity.clone(), self.duration);
        let mut held = None;
        let failure_log = FailureLog::new(format!("leader election on Lease {}", self.name));
        loop {
            // A silent connection must leave time for another try before the Lease lapses.
            let tried = tokio::time::timeout(self.duration / 3, self.acquire_or_renew(&mut elector, held.take())).await;
            match tried.unwrap_or(Err(Error::Deadline)) {
                Ok(ours) => {
                    held = ours;
                    failure_log.worked();
                }
                // Another replica wrote first.
                Err(error) if error.code() == Some(409) => {}
                Err(error) => {
                    let fix =
                        if error.code() == Some(403) { "; grant get, create and update on this Lease" } else { "" };
                    failure_log.failed_with_code(error.code(), format_args!("{error}{fix}"));
                }
            }
            report(elector.role(Instant::now()));
            tokio::time::sleep(self.duration * 2 / 15).await;
        }
    }

    /// Returns the Lease if it is now ours. The holder needs no read: a stale version is refused.
    async fn acquire_or_renew(&self, elector: &mut Elector, held: Option<Lease>) -> Result<Option<Lease>, Error> {
        let found = match held {
            Some(held) => Some(held),
            None => within_deadline(self.api.get_opt(&self.name)).await?,
        };
        let now = Now::read();
        let Some(spec) = elector.next_spec(found.as_ref().and_then(|lease| lease.spec.as_ref()), now) else {
            return Ok(None);
        };
        let params = PostParams::default();
        let spec = Some(spec);
        let written = match found {
            Some(found) => within_deadline(self.api.replace(&self.name, &params, &Lease { spec, ..found })).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                within_deadline(self.api.create(&params, &Lease { metadata, spec })).await?
            }
        };
        elector.acquired(now.mono);
        Ok(Some(written))
    }

    /// Frees the Lease if it is ours. Call it only once all writing has stopped.
    pub async fn resign(&self) {
        let free = async {
            let mut lease = self.api.get(&self.name).await?;
            let holder = lease.spec.as_mut().and_then(|spec| spec.holder_identity.take());
            if holder.as_ref() == Some(&self.identity) {
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
                tracing::info!(lease = self.name, "gave up the Lease");
            }
            Ok::<_, kube::Error>(())
        };
        let _ = tokio::time::timeout(RESIGN_WITHIN, free).await;
    }
}
