//! Kubeconfigs, and clients made from them.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use kube::client::ClientBuilder;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::{Value, json};
use tower::util::MapFutureLayer;

use crate::runtime::{RUNTIME, install_crypto};
use crate::{Authority, Identity};

pub(super) fn kubeconfig(url: &str, authority: &Authority, login: Value) -> String {
    let authority = BASE64_STANDARD.encode(authority.certificate());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {"server": url, "certificate-authority-data": authority}}],
        "users": [{"name": "lab", "user": login}],
    });
    format!("{config:#}")
}

pub(super) fn certificate_login(identity: &Identity) -> Value {
    json!({
        "client-certificate-data": BASE64_STANDARD.encode(&identity.certificate),
        "client-key-data": BASE64_STANDARD.encode(&identity.key),
    })
}

/// Requests run on the lab's runtime. On the caller's, a pooled connection would die with the test that opened it,
/// in the middle of another test's request.
pub(super) async fn client(kubeconfig: &Path) -> Client {
    install_crypto();
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("read the lab's kubeconfig");
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.expect("load a kubeconfig");
    config.default_retry = false;
    config.proxy_url = None;
    let _runtime = RUNTIME.enter();
    let detach = MapFutureLayer::new(|request| {
        let (task, response) = FutureExt::remote_handle(request);
        RUNTIME.spawn(task);
        response
    });
    ClientBuilder::try_from(config).expect("build a Kubernetes client").with_layer(&detach).build()
}
