//! Reads and writes the APIServices, by name only, and reports who has each.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::{APIService, ServiceReference};
use kube::api::{Patch, PatchParams};
use kube::{Resource, ResourceExt};

use super::bundle::{self, Root, Strangers};
use super::neighbours::Neighbours;
use super::plan::{Step, Wanted, name_of};
use super::{Args, departure};
use crate::instruments::{FailureLog, RegistrationMeter};
use crate::k8s::{Event, EventRecorder, within_deadline};
use crate::runtime::metrics_api::Api;

const MANAGER: &str = "queuewake";

pub struct ApiServices {
    pub client: kube::Client,
    pub wanted: Wanted,
    events: EventRecorder,
    slots: Vec<Slot>,
    neighbours: Neighbours,
    /// Whether this round has read all of them. Deciding on a part of a group could displace another adapter.
    is_read: bool,
    reading: FailureLog,
    reading_owner: FailureLog,
}

/// One APIService, whether it exists or not.
struct Slot {
    api: Api,
    /// Its group is in `--claim-apis`.
    is_claimed: bool,
    found: Option<APIService>,
    strangers: Strangers,
    reported_adapter: Option<String>,
    /// Whether this replica wrote the Event about that adapter.
    is_announced: bool,
    writing: FailureLog,
}

impl ApiServices {
    /// `None` without `--register-apis`.
    pub fn new(args: &Args, client: &kube::Client, namespace: &str) -> Option<Self> {
        let asked = |api: &Api| args.register_apis.iter().any(|group| group.name() == api.group());
        let slot = |api: Api| Slot {
            is_claimed: args.claim_apis.iter().any(|group| group.name() == api.group()),
            ..Slot::new(api)
        };
        let service = ServiceReference {
            namespace: Some(namespace.into()),
            name: Some(args.service_name.clone()),
            port: Some(args.service_port.into()),
        };
        (!args.register_apis.is_empty()).then(|| Self {
            client: client.clone(),
            events: EventRecorder::new(client.clone()),
            wanted: Wanted { service, owner: args.api_owner.clone(), owner_uid: None },
            slots: Api::ALL.into_iter().filter(asked).map(slot).collect(),
            neighbours: Neighbours::new(client, namespace),
            is_read: false,
            reading: FailureLog::new("reading the APIServices"),
            reading_owner: FailureLog::new("reading the owner of the APIServices"),
        })
    }

    pub async fn read(&mut self) {
        let api = kube::Api::<APIService>::all(self.client.clone());
        self.is_read = false;
        for slot in &mut self.slots {
            match within_deadline(api.get_opt(&name_of(slot.api))).await {
                Ok(found) => slot.found = found,
                Err(error) => return self.reading.failed(error),
            }
        }
        let is_external_free = self.slots.iter().any(|slot| slot.api == Api::External && slot.found.is_none());
        if let Err(error) = self.neighbours.read(is_external_free).await {
            return self.reading.failed(error);
        }
        self.is_read = true;
        self.reading.worked();
        let Some(owner) = &self.wanted.owner else { return };
        let uid = self.uid_of(owner).await;
        match &uid {
            Ok(_) => self.reading_owner.worked(),
            Err(error) => self.reading_owner.failed(format_args!("--api-owner {owner}: {error:#}; none is created")),
        }
        self.wanted.owner_uid = uid.ok();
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
        leads: &impl Fn() -> bool,
    ) -> Vec<Root> {
        if !self.is_read {
            self.slots.iter().for_each(|slot| meter.expect_api(&name_of(slot.api)));
            return Vec::new();
        }
        let rivals: Vec<_> = self.slots.iter().map(|slot| self.rival_for(slot)).collect();
        for (slot, rival) in self.slots.iter().zip(&rivals).filter(|(slot, _)| slot.found.is_some()) {
            self.neighbours.note(slot.api, rival.as_ref());
        }
        self.neighbours.store().await;
        self.let_go_of_other_groups().await;
        let mut published = roots.to_vec();
        for (slot, rival) in self.slots.iter_mut().zip(rivals) {
            let bundle = slot.strangers.bundle(roots, &slot.roots(), Timestamp::now());
            let step = self.wanted.step(slot.api, slot.found.as_ref(), rival.is_some(), bundle::encode(&bundle));
            slot.take(step, &self.client).await;

            let is_ours = slot.found.as_ref().is_some_and(|found| self.wanted.other_adapter(found).is_none());
            let held = slot.roots();
            if is_ours {
                published.retain(|root| held.contains(root));
            }
            let is_registered = is_ours && rival.is_none() && roots.iter().all(|root| held.contains(root));
            meter.api(&name_of(slot.api), is_registered, slot.reported_adapter.as_deref(), rival.as_deref());
            slot.report(rival, leads().then_some(&self.events)).await;
        }
        published
    }

