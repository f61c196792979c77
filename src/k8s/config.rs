//! Finds the cluster, and the proxy that leads to it, as kubectl does.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::client::DEADLINE;

/// From the given kubeconfig, or else from `KUBECONFIG`, `~/.kube/config` or the pod's own account.
pub async fn configure(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<kube::Config> {
    // The library's own errors quote the file, which holds keys.
    let mut config = match kubeconfig {
        Some(path) => {
            let flag = format!("--kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).map_err(|error| match error {
                KubeconfigError::ReadConfig(error, _) => anyhow!("{flag}: {error}"),
                _ => anyhow!("{flag}: not a valid kubeconfig"),
            })?;
            in_context(file, context).await.context(flag)?
        }
        None => match from_environment() {
            Ok(file) if context.is_some() || !file.contexts.is_empty() => in_context(file, context).await?,
            _ if context.is_some() => bail!("--context needs a valid kubeconfig: set KUBECONFIG, or pass --kubeconfig"),
            _ => kube::Config::incluster()
                .map_err(|_| anyhow!("found no cluster: run in a pod, set KUBECONFIG, or pass --kubeconfig"))?,
        },
    };
    config.connect_timeout = Some(DEADLINE);
    Ok(config)
}

/// The library fails on a file in `KUBECONFIG` that does not exist, which kubectl skips.
fn from_environment() -> Result<Kubeconfig, KubeconfigError> {
    let Some(paths) = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) else {
        return Kubeconfig::read();
    };
    let mut files = std::env::split_paths(&paths).filter(|path| path.exists());
    files.try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))
}

async fn in_context(file: Kubeconfig, context: Option<&str>) -> anyhow::Result<kube::Config> {
    let names: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
    if let Some(unknown) = context.filter(|context| !names.contains(context)) {
        bail!("--context {unknown:?} is not among the kubeconfig's contexts, {names:?}");
    }
    let cluster_proxy = proxy_url_of(&file, context).map(str::to_owned);
    let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
    let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
    // The library differs from kubectl in when it uses the environment's proxy, and applies NO_PROXY to the cluster's own.
    let mut environment_proxy = config.proxy_url.take();
    if is_exempt(&config.cluster_url) {
        environment_proxy = None;
    }
    if let Some(proxy) = cluster_proxy.or(environment_proxy.map(|proxy| proxy.to_string())) {
        let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
        config.proxy_url = Some(proxy.parse().context("the proxy's URL is not valid")?);
    }
    Ok(config)
}

fn proxy_url_of<'a>(file: &'a Kubeconfig, context: Option<&str>) -> Option<&'a str> {
    let name = context.or(file.current_context.as_deref())?;
    let context = file.contexts.iter().find(|it| it.name == name)?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}

/// `HTTPS_PROXY` is not for plain HTTP, this machine, or anything under a domain in `NO_PROXY`.
fn is_exempt(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let no_proxy = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
    is_local || Matcher::builder().https("http://proxy").no(no_proxy).build().intercept(server).is_none()
}
