//! Reads the policies that the command line names.

use anyhow::{anyhow, bail};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Api, DynamicObject, ListParams};

use super::report::CanaryReport;
use crate::api::names::{close_to, is_object_name};
use crate::api::{CanaryPolicy, Key};
use crate::cli::output::printable;
use crate::k8s::{Error, list_in_pages, untyped, within_deadline};

/// A status holds some tens of kilobytes of evidence.
const PAGE_SIZE: u32 = 100;

const SUGGESTIONS: usize = 5;

pub struct PolicyReader {
    pub client: kube::Client,
    /// `None` for all.
    pub namespace: Option<String>,
    /// `None` for all.
    pub name: Option<String>,
}

impl PolicyReader {
    pub fn scope(&self) -> String {
        self.namespace.as_ref().map_or("any namespace".into(), |namespace| format!("namespace {namespace}"))
    }

    /// Untyped, so that a policy which this release cannot decode spoils only its own report.
    fn api(&self, namespace: Option<&str>) -> Api<DynamicObject> {
        untyped::<CanaryPolicy>(&self.client, namespace)
    }

    /// Like [`read`](Self::read), where an unknown name is an error, and each error names its fix.
    pub async fn first_read(&self) -> anyhow::Result<Vec<CanaryReport>> {
        let reports = self.read().await.map_err(|error| match error.code() {
            Some(404) => anyhow!("the cluster has no CanaryPolicy resource: run `queuewake crds | kubectl apply -f -`"),
            _ => anyhow!("cannot read canary policies in {}: {}", self.scope(), printable(&error.to_string())),
        })?;
        if let Some(name) = &self.name
            && reports.is_empty()
        {
            bail!("there is no CanaryPolicy {name:?} in {}{}", self.scope(), printable(&self.suggest(name).await));
        }
        Ok(reports)
    }

    /// Those that exist now, in order.
    pub async fn read(&self) -> Result<Vec<CanaryReport>, Error> {
        let api = self.api(self.namespace.as_deref());
        let mut reports = Vec::new();
        match &self.name {
            Some(name) if !is_object_name(name) => {}
            Some(name) => match within_deadline(api.get(name)).await {
                Ok(object) => reports.push(CanaryReport::new(&object, Timestamp::now())),
                // The 404 for a resource that is not served names no object.
                Err(Error::Refused(status))
                    if status.code == 404 && status.details.as_ref().is_some_and(|it| it.name == *name) => {}
                Err(error) => return Err(error),
            },
            None => {
                let keep = |object| reports.push(CanaryReport::new(&object, Timestamp::now()));
                list_in_pages(&api, ListParams::default().limit(PAGE_SIZE), u32::MAX, keep).await?;
            }
        }
        reports.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(reports)
    }

    /// Looks for similar names in this namespace, and then in any other that the user may list.
    async fn suggest(&self, name: &str) -> String {
        for namespace in [self.namespace.as_deref(), None] {
            let listed = within_deadline(self.api(namespace).list_metadata(&ListParams::default().limit(1000))).await;
            let keys =
                listed.into_iter().flatten().map(|it| Key::new(&it.namespace().unwrap_or_default(), &it.name_any()));
            let spell =
                |key: Key| if namespace.is_some() { key.name } else { format!("{} -n {}", key.name, key.namespace) };
            let close: Vec<_> =
                close_to(&[name], keys, |key| &key.name).into_iter().take(SUGGESTIONS).map(spell).collect();
            if !close.is_empty() {
                return format!(": did you mean {}?", close.join(", or "));
            }
        }
        ": `queuewake canary report -A` lists them all".into()
    }
}
