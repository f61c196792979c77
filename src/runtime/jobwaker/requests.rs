//! The requests that a JobWaker makes in its namespace. No read is from a cache.

use std::fmt::Debug;
use std::time::Instant;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::resource::v1::DeviceClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Resource;
use kube::api::{Api, ListParams, PatchParams, PostParams};
use kube::core::NamespaceResourceScope;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::plan::{Job, NamespaceLimits, Room};
use crate::api::{JobEntry, JobWaker, JobWakerStatus, Pod, WAKER_LABEL};
use crate::k8s::{self, json_patch, within_deadline};

const PAGE: u32 = 200;

/// Of any one list. A decision on part of one could break the limit, so none is made.
pub const MOST_OBJECTS: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
    #[error("a list has more than {MOST_OBJECTS} {0}: delete some, as a Job's ttlSecondsAfterFinished does")]
    TooMany(String),
}

pub struct Requests<'a> {
    pub client: &'a kube::Client,
    pub namespace: &'a str,
}

impl Requests<'_> {
    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    pub async fn waker(&self, name: &str) -> Result<Option<JobWaker>, k8s::Error> {
        within_deadline(self.api().get_opt(name)).await
    }

    pub async fn may_patch_jobs(&self) -> Result<bool, k8s::Error> {
        let resource_attributes = Some(ResourceAttributes {
            group: Some("batch".into()),
            resource: Some("jobs".into()),
            verb: Some("patch".into()),
            namespace: Some(self.namespace.into()),
            ..ResourceAttributes::default()
        });
        let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let answer = within_deadline(Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// The Jobs of every JobWaker here, since they share the quota. Of ended ones, only those in the ledger.
    pub async fn jobs(&self, ledger: &[JobEntry]) -> Result<Vec<Job>, Error> {
        let matters = |job: &Job| !job.has_ended() || ledger.iter().any(|entry| entry.uid == job.uid);
        list(self.api(), WAKER_LABEL, |job: batch::Job| Some(Job::of(job)).filter(matters)).await
    }

    /// Read after the Jobs, so that a pod made in between counts twice, and never not at all.
    pub async fn namespace_limits(&self, jobs: &[Job]) -> Result<NamespaceLimits, Error> {
        let classes = list(Api::<PriorityClass>::all(self.client.clone()), "", Some);
        let (limit_ranges, quotas, classes) =
            tokio::try_join!(list(self.api(), "", Some), list(self.api(), "", Some), classes)?;
        let default = classes.iter().filter(|class| class.global_default == Some(true)).min_by_key(|class| class.value);
        let default_priority_class = default.and_then(|class| class.metadata.name.clone());
        let mut room = Room { limit_ranges, quotas, default_priority_class, ..Room::default() };
        if room.counts_devices() {
            let names = |class: DeviceClass| class.metadata.name.zip(class.spec?.extended_resource_name);
            match list(Api::all(self.client.clone()), "", names).await {
                // An older cluster has none, and an older RBAC role does not show them.
                Err(Error::Cluster(error)) if matches!(error.code(), Some(403 | 404)) => {}
                listed => room.device_classes = listed?.into_iter().collect(),
            }
        }
        jobs.iter().filter(|job| job.missing_pods > 0).for_each(|job| room.reserve(&job.pod, job.missing_pods));
        let priorities = classes.into_iter().filter_map(|class| Some((class.metadata.name?, class.value?))).collect();
        Ok(NamespaceLimits { room, priorities })
    }

    /// A Job whose pods cannot be told from others' is taken to have one.
    pub async fn has_scheduled_pod(&self, job: &Job) -> Result<bool, k8s::Error> {
        let Some(selector) = &job.selector else { return Ok(true) };
        let params = ListParams::default().labels_from(selector).fields("spec.nodeName!=").limit(1);
        let pods = within_deadline(self.api::<Pod>().list(&params)).await?;
        Ok(!pods.items.is_empty() || pods.metadata.continue_.is_some_and(|more| !more.is_empty()))
    }

    /// Writes the Job if it is still as we read it, and returns it as it now is.
    pub async fn patch_job(&self, job: &Job, write: Write<'_>, until: Instant) -> Result<Job, k8s::Error> {
        let suspend = |value: bool| vec![json!({"op": "add", "path": "/spec/suspend", "value": value})];
        let (operations, dry_run) = match write {
            Write::Resume => (suspend(false), false),
            Write::Suspend => (suspend(true), false),
            Write::Resize(operations) => (operations.to_vec(), false),
            Write::TryResize(operations) => (operations.to_vec(), true),
        };
        let api = self.api::<batch::Job>();
        let patch = if_unchanged(&job.version, operations);
        Ok(Job::of(before(until, api.patch(&job.name, &PatchParams { dry_run, ..params() }, &patch)).await?))
    }

    /// Refused if anything has written the JobWaker since it was read, such as another leader.
    pub async fn save(
        &self,
        waker: &JobWaker,
        status: &JobWakerStatus,
        until: Instant,
    ) -> Result<JobWaker, k8s::Error> {
        let name = waker.metadata.name.as_deref();
        let version = waker.metadata.resource_version.as_deref();
        let replace = json!({"op": "add", "path": "/status", "value": status});
        let patch = if_unchanged(version.unwrap_or_default(), vec![replace]);
        before(until, self.api().patch_status(name.unwrap_or_default(), &params(), &patch)).await
    }
}

#[derive(Clone, Copy)]
pub enum Write<'a> {
    Resume,
    Suspend,
    Resize(&'a [Value]),
    TryResize(&'a [Value]),
}

fn params() -> PatchParams {
    PatchParams { field_manager: Some("queuewake".into()), ..PatchParams::default() }
}

/// A version that is replaced gives 409 on a mismatch. One that is tested would give 422, like a rejection.
fn if_unchanged(version: &str, operations: Vec<Value>) -> kube::api::Patch<()> {
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
    json_patch([precondition].into_iter().chain(operations).collect())
}

async fn before<T>(until: Instant, write: impl Future<Output = kube::Result<T>>) -> Result<T, k8s::Error> {
    if Instant::now() >= until {
        return Err(k8s::Error::Deadline);
    }
    tokio::time::timeout_at(until.into(), within_deadline(write)).await.unwrap_or(Err(k8s::Error::Deadline))
}

async fn list<K, T>(api: Api<K>, labels: &str, keep: impl Fn(K) -> Option<T>) -> Result<Vec<T>, Error>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let params = ListParams::default().labels(labels).limit(PAGE);
    let mut kept = Vec::new();
    let most_pages = MOST_OBJECTS as u32 / PAGE;
    let is_whole = k8s::list_in_pages(&api, params, most_pages, |object| kept.extend(keep(object))).await?;
    if is_whole { Ok(kept) } else { Err(Error::TooMany(K::plural(&()).into())) }
}
