//! Turns a container's command and environment into a local process.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvVarSource, Secret};
use kube::ResourceExt;

use super::pod::Sandbox;
use super::volumes::Mounts;
use super::{Commands, NAME};
use crate::Process;

type Environment = BTreeMap<String, String>;

pub(super) struct Launcher {
    environment: Environment,
    hostname: String,
    commands: Commands,
    folder: PathBuf,
    mounts: Mounts,
    kubeconfig: Option<PathBuf>,
}

impl Launcher {
    pub async fn new(sandbox: &Sandbox, container: &Container) -> Result<Self> {
        let mut environment = Environment::new();
        for variable in container.env.iter().flatten() {
            let value = match &variable.value_from {
                Some(source) => look_up(sandbox, source).await?,
                None => Some(expand(variable.value.as_deref().unwrap_or_default(), &environment)),
            };
            environment.extend(value.map(|value| (variable.name.clone(), value)));
        }
        let (commands, folder) = (sandbox.commands.clone(), sandbox.folder.path().to_owned());
        let mounts = Mounts::new(sandbox, container).await?;
        let kubeconfig = mounts.kubeconfig(&sandbox.api_server)?;
        Ok(Self { environment, hostname: sandbox.pod.name_any(), commands, folder, mounts, kubeconfig })
    }

    pub fn spawn<'a>(&self, name: &str, words: impl IntoIterator<Item = &'a String>) -> Result<Process> {
        let mut words = words.into_iter().map(|word| self.mounts.redirect(&expand(word, &self.environment)));
        let first = words.next().context("the command is empty")?;
        let program = self.commands.lock().get(&first).cloned().unwrap_or_else(|| PathBuf::from(&first));
        let mut command = Command::new(program);
        command.args(words).current_dir(&self.folder).env_clear().env("HOSTNAME", &self.hostname);
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        command.envs(self.environment.iter().map(|(name, value)| (name, self.mounts.redirect(value))));
        Process::try_spawn(name, &mut command).with_context(|| format!("exec: {first:?}"))
    }
}

/// `None` is an optional value that does not exist.
async fn look_up(sandbox: &Sandbox, source: &EnvVarSource) -> Result<Option<String>> {
    let (value, optional, missing) = if let Some(field) = &source.field_ref {
        return field_of(sandbox, &field.field_path).map(Some);
    } else if let Some(key) = &source.secret_key_ref {
        let secret = sandbox.api::<Secret>().get_opt(&key.name).await?;
        let value = secret.and_then(|secret| secret.data?.remove(&key.key));
        let value = value.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned());
        (value, key.optional, format!("couldn't find key {} in Secret {}", key.key, key.name))
    } else if let Some(key) = &source.config_map_key_ref {
        let value = sandbox.api::<ConfigMap>().get_opt(&key.name).await?.and_then(|map| map.data?.remove(&key.key));
        (value, key.optional, format!("couldn't find key {} in ConfigMap {}", key.key, key.name))
    } else {
        bail!("the lab's node supports only fieldRef, secretKeyRef and configMapKeyRef");
    };
    if optional == Some(true) { Ok(value) } else { value.context(missing).map(Some) }
}

pub(super) fn field_of(sandbox: &Sandbox, path: &str) -> Result<String> {
    let pod = &sandbox.pod;
    let value = match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => pod.labels().get(key).cloned(),
        Some(("metadata.annotations", key)) => pod.annotations().get(key).cloned(),
        _ => match path {
            "metadata.name" => pod.metadata.name.clone(),
            "metadata.namespace" => pod.namespace(),
            "metadata.uid" => pod.uid(),
            "spec.nodeName" => Some(NAME.to_owned()),
            "spec.serviceAccountName" => pod.spec.as_ref().and_then(|spec| spec.service_account_name.clone()),
            "status.hostIP" | "status.hostIPs" => Some("127.0.0.1".to_owned()),
            "status.podIP" | "status.podIPs" => Some(sandbox.ip.to_string()),
            _ => bail!("the lab's node does not support the field {path}"),
        },
    };
    Ok(value.unwrap_or_default())
}

/// Replaces `$(NAME)` as Kubernetes does: an unknown name stays as written, and `$$` is one `$`.
fn expand(text: &str, environment: &Environment) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        if let Some((name, tail)) = after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            expanded.push_str(&environment.get(name).cloned().unwrap_or_else(|| format!("$({name})")));
            rest = tail;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_kubernetes() {
        let environment = Environment::from([("A".into(), "1".into())]);
        for (text, expanded) in [
            ("x$(A)y$(A)", "x1y1"),
            ("$(B)", "$(B)"),
            ("$$(A)", "$(A)"),
            ("$$$(A)", "$1"),
            ("$A $(A", "$A $(A"),
            ("$", "$"),
        ] {
            assert_eq!(expand(text, &environment), expanded, "{text}");
        }
    }
}