    /// A group may have been registered before, by another `--register-apis`. There may be no right to look.
    async fn let_go_of_other_groups(&self) {
        for api in Api::ALL.into_iter().filter(|api| self.slots.iter().all(|slot| slot.api != *api)) {
            let found = within_deadline(kube::Api::all(self.client.clone()).get_opt(&name_of(api))).await;
            if let Ok(Some(found)) = found {
                let step = self.wanted.let_go(&found);
                Slot { found: Some(found), ..Slot::new(api) }.take(step, &self.client).await;
            }
        }
    }

    /// The adapter that has this APIService or another version of its group, or that had the group last.
    fn rival_for(&self, slot: &Slot) -> Option<String> {
        let group = self.slots.iter().filter(|other| other.api.group() == slot.api.group());
        let is_free = group.clone().all(|it| it.found.is_none());
        if is_free && !slot.is_claimed {
            return self.neighbours.of(slot.api);
        }
        std::iter::once(slot).chain(group).find_map(|it| self.wanted.other_adapter(it.found.as_ref()?))
    }
}

impl Slot {
    fn new(api: Api) -> Self {
        Self {
            api,
            is_claimed: false,
            found: None,
            strangers: Strangers::default(),
            reported_adapter: None,
            is_announced: false,
            writing: FailureLog::new("registering an APIService"),
        }
    }

    fn roots(&self) -> Vec<Root> {
        let pem = self.found.as_ref().and_then(|found| found.spec.as_ref()?.ca_bundle.as_ref());
        pem.and_then(|pem| bundle::decode(&pem.0)).unwrap_or_default()
    }

    async fn take(&mut self, step: Step, client: &kube::Client) {
        let (name, params) = (name_of(self.api), PatchParams::apply(MANAGER));
        let write = async |patch| within_deadline(kube::Api::all(client.clone()).patch(&name, &params, &patch)).await;
        let (written, done) = match (step, &self.found) {
            (Step::Create(object), _) => (write(Patch::Apply(object)).await.map(Some), "registered an APIService"),
            (Step::Patch(patch), _) => (write(Patch::Merge(patch)).await.map(Some), "updated an APIService"),
            (Step::Delete, Some(found)) => {
                let deleted = departure::delete(client, found, found.resource_version()).await;
                (deleted.map(|()| None), "deleted an APIService that is no longer to be registered")
            }
            (Step::Leave | Step::Delete, _) => return self.writing.worked(),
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
    async fn report(&mut self, rival: Option<String>, events: Option<&EventRecorder>) {
        let is_news = rival != self.reported_adapter;
        self.is_announced &= !is_news;
        self.reported_adapter = rival;
        let Some(owner) = &self.reported_adapter else { return };
        let (group, other_kind) = (self.api.group(), if self.api == Api::External { "Object" } else { "External" });
        let message = format!(
            "{owner} serves {group}, so queuewake leaves it alone. Use {other_kind} metrics in HPAs. \
             If that adapter is gone for good, name the group in apis.claim or --claim-apis"
        );
        if is_news {
            tracing::warn!(api_service = name_of(self.api), owner, "{message}");
        }
        if let (Some(events), Some(found), false) = (events, &self.found, self.is_announced) {
            self.is_announced = true;
            events.publish(&found.object_ref(&()), Event::warning("OwnedByAnotherAdapter", message)).await;
        }
    }
}
