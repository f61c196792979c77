//! A trigger's connection settings, from its metadata, its authentication and the workload's environment.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use queuewake_core::trim_line_breaks;
use serde_json::{Value, json};

use super::environment::{Environment, SecretLocation, Setting};
use super::fields::{Mapping, Notes, safe_name};
use super::inline::InlineValues;
use super::input::{CLUSTER_WIDE, LOCAL};

/// Where KEDA may look for a setting. The order differs from one setting to the next.
#[derive(Clone, Copy)]
pub enum SettingOrigin {
    Metadata,
    Auth,
    Env,
}

const SECRET_STORES: [&str; 8] = [
    "hashiCorpVault",
    "azureKeyVault",
    "awsSecretManager",
    "gcpSecretManager",
    "boundServiceAccountToken",
    "azureServicePrincipal",
    "oauth2",
    "filePath",
];

pub struct TriggerSettings<'a> {
    pub metadata: Mapping,
    pub notes: &'a mut Notes,
    inline: &'a mut InlineValues,
    environment: &'a Environment<'a>,
    auth: BTreeMap<String, Setting>,
}

impl<'a> TriggerSettings<'a> {
    pub fn new(
        trigger: &mut Mapping,
        inline: &'a mut InlineValues,
        environment: &'a Environment<'a>,
        notes: &'a mut Notes,
    ) -> Result<Self> {
        let metadata = trigger.mapping("metadata")?;
        let mut reference = trigger.mapping("authenticationRef")?;
        let kind = reference.text("kind")?.unwrap_or(LOCAL.into());
        let auth = match reference.text("name")? {
            Some(name) => authentication(&kind, &name, environment, notes).with_context(|| reference.path.clone())?,
            None => BTreeMap::new(),
        };
        reference.finish(notes);
        Ok(Self { metadata, notes, inline, environment, auth })
    }

    /// The first that is set. Any that it overrides are left, and `finish` reports them.
    pub fn get(&mut self, names: &[&str], order: &[SettingOrigin]) -> Result<Option<Setting>> {
        for (place, name) in order.iter().flat_map(|place| names.iter().map(move |name| (place, *name))) {
            let (field, found) = match place {
                SettingOrigin::Metadata => (name.to_owned(), self.metadata.text(name)?.as_deref().map(Setting::inline)),
                SettingOrigin::Auth => (name.to_owned(), self.auth.remove(name)),
                SettingOrigin::Env => {
                    let field = format!("{name}FromEnv");
                    let Some(variable) = self.metadata.text(&field)? else { continue };
                    let setting =
                        self.environment.variable(&variable, self.environment.container.as_deref(), self.notes);
                    let setting = setting.with_context(|| self.metadata.path_of(&field))?;
                    (field, Some(setting))
                }
            };
            match found {
                Some(found) if found.is_empty() => {
                    let note = "left out, as in KEDA: its variable or key is empty, or not set in the input";
                    self.metadata.note(&field, note, self.notes);
                }
                Some(found) => return Ok(Some(found)),
                None => {}
            }
        }
        Ok(None)
    }

    /// A setting that a QueueBroker takes only as text.
    pub fn text(&mut self, names: &[&str], order: &[SettingOrigin]) -> Result<Option<String>> {
        let Some(setting) = self.get(names, order)? else { return Ok(None) };
        let field = self.metadata.path_of(names[0]);
        if let Some(SecretLocation { namespace, name, .. }) = &setting.secret {
            let secret = format!("Secret {namespace}/{}", safe_name(name));
            ensure!(setting.text.is_some(), "{field}: its value is needed: add {secret}, with this key, to the input");
            self.notes.push(format!("{field}: read once from {secret}, so later changes to it are not followed"));
        }
        Ok(setting.text.map(|text| text.trim().to_owned()))
    }

    /// Sets `field` to a reference to the credential, if there is one.
    pub fn credential(&mut self, spec: &mut Value, field: &str, name: &str, order: &[SettingOrigin]) -> Result<()> {
        let Some(setting) = self.get(&[name], order)? else { return Ok(()) };
        let is_padded = |text: &str| trim_line_breaks(text) != text.trim();
        if setting.secret.is_some() && setting.text.as_deref().is_some_and(is_padded) {
            self.metadata.note(name, "KEDA ignored the spaces around it: remove them from its Secret", self.notes);
        }
        spec[field] = self.reference(name, setting);
        Ok(())
    }

