//! Reads and writes the APIServices, by name only, and reports who has each.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, ServiceReference};
use kube::api::{Patch, PatchParams};
use kube::{Resource, ResourceExt};

use super::args::Args;
use super::bundle::{self, ForeignRoots, Root};
use super::cleanup;
use super::other_adapters::OtherAdapters;
use super::plan::{ApiServiceAction, Desired, name_of};
use crate::instruments::{FailureLog, RegistrationMeter};
use crate::k8s::{Event, EventRecorder, within_deadline};
use crate::runtime::metrics_api::Api;

const MANAGER: &str = "queuewake";

pub struct ApiServices {
    pub client: kube::Client,
    pub desired: Desired,
    events: EventRecorder,
    states: Vec<ApiServiceState>,
    other_adapters: OtherAdapters,
    /// Whether this round has read all of them. Deciding on a part of a group could displace another adapter.
    is_read: bool,
    reading: FailureLog,
    reading_owner: FailureLog,
}

/// One APIService, whether it exists or not.
struct ApiServiceState {
    api: Api,
    /// Its group is in `--claim-apis`.
    is_claimed: bool,
    found: Option<APIService>,
    foreign_roots: ForeignRoots,
    reported_adapter: Option<String>,
    /// Whether this replica wrote the Event about that adapter.
    is_announced: bool,
    writing: FailureLog,
}

impl ApiServices {
    /// `None` without `--register-apis`.
    pub fn new(args: &Args, client: &kube::Client, namespace: &str) -> Option<Self> {
        if args.register_apis.is_empty() {
            return None;
        }
        let asked = |api: &Api| args.register_apis.iter().any(|group| group.name() == api.group());
        let state = |api: Api| ApiServiceState {
            is_claimed: args.claim_apis.iter().any(|group| group.name() == api.group()),
            ..ApiServiceState::new(api)
        };
        let service = ServiceReference {
            namespace: Some(namespace.into()),
            name: Some(args.service_name.clone()),
            port: Some(args.service_port.into()),
        };
        Some(Self {
            client: client.clone(),
            events: EventRecorder::new(client.clone()),
            desired: Desired { service, owner: args.api_owner.clone(), owner_uid: None },
            states: Api::ALL.into_iter().filter(asked).map(state).collect(),
            other_adapters: OtherAdapters::new(client, namespace),
            is_read: false,
            reading: FailureLog::new("reading the APIServices"),
            reading_owner: FailureLog::new("reading the owner of the APIServices"),
        })
    }

    pub async fn read(&mut self) {
        let api = kube::Api::<APIService>::all(self.client.clone());
        self.is_read = false;
        for state in &mut self.states {
            match within_deadline(api.get_opt(&name_of(state.api))).await {
                Ok(found) => state.found = found,
                Err(error) => return self.reading.failed(error),
            }
        }
        let is_external_free = self.states.iter().any(|state| state.api == Api::External && state.found.is_none());
        if let Err(error) = self.other_adapters.read(is_external_free).await {
            return self.reading.failed(error);
        }
        self.is_read = true;
        self.reading.worked();
        let Some(owner) = &self.desired.owner else { return };
        let uid = self.uid_of(owner).await;
        match &uid {
            Ok(_) => self.reading_owner.worked(),
            Err(error) => self
                .reading_owner
                .failed(format_args!("--api-owner {owner}: {error:#}; no APIService is created until it can be read")),
        }
        self.desired.owner_uid = uid.ok();
    }

    async fn uid_of(&self, owner: &str) -> anyhow::Result<String> {
        let role = within_deadline(kube::Api::<ClusterRole>::all(self.client.clone()).get(owner)).await?;
        ensure!(role.metadata.deletion_timestamp.is_none(), "it is being deleted");
        role.metadata.uid.context("it has no uid")
    }

    /// Acts on what was read, and returns those of `roots` that all our APIServices are known to hold.
    pub async fn reconcile(
        &mut self,
        roots: &[Root],
        meter: &RegistrationMeter,
        is_leader: &impl Fn() -> bool,
    ) -> Vec<Root> {
        if !self.is_read {
            self.states.iter().for_each(|state| meter.expect_api(&name_of(state.api)));
            return Vec::new();
        }
        let others: Vec<_> = self.states.iter().map(|state| self.other_adapter_for(state)).collect();
        for (state, other_adapter) in self.states.iter().zip(&others).filter(|(state, _)| state.found.is_some()) {
            self.other_adapters.note(state.api, other_adapter.as_ref());
        }
        self.other_adapters.store().await;
        self.release_other_groups().await;
        let mut published = roots.to_vec();
        for (state, other_adapter) in self.states.iter_mut().zip(others) {
            let bundle = state.foreign_roots.bundle(roots, &state.roots(), Timestamp::now());
            let action =
                self.desired.action(state.api, state.found.as_ref(), other_adapter.is_some(), bundle::encode(&bundle));
            state.apply(action, &self.client).await;

            let is_ours = state.found.as_ref().is_some_and(|found| self.desired.other_adapter(found).is_none());
            let held = state.roots();
            if is_ours {
                published.retain(|root| held.contains(root));
            }
            let is_registered = is_ours && other_adapter.is_none() && roots.iter().all(|root| held.contains(root));
            meter.api(&name_of(state.api), is_registered, state.reported_adapter.as_deref(), other_adapter.as_deref());
            state.report(other_adapter, if is_leader() { Some(&self.events) } else { None }).await;
        }
        published
    }

