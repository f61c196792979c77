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

pub enum Leader {
    Present,
    /// With the evidence.
    Absent(String),
    /// With the cause.
    Unknown(String),
}

impl Leader {
    pub async fn find(client: &kube::Client, LeaseName { namespace, name }: &LeaseName) -> Self {
        if namespace.is_none() {
            let (api, params) = (Api::<Lease>::all(client.clone()), ListParams::default());
            if let Ok(found) = within_deadline(api.list(&params.fields(&format!("metadata.name={name}")))).await {
                return Self::judge(&found.items, name, Timestamp::now());
            }
        }
        let key = Key::new(namespace.as_deref().unwrap_or(USUAL_NAMESPACE), name);
        match within_deadline(Api::<Lease>::namespaced(client.clone(), &key.namespace).get_opt(name)).await {
            Ok(None) if namespace.is_none() => Self::Unknown(format!("there is no Lease {key}")),
            Ok(found) => Self::judge(found.as_slice(), &key.to_string(), Timestamp::now()),
            Err(error) => Self::Unknown(error.to_string()),
        }
    }

    fn judge(leases: &[Lease], sought: &str, now: Timestamp) -> Self {
        let renewed = |lease: &Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
        let Some(lease) = leases.iter().max_by_key(|lease| renewed(lease)) else {
            return Self::Absent(format!("there is no Lease {sought} (--lease names another)"));
        };
        let (key, spec) = (Key::of(lease), lease.spec.clone().unwrap_or_default());
        let Some(at) = renewed(lease).filter(|_| spec.holder_identity.is_some_and(|holder| !holder.is_empty())) else {
            return Self::Absent(format!("no replica holds the Lease {key}"));
        };
        let (age, lasts) = (now.duration_since(at).as_secs(), i64::from(spec.lease_duration_seconds.unwrap_or(0)));
        if age > lasts {
            Self::Absent(format!("by this machine's clock the Lease {key} has expired, last renewed at {at:.0}"))
        } else if age < -lasts {
            Self::Unknown(format!("this machine's clock is behind that of the Lease {key}"))
        } else {
            Self::Present
        }
    }

    /// `None` if it cannot be told.
    pub fn is_present(&self) -> Option<bool> {
        (!matches!(self, Self::Unknown(_))).then_some(matches!(self, Self::Present))
    }

    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Present => None,
            Self::Absent(why) => {
                Some(format!("no leader keeps the statuses current: {why}. Check that `queuewake serve` is running"))
            }
            Self::Unknown(why) => Some(format!(
                "cannot tell whether the statuses are current: {why}. \
                 That takes the right to get the adapter's Lease, named by --lease NAMESPACE/NAME"
            )),
        }
    }
}
