//! Whether anything keeps the statuses current. A status is written only when it changes, so its own age cannot say.

use std::str::FromStr;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, ListParams};

use crate::api::Key;
use crate::api::names::{is_namespace, is_object_name};
use crate::k8s::within_deadline;

/// Where to look for a user who may not list the Leases of all namespaces.
const USUAL_NAMESPACE: &str = "queuewake";

#[derive(Clone, Debug)]
pub struct LeaseName {
    namespace: Option<String>,
    name: String,
}

impl FromStr for LeaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        if !is_object_name(name) || !namespace.is_none_or(is_namespace) {
            return Err("write NAME or NAMESPACE/NAME, in lower-case letters, digits, '-' and '.'");
        }
        Ok(Self { namespace: namespace.map(Into::into), name: name.into() })
    }
}

pub enum LeaderStatus {
    Present,
    /// With the evidence.
    Absent(String),
    /// With the cause.
    Unknown(String),
}

impl LeaderStatus {
    pub async fn find(client: &kube::Client, LeaseName { namespace, name }: &LeaseName) -> Self {
        if namespace.is_none() {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            if let Ok(found) = within_deadline(Api::<Lease>::all(client.clone()).list(&params)).await {
                return Self::from_leases(&found.items, name, Timestamp::now());
            }
        }
        let key = Key::new(namespace.as_deref().unwrap_or(USUAL_NAMESPACE), name);
        match within_deadline(Api::<Lease>::namespaced(client.clone(), &key.namespace).get_opt(name)).await {
            Ok(None) if namespace.is_none() => Self::Unknown(format!("there is no Lease {key}")),
            Ok(found) => Self::from_leases(found.as_slice(), &key.to_string(), Timestamp::now()),
            Err(error) => Self::Unknown(error.to_string()),
        }
    }

    fn from_leases(leases: &[Lease], sought: &str, now: Timestamp) -> Self {
        let renewed = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
        let Some(lease) = leases.iter().max_by_key(|lease| renewed(lease)) else {
            return Self::Absent(format!("there is no Lease {sought} (--lease names another)"));
        };
        let key = Key::of(lease);
        let spec = lease.spec.clone().unwrap_or_default();
        let has_holder = spec.holder_identity.is_some_and(|holder| !holder.is_empty());
        let at = match renewed(lease) {
            Some(at) if has_holder => at,
            _ => return Self::Absent(format!("no replica holds the Lease {key}")),
        };
        let age = now.duration_since(at).as_secs();
        let duration = i64::from(spec.lease_duration_seconds.unwrap_or(0));
        if age > duration {
            Self::Absent(format!("by this machine's clock the Lease {key} has expired, last renewed at {at:.0}"))
        } else if age < -duration {
            Self::Unknown(format!("the Lease {key} was renewed in the future, so this machine's clock is behind"))
        } else {
            Self::Present
        }
    }

    /// `None` if it cannot be told.
    pub fn is_present(&self) -> Option<bool> {
        match self {
            Self::Present => Some(true),
            Self::Absent(_) => Some(false),
            Self::Unknown(_) => None,
        }
    }

    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Present => None,
            Self::Absent(why) => Some(format!(
                "no replica of queuewake is updating the statuses: {why}. Check that `queuewake serve` is running"
            )),
            Self::Unknown(why) => Some(format!(
                "cannot tell whether the statuses are current: {why}. \
                 Name the adapter's Lease with --lease NAMESPACE/NAME, and check that you have permission to get it"
            )),
        }
    }
}
