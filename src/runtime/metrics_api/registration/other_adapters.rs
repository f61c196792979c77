//! The other adapters that have had a metrics API. One that is being reinstalled must find it still free.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::instruments::FailureLog;
use crate::k8s::{self, within_deadline};
use crate::runtime::metrics_api::Api;

const CONFIG_MAP: &str = "queuewake-other-adapters";

/// KEDA's CRDs show that it is there, even before its APIService is.
const KEDA: &str = "keda.sh/v1alpha1";

pub struct OtherAdapters {
    client: kube::Client,
    config_maps: kube::Api<ConfigMap>,
    /// By API group, as the ConfigMap has them.
    stored: BTreeMap<String, String>,
    /// The same, with what could not be stored yet.
    known: BTreeMap<String, String>,
    has_keda: bool,
    storing: FailureLog,
}

impl OtherAdapters {
    pub fn new(client: &kube::Client, namespace: &str) -> Self {
        Self {
            client: client.clone(),
            config_maps: kube::Api::namespaced(client.clone(), namespace),
            stored: BTreeMap::new(),
            known: BTreeMap::new(),
            has_keda: false,
            storing: FailureLog::new("recording which other adapter serves a metrics API"),
        }
    }

    pub async fn read(&mut self, looks_for_keda: bool) -> Result<(), k8s::Error> {
        let stored = match within_deadline(self.config_maps.get_opt(CONFIG_MAP)).await {
            // Without the permission, this process's own memory has to do.
            Err(error) if error.code() == Some(403) => None,
            found => found?.and_then(|found| found.data),
        };
        let stored = stored.unwrap_or_default();
        if stored != self.stored {
            self.known = stored.clone();
            self.stored = stored;
        }
        self.has_keda = looks_for_keda
            && match within_deadline(self.client.list_api_group_resources(KEDA)).await {
                Err(error) if error.code() == Some(404) => false,
                found => !found?.resources.is_empty(),
            };
        Ok(())
    }

    /// The adapter that may want this API back.
    pub fn of(&self, api: Api) -> Option<String> {
        let keda = if self.has_keda && api == Api::External { Some("KEDA".into()) } else { None };
        self.known.get(api.group()).cloned().or(keda)
    }

    /// Who has the group now. `None` is queuewake.
    pub fn note(&mut self, api: Api, adapter: Option<&String>) {
        match adapter {
            Some(adapter) => self.known.insert(api.group().into(), adapter.clone()),
            None => self.known.remove(api.group()),
        };
    }

    pub async fn store(&mut self) {
        if self.known == self.stored {
            return;
        }
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": CONFIG_MAP}, "data": self.known});
        let params = PatchParams::apply("queuewake").force();
        let patch = Patch::Apply(object);
        match within_deadline(self.config_maps.patch(CONFIG_MAP, &params, &patch)).await {
            Ok(_) => self.storing.worked(),
            Err(error) => self.storing.failed(format_args!("ConfigMap {CONFIG_MAP}: {error}")),
        }
    }
}
