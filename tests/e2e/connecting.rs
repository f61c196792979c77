//! The command line reaches a cluster as kubectl does, and no error shows a login.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use queuewake_lab::{Cluster, Port, scratch};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::stage::{BINARY, Stage, adapter, resource};

const SECRET: &str = "s3cr3t";

/// A proxy that takes every CONNECT to one server. Returns its address, and the heads of the requests that it got.
async fn proxy_to(server: SocketAddr) -> (SocketAddr, Arc<Mutex<String>>) {
    let (listener, heads) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<String>>::default());
    let (address, seen) = (listener.local_addr().unwrap(), heads.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufStream::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            heads.lock().push_str(&head);
            let mut client = client.into_inner();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(server).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (address, seen)
}

/// Runs a command with this file as its last argument. Returns its exit status and all that it printed.
async fn run(arguments: &str, file: &str, environment: &[(&str, &str)]) -> (i32, String) {
    let folder = scratch("input");
    std::fs::write(folder.path().join("file"), file).unwrap();
    let mut command = Command::new(BINARY);
    command.args(arguments.split(' ')).arg(folder.path().join("file")).env_clear().envs(environment.iter().copied());
    let output = command.output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains(SECRET), "{text}");
    (output.status.code().unwrap(), text)
}

async fn status(stage: &Stage<'_>, mut cluster: Value, user: Value, environment: &[(&str, &str)]) -> (i32, String) {
    cluster["certificate-authority-data"] = json!(BASE64_STANDARD.encode(stage.cluster.pki().serving.certificate()));
    cluster["tls-server-name"] = json!("127.0.0.1");
    let kubeconfig = json!({
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me", "namespace": stage.name()}}],
        "current-context": "lab",
    });
    run("status --kubeconfig", &kubeconfig.to_string(), environment).await
}

/// A token that may do anything in the stage.
async fn token(stage: &Stage<'_>) -> String {
    let (token, account) = (stage.token("me").await, format!("--serviceaccount={}:me", stage.name()));
    stage.kubectl(&["create", "rolebinding", "me", "--clusterrole=cluster-admin", &account]).await.ok();
    let user = format!("--as=system:serviceaccount:{}:me", stage.name());
    let may_list = async || stage.kubectl(&["auth", "can-i", "list", "queuesignals", &user]).await.success;
    queuewake_lab::eventually_eq("the permission is there", true, may_list).await;
    token
}

#[tokio::test]
async fn a_proxy_is_used_where_kubectl_would_use_it() {
    adapter().await;
    let stage = Stage::on(Cluster::shared().await, "proxied").await;
    let server = stage.cluster.url();
    let (proxy, heads) = proxy_to(server.trim_start_matches("https://").parse().unwrap()).await;
    let (user, with_login) = (json!({"token": token(&stage).await}), format!("me:{SECRET}@{proxy}"));
    let url = format!("http://{with_login}");
    // Nothing but the proxy can find this one.
    let distant = "https://api.cluster.invalid";
    for (cluster, environment, is_proxied) in [
        (json!({"server": distant}), vec![("HTTPS_PROXY", &*url)], true),
        (json!({"server": distant}), vec![("https_proxy", &*with_login), ("NO_PROXY", "example.com")], true),
        (json!({"server": server, "proxy-url": url}), vec![("NO_PROXY", "127.0.0.1")], true),
        (json!({"server": server}), vec![("HTTPS_PROXY", &*url), ("NO_PROXY", "127.0.0.0/8")], false),
        (json!({"server": server}), vec![("HTTPS_PROXY", &*url)], false),
    ] {
        let (code, text) = status(&stage, cluster, user.clone(), &environment).await;
        let heads = std::mem::take(&mut *heads.lock());
        let had_login = heads.contains(&BASE64_STANDARD.encode(format!("me:{SECRET}")));
        assert_eq!((code, had_login), (0, is_proxied), "{environment:?}: {text}");
    }
    let closed = Port::reserve();
    for (proxy, words) in [
        (format!("http://me:{SECRET}@{}", closed.address()), "through the proxy 127.0.0.1"),
        (format!("socks5://me:{SECRET}@{}", closed.address()), "through the proxy 127.0.0.1"),
        (format!("ftp://{with_login}"), "must start with http://"),
        (format!("http://me:{SECRET} @{proxy}"), "proxy url"),
    ] {
        let (code, text) = status(&stage, json!({"server": distant}), user.clone(), &[("HTTPS_PROXY", &proxy)]).await;
        assert!(code == 2 && text.contains(words), "{text}");
    }
}

#[tokio::test]
async fn a_credential_plugin_works_and_a_login_that_does_not_is_explained() {
    let stage = Stage::new("logins").await;
    let plugin = |script: String| {
        let version = "client.authentication.k8s.io/v1";
        let environment = [json!({"name": "PASSWORD", "value": SECRET})];
        json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script], "env": environment}})
    };
    let credential = json!({"kind": "ExecCredential", "status": {"token": token(&stage).await}});

    // Only its version, the first field of a certificate, makes this one X.509 v1.
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let mut der = made.cert.der().to_vec();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let [certificate, key] = [pem, made.signing_key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));

    for (user, expected, words) in [
        (plugin(format!("echo '{credential}'")), 0, "There is no QueueSignal"),
        (plugin("echo $PASSWORD; exit 3".into()), 2, "credential plugin failed (exit status: 3)"),
        (plugin("echo \"status: [$PASSWORD\"".into()), 2, "printed no credential"),
        (json!({"token": SECRET}), 2, "Unauthorized"),
        (json!({"client-certificate-data": certificate, "client-key-data": key}), 2, "not X.509 v3"),
    ] {
        let (code, text) = status(&stage, json!({"server": stage.cluster.url()}), user, &[]).await;
        assert!(code == expected && text.contains(words), "{words}: {text}");
    }
}

#[tokio::test]
async fn a_file_in_kubeconfig_that_does_not_exist_is_skipped() {
    let stage = Stage::new("files").await;
    let files = format!("/nonexistent:{}", stage.cluster.kubeconfig().display());
    let output =
        Command::new(BINARY).args(["status", "-n", stage.name()]).env("KUBECONFIG", files).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn no_brokers_client_shows_a_login_when_it_fails() {
    let (closed, garbled) = (Port::reserve(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let addresses = [closed.address(), garbled.local_addr().unwrap()];
    tokio::spawn(async move {
        while let Ok((mut client, _)) = garbled.accept().await {
            let _ = client.write_all(b"?\r\n").await;
        }
    });
    let proxy = format!("http://me:{SECRET}@{}", closed.address());
    for address in addresses {
        for (kind, field, schemes, source) in [
            ("redis", "url", ["redis", "rediss"], json!({"redisList": {"keys": ["jobs"]}})),
            ("rabbitmq", "url", ["amqp", "amqps"], json!({"rabbitmq": {"queues": ["jobs"]}})),
            ("rabbitmq", "managementUrl", ["http", "https"], json!({"rabbitmq": {"queues": ["jobs"]}})),
        ] {
            for scheme in schemes {
                let broker = resource(
                    "QueueBroker",
                    "main",
                    json!({kind: {field: format!("{scheme}://me:{SECRET}@{address}")}}),
                );
                let signal = resource("QueueSignal", "orders", json!({"broker": "main", "source": source}));
                let environment = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].map(|name| (name, &*proxy));
                let (code, text) = run("probe -f", &format!("{broker}\n---\n{signal}"), &environment).await;
                assert!(code == 1 && text.contains("Stale"), "{scheme}: {text}");
            }
        }
    }
}
