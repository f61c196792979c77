//! Volumes, as folders. Nothing can be mounted without root, so a container is told other paths instead.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Container, KeyToPath, Secret, ServiceAccount, Volume, VolumeProjection};
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::{Value, json};

use super::launch::field_of;
use super::pod::Sandbox;

/// Where admission mounts the service account's token.
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

type Files = BTreeMap<String, Vec<u8>>;

/// The folder behind each of a container's mount paths.
pub(super) struct Mounts(BTreeMap<String, PathBuf>);

impl Mounts {
    /// Writes the volumes as they are now.
    pub async fn new(sandbox: &Sandbox, container: &Container) -> Result<Self> {
        let spec = sandbox.pod.spec.as_ref().context("the pod has no spec")?;
        let account = spec.service_account_name.as_deref().unwrap_or("default");
        let mut mounts = BTreeMap::new();
        for mount in container.volume_mounts.iter().flatten() {
            // That account has no permissions, and its token would cost each worker's start two requests.
            if container.command.is_none() || (mount.mount_path == ACCOUNT && account == "default") {
                continue;
            }
            let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name);
            let files = files_of(sandbox, account, volume.context("no such volume")?).await;
            let folder = sandbox.folder.path().join("volumes").join(&mount.name);
            fs::create_dir_all(&folder)?;
            for (name, contents) in files.with_context(|| format!("volume {}", mount.name))? {
                let path = folder.join(name);
                fs::create_dir_all(path.parent().unwrap_or(&folder))?;
                fs::write(path, contents)?;
            }
            mounts.insert(mount.mount_path.clone(), folder.components().chain(sub_path(&mount.sub_path)).collect());
        }
        Ok(Self(mounts))
    }

    /// Redirects a `PATH` or `--flag=PATH` that is in a mount.
    pub fn redirect(&self, word: &str) -> String {
        let (flag, path) = word.split_at(word.find("=/").map_or(0, |at| at + 1));
        let inside = self.0.iter().rev().find_map(|(mount, folder)| {
            let rest = path.strip_prefix(mount.trim_end_matches('/'))?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{flag}{}{rest}", folder.display()))
        });
        inside.unwrap_or_else(|| word.to_owned())
    }

    /// Clients look for the token at a fixed path, so they get a kubeconfig that names the volume's files.
    pub fn kubeconfig(&self, server: &str) -> Result<Option<PathBuf>> {
        let Some(folder) = self.0.get(ACCOUNT) else { return Ok(None) };
        let namespace = fs::read_to_string(folder.join("namespace"))?;
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": namespace}}],
            "clusters": [{"name": "pod", "cluster": {"server": server, "certificate-authority": folder.join("ca.crt")}}],
            "users": [{"name": "pod", "user": {"tokenFile": folder.join("token")}}],
        });
        Ok(Some(crate::scratch::write(folder, "kubeconfig", config.to_string())))
    }
}

fn sub_path(path: &Option<String>) -> std::path::Components<'_> {
    Path::new(path.as_deref().unwrap_or_default()).components()
}

async fn files_of(sandbox: &Sandbox, account: &str, volume: &Volume) -> Result<Files> {
    if let Some(source) = &volume.secret {
        secret(sandbox, source.secret_name.as_deref().unwrap_or_default(), &source.items).await
    } else if let Some(source) = &volume.config_map {
        config_map(sandbox, &source.name, &source.items).await
    } else if let Some(projected) = &volume.projected {
        let mut files = Files::new();
        for source in projected.sources.iter().flatten() {
            files.extend(project(sandbox, account, source).await?);
        }
        Ok(files)
    } else if volume.empty_dir.is_some() {
        Ok(Files::new())
    } else {
        bail!("the lab's node supports only secret, configMap, projected and emptyDir volumes")
    }
}

async fn project(sandbox: &Sandbox, account: &str, source: &VolumeProjection) -> Result<Files> {
    if let Some(source) = &source.secret {
        secret(sandbox, &source.name, &source.items).await
    } else if let Some(source) = &source.config_map {
        config_map(sandbox, &source.name, &source.items).await
    } else if let Some(source) = &source.downward_api {
        let mut files = Files::new();
        for item in source.items.iter().flatten() {
            let field = item.field_ref.as_ref().context("the lab's node supports only fieldRef")?;
            files.insert(item.path.clone(), field_of(sandbox, &field.field_path)?.into());
        }
        Ok(files)
    } else if let Some(source) = &source.service_account_token {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": sandbox.pod.name_any(), "uid": sandbox.pod.uid()});
        let request = json!({"spec": {
            "audiences": Vec::from_iter(&source.audience),
            "expirationSeconds": source.expiration_seconds,
            "boundObjectRef": pod,
        }});
        let accounts = sandbox.api::<ServiceAccount>();
        let granted: Value = accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
        Ok(Files::from([(source.path.clone(), granted["status"]["token"].as_str().context("no token")?.into())]))
    } else {
        bail!("the lab's node does not support this projection")
    }
}

async fn secret(sandbox: &Sandbox, name: &str, items: &Option<Vec<KeyToPath>>) -> Result<Files> {
    let data = sandbox.api::<Secret>().get(name).await?.data.unwrap_or_default();
    pick(data.into_iter().map(|(key, value)| (key, value.0)).collect(), items)
}

async fn config_map(sandbox: &Sandbox, name: &str, items: &Option<Vec<KeyToPath>>) -> Result<Files> {
    let data = sandbox.api::<ConfigMap>().get(name).await?.data.unwrap_or_default();
    pick(data.into_iter().map(|(key, value)| (key, value.into())).collect(), items)
}

fn pick(all: Files, items: &Option<Vec<KeyToPath>>) -> Result<Files> {
    let Some(items) = items else { return Ok(all) };
    let file = |item: &KeyToPath| all.get(&item.key).cloned().with_context(|| format!("no key {}", item.key));
    items.iter().map(|item| Ok((item.path.clone(), file(item)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_inside_a_mount_are_redirected() {
        let mounts = Mounts([("/etc/a".into(), "/x".into()), ("/etc/a/b".into(), "/y".into())].into());
        for (word, redirected) in [
            ("/etc/a", "/x"),
            ("--key=/etc/a/key", "--key=/x/key"),
            ("/etc/a/b/c", "/y/c"),
            ("/etc/ab", "/etc/ab"),
            ("http://host/etc/a", "http://host/etc/a"),
        ] {
            assert_eq!(mounts.redirect(word), redirected);
        }
    }
}