    /// A group may have been registered before, by another `--register-apis`. We may lack the permission to read it.
    async fn release_other_groups(&self) {
        for api in Api::ALL.into_iter().filter(|api| self.states.iter().all(|state| state.api != *api)) {
            let found = within_deadline(kube::Api::all(self.client.clone()).get_opt(&name_of(api))).await;
            if let Ok(Some(found)) = found {
                let action = self.desired.release(&found);
                ApiServiceState { found: Some(found), ..ApiServiceState::new(api) }.apply(action, &self.client).await;
            }
        }
    }

    /// The adapter that has this APIService or another version of its group, or that had the group last.
    fn other_adapter_for(&self, state: &ApiServiceState) -> Option<String> {
        let group = self.states.iter().filter(|other| other.api.group() == state.api.group());
        let is_free = group.clone().all(|it| it.found.is_none());
        if is_free && !state.is_claimed {
            return self.other_adapters.of(state.api);
        }
        std::iter::once(state).chain(group).find_map(|it| self.desired.other_adapter(it.found.as_ref()?))
    }
}

impl ApiServiceState {
    fn new(api: Api) -> Self {
        Self {
            api,
            is_claimed: false,
            found: None,
            foreign_roots: ForeignRoots::default(),
            reported_adapter: None,
            is_announced: false,
            writing: FailureLog::new("registering an APIService"),
        }
    }

    fn roots(&self) -> Vec<Root> {
        let pem = self.found.as_ref().and_then(|found| found.spec.as_ref()?.ca_bundle.as_ref());
        pem.and_then(|pem| bundle::decode(&pem.0)).unwrap_or_default()
    }

    async fn apply(&mut self, action: ApiServiceAction, client: &kube::Client) {
        let name = name_of(self.api);
        let params = PatchParams::apply(MANAGER);
        let write = async |patch| within_deadline(kube::Api::all(client.clone()).patch(&name, &params, &patch)).await;
        let (written, done) = match (action, &self.found) {
            (ApiServiceAction::Create(object), _) => {
                (write(Patch::Apply(object)).await.map(Some), "registered an APIService")
            }
            (ApiServiceAction::Patch(patch), _) => {
                (write(Patch::Merge(patch)).await.map(Some), "updated an APIService")
            }
            (ApiServiceAction::Delete, Some(found)) => {
                let deleted = cleanup::delete(client, found, found.resource_version()).await;
                (deleted.map(|()| None), "deleted an APIService that is no longer to be registered")
            }
            (ApiServiceAction::Leave | ApiServiceAction::Delete, _) => return self.writing.worked(),
        };
        match written {
            Ok(written) => {
                self.found = written;
                self.writing.worked();
                tracing::info!(api_service = name, "{done}");
            }
            // Someone else was faster. The next round sees what they did.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) => self.writing.failed(format_args!("{name}: {error}")),
        }
    }

    /// Every replica logs. Only the leader has `events`, and it may come to lead long after it logged.
    async fn report(&mut self, other_adapter: Option<String>, events: Option<&EventRecorder>) {
        let has_changed = other_adapter != self.reported_adapter;
        if has_changed {
            self.is_announced = false;
        }
        self.reported_adapter = other_adapter;
        let Some(owner) = &self.reported_adapter else { return };
        let group = self.api.group();
        let other_kind = if self.api == Api::External { "Object" } else { "External" };
        let message = format!(
            "{owner} serves {group}, so queuewake does not register it. Use {other_kind} metrics in HPAs. \
             If that adapter is gone for good, name the group in apis.claim or --claim-apis"
        );
        if has_changed {
            tracing::warn!(api_service = name_of(self.api), owner, "{message}");
        }
        if !self.is_announced
            && let (Some(events), Some(found)) = (events, &self.found)
        {
            self.is_announced = true;
            events.publish(&found.object_ref(&()), Event::warning("OwnedByAnotherAdapter", message)).await;
        }
    }
}