    /// A `…From` value. An inline credential is never printed, so its owner has to put it in a Secret.
    pub fn reference(&mut self, key: &str, setting: Setting) -> Value {
        let path = &self.metadata.path;
        let (name, key) = match (setting.secret, setting.text) {
            (Some(SecretLocation { namespace, name, key }), _) => {
                let own = self.environment.namespace;
                let note =
                    format!("{path}: copy Secret {namespace}/{} into the workload's namespace", safe_name(&name));
                if namespace != own && !self.notes.contains(&note) {
                    self.notes.push(note);
                }
                (name, key)
            }
            (None, text) => self.inline.place(key, text.unwrap_or_default().trim(), path, self.notes),
        };
        json!({"secretKeyRef": {"name": name, "key": key}})
    }

    /// A short host name may now resolve to another server, whose empty queue would put the workload to sleep.
    pub fn note_short_hosts<'h>(&mut self, hosts: impl IntoIterator<Item = &'h str>) {
        if hosts.into_iter().any(|host| !host.contains(['.', '['])) {
            self.notes.push(format!(
                "{}: a host without a dot is now sought first in the workload's namespace, not in KEDA's: \
                 write SERVICE.NAMESPACE if they differ",
                self.metadata.path
            ));
        }
    }

    /// Whether the authentication's `tls` turns TLS on. If its value is not in the input, TLS is assumed.
    pub fn tls_enabled(&mut self) -> Result<bool> {
        let Some(setting) = self.get(&["tls"], &[SettingOrigin::Auth])? else { return Ok(false) };
        match setting.text.as_deref().map(str::trim) {
            Some("enable") => Ok(true),
            Some("disable") => Ok(false),
            Some(_) => bail!("{}: the authentication's tls must be enable or disable", self.metadata.path),
            None => {
                self.metadata.note("tls", "assumed to be enable, as its Secret is not in the input", self.notes);
                Ok(true)
            }
        }
    }

    pub fn certificates(&mut self) -> Result<Value> {
        let mut tls = json!({});
        for (field, name) in [("caFrom", "ca"), ("certFrom", "cert"), ("certFrom", "Cert"), ("keyFrom", "key")] {
            self.credential(&mut tls, field, name, &[SettingOrigin::Auth])?;
        }
        if self.get(&["keyPassword"], &[SettingOrigin::Auth])?.is_some() && tls.get("keyFrom").is_some() {
            bail!(
                "{}: store the client key without a passphrase, and remove this",
                self.metadata.path_of("keyPassword")
            );
        }
        if tls.get("caFrom").is_some() {
            self.metadata.note("ca", "now trusted in place of the system's roots, not beside them", self.notes);
        }
        Ok(tls)
    }

    /// Names what was not used.
    pub fn finish(mut self) {
        let instead = "certificates are always verified: give the CA in tls.caFrom, and tls.serverName if need be";
        self.metadata.leave_out("unsafeSsl", instead, self.notes);
        for name in self.auth.keys() {
            let note = "left out: this parameter of the authentication is unknown, or has no effect here";
            self.metadata.note(name, note, self.notes);
        }
        self.metadata.finish(self.notes);
    }
}

fn authentication(
    kind: &str,
    name: &str,
    environment: &Environment,
    notes: &mut Notes,
) -> Result<BTreeMap<String, Setting>> {
    ensure!(matches!(kind, LOCAL | CLUSTER_WIDE), "kind: write {LOCAL} or {CLUSTER_WIDE}");
    let input = environment.input;
    let title = format!("{kind} {}", safe_name(name));
    let object = input.find("keda.sh", kind, environment.namespace, name);
    let object = object.with_context(|| format!("add {title} to the input"))?;
    let namespace = if kind == LOCAL { environment.namespace } else { input.keda_namespace };
    let mut spec = Mapping::new(format!("{title}: spec"), object["spec"].clone())?;
    let unsupported = if spec.take("podIdentity").is_some_and(|identity| identity["provider"] != "none") {
        Some("podIdentity")
    } else {
        SECRET_STORES.into_iter().find(|field| spec.take(field).is_some())
    };
    if let Some(field) = unsupported {
        bail!("{}: only Secrets are read: keep the login in one, and use secretTargetRef", spec.path_of(field));
    }
    let mut settings = BTreeMap::new();
    for (field, kind) in [("env", None), ("configMapTargetRef", Some("ConfigMap")), ("secretTargetRef", Some("Secret"))]
    {
        for mut entry in spec.mappings(field)? {
            let parameter = entry.required("parameter")?;
            let name = entry.required("name")?;
            let setting = match kind {
                Some(kind) => Setting::stored(input, kind, namespace, &name, &entry.required("key")?),
                None => environment.variable(&name, entry.text("containerName")?.as_deref(), notes),
            };
            settings.insert(parameter, setting.with_context(|| entry.path.clone())?);
            entry.finish(notes);
        }
    }
    spec.finish(notes);
    Ok(settings)
}
