//! What to do about one APIService, given all of its group.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, APIServiceSpec, ServiceReference};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::runtime::metrics_api::Api;

/// How often the APIServices and the CA are reconciled. A round is a few reads by name.
pub const ROUND: Duration = Duration::from_secs(10);

pub const OWNER_KIND: &str = "ClusterRole";

/// What our APIServices have in common.
#[derive(Clone)]
pub struct Desired {
    pub service: ServiceReference,
    /// The ClusterRole of `--api-owner`.
    pub owner: Option<String>,
    /// Its uid, if it could be read.
    pub owner_uid: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum ApiServiceAction {
    Leave,
    /// A server-side apply without force, which fails if another adapter was faster.
    Create(Value),
    /// A merge patch that holds only for the version that was read.
    Patch(Value),
    /// A deletion that holds only for the version that was read.
    Delete,
}

pub fn name_of(api: Api) -> String {
    format!("{}.{}", api.version(), api.group())
}

fn version_priority(api: Api) -> i32 {
    match api {
        Api::CustomV1beta2 => 200,
        Api::External | Api::CustomV1beta1 => 100,
    }
}

fn metadata(found: &APIService, owners: &[OwnerReference]) -> Value {
    json!({"resourceVersion": found.resource_version(), "ownerReferences": owners})
}

impl Desired {
    /// Who has this APIService, unless it leads to our Service.
    pub fn other_adapter(&self, found: &APIService) -> Option<String> {
        let Some(ServiceReference { namespace, name, .. }) = found.spec.as_ref().and_then(|spec| spec.service.clone())
        else {
            return Some("kube-apiserver".into());
        };
        let is_ours = namespace == self.service.namespace && name == self.service.name;
        if is_ours { None } else { Some(format!("{}/{}", namespace.unwrap_or_default(), name.unwrap_or_default())) }
    }

    /// `has_other_adapter` says that another adapter has some version of the group. The HPA asks only a group's preferred version,
    /// so ours must not be that one.
    pub fn action(
        &self,
        api: Api,
        found: Option<&APIService>,
        has_other_adapter: bool,
        bundle: Vec<u8>,
    ) -> ApiServiceAction {
        let spec = APIServiceSpec {
            group: Some(api.group().into()),
            version: Some(api.version().into()),
            group_priority_minimum: 100,
            version_priority: if has_other_adapter { 1 } else { version_priority(api) },
            service: Some(self.service.clone()),
            ca_bundle: Some(ByteString(bundle)),
            insecure_skip_tls_verify: None,
        };
        let Some(found) = found else {
            // Without its owner it would outlast an uninstall, and break discovery for the whole cluster.
            if has_other_adapter || (self.owner.is_some() && self.owner_uid.is_none()) {
                return ApiServiceAction::Leave;
            }
            return ApiServiceAction::Create(json!({
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": name_of(api), "ownerReferences": Vec::from_iter(self.reference())},
                "spec": spec,
            }));
        };
        if self.other_adapter(found).is_some() {
            return self.release(found);
        }
        let present = found.owner_references();
        let mut owners = self.other_owners(found);
        match self.reference().filter(|ours| present.iter().all(|it| it.uid != ours.uid)) {
            Some(missing) => owners.push(missing),
            None => owners = present.to_vec(),
        }
        if owners == present && found.spec.as_ref() == Some(&spec) {
            return ApiServiceAction::Leave;
        }
        let mut spec = json!(spec);
        spec["insecureSkipTLSVerify"] = Value::Null;
        ApiServiceAction::Patch(json!({"metadata": metadata(found, &owners), "spec": spec}))
    }

    /// For an APIService that is another adapter's, or is of a group that we no longer register.
    pub fn release(&self, found: &APIService) -> ApiServiceAction {
        let owners = self.other_owners(found);
        if owners == found.owner_references() {
            ApiServiceAction::Leave
        } else if self.other_adapter(found).is_some() {
            // It was ours and was overwritten. With our reference on it, our uninstall would delete it.
            ApiServiceAction::Patch(json!({"metadata": metadata(found, &owners)}))
        } else {
            ApiServiceAction::Delete
        }
    }

    fn other_owners(&self, found: &APIService) -> Vec<OwnerReference> {
        let owners = found.owner_references().iter();
        owners.filter(|it| it.kind != OWNER_KIND || Some(&it.name) != self.owner.as_ref()).cloned().collect()
    }

    fn reference(&self) -> Option<OwnerReference> {
        Some(OwnerReference {
            api_version: "rbac.authorization.k8s.io/v1".into(),
            kind: OWNER_KIND.into(),
            name: self.owner.clone()?,
            uid: self.owner_uid.clone()?,
            ..OwnerReference::default()
        })
    }
}
