//! The CA that the replicas share, its rotation, and certificates from files.

use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use queuewake_lab::{
    Adapter, Authority, Port, Subtests, eventually, eventually_eq, scratch, steady, with_long_timeout,
};
use serde_json::json;

use super::fixture::{ALL, CUSTOM, EXTERNAL, Fixture, OWNER, RBAC, Replica, SELF_MADE, certificates};

#[tokio::test]
async fn replicas_share_and_rotate_a_ca_or_take_one_from_files() {
    let fixture = Fixture::new().await;
    let replicas = fixture.launch_pair(SELF_MADE);
    for name in ALL {
        fixture.await_answer(name).await;
    }

    let subtests = Subtests::default();
    subtests.run("one CA", starting_together_they_agree_on_one_ca(&fixture, &replicas)).await;
    let changes = async {
        subtests.run("rotation", a_new_ca_signs_only_once_it_is_published(&fixture, &replicas)).await;
        let damage = a_damaged_secret_is_left_alone_and_a_deleted_one_replaced(&fixture, &replicas);
        subtests.run("damaged Secret", damage).await;
    };
    let reads = steady("reads through the API server work", changes, async || fixture.read(EXTERNAL).await);
    subtests.run("reads meanwhile", reads).await;

    drop(replicas);
    for name in ALL {
        fixture.api_services().delete(name, &DeleteParams::default()).await.unwrap();
    }
    subtests.run("files", certificate_files_feed_the_bundle(&fixture)).await;
}

async fn starting_together_they_agree_on_one_ca(fixture: &Fixture, replicas: &[Replica]) {
    let stored = fixture.stored("ca.crt").await;
    assert_eq!(certificates(&stored).len(), 1);
    assert_eq!(fixture.bundle(CUSTOM).await, certificates(&stored));
    for replica in replicas {
        replica.await_signed_by(&certificates(&stored)[0]).await;
        replica.await_metric_line(&format!("queuewake_api_registered{{api_service=\"{CUSTOM}\"}} 1")).await;
        let logs = replica.process.logs();
        assert!(!logs.contains("CA fails") && !logs.contains("APIService fails"), "{logs}");
    }
}

async fn a_new_ca_signs_only_once_it_is_published(fixture: &Fixture, replicas: &[Replica]) {
    let no_patch = json!([{"op": "replace", "path": "/rules/0/verbs", "value": ["get"]}]).to_string();
    fixture.cluster.kubectl(&["patch", "clusterrole", OWNER, "--type=json", "-p", &no_patch]).await.ok();
    let (resource, account) = (format!("apiservices/{CUSTOM}"), "--as=system:serviceaccount:queuewake:queuewake");
    let may_patch = async || fixture.cluster.kubectl(&["auth", "can-i", "patch", &resource, account]).await.success;
    eventually_eq("the permission is gone", false, may_patch).await;

    // A newest CA that is years old stands in for the passing of time.
    let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let aged = params.self_signed(&key).unwrap().pem();
    let (old, keys) = (fixture.stored("ca.crt").await, fixture.stored("ca.key").await);
    fixture.store(json!({"ca.crt": old.clone() + &aged, "ca.key": keys + &key.serialize_pem()})).await;
    eventually_eq("a CA is added", 3, async || certificates(&fixture.stored("ca.crt").await).len()).await;
    let (old, new) = (certificates(&old).remove(0), certificates(&fixture.stored("ca.crt").await).remove(2));

    let mut before = Vec::new();
    for replica in replicas {
        replica.await_log("registering an APIService fails").await;
        replica.await_metric_line(&format!("queuewake_api_registered{{api_service=\"{CUSTOM}\"}} 0")).await;
        before.push(replica.certificate_signed_by(&old).await.unwrap());
    }
    for (replica, before) in replicas.iter().zip(before) {
        let is_renewed = async || replica.certificate_signed_by(&old).await.expect("the old CA signs") != before;
        with_long_timeout(eventually_eq("the certificate is renewed", true, is_renewed)).await;
    }

    fixture.cluster.apply(RBAC).await;
    for replica in replicas {
        replica.await_signed_by(&new).await;
    }
    for name in ALL {
        let bundle = fixture.bundle(name).await;
        assert!(bundle.contains(&old) && bundle.contains(&new));
    }
}

async fn a_damaged_secret_is_left_alone_and_a_deleted_one_replaced(fixture: &Fixture, replicas: &[Replica]) {
    let old = certificates(&fixture.stored("ca.crt").await).pop().unwrap();
    fixture.store(json!({"ca.key": "hunter2"})).await;
    let late = fixture.launch(Port::reserve(), replicas[0].secure.number(), SELF_MADE);
    assert!(!late.process.exited().await.success());
    for replica in replicas.iter().chain([&late]) {
        replica.await_log("queuewake/queuewake-ca (--ca-secret) holds no usable CA").await;
        assert!(!replica.process.logs().contains("hunter2"));
    }
    assert_eq!(fixture.stored("ca.key").await, "hunter2");

    fixture.namespace.api::<Secret>().delete("queuewake-ca", &DeleteParams::default()).await.unwrap();
    eventually("it is made again", async || Ok(fixture.namespace.api::<Secret>().get("queuewake-ca").await?)).await;
    let new = certificates(&fixture.stored("ca.crt").await).remove(0);
    for replica in replicas {
        replica.await_signed_by(&new).await;
    }
    assert!(fixture.bundle(EXTERNAL).await.contains(&old));
}

async fn certificate_files_feed_the_bundle(fixture: &Fixture) {
    fixture.cluster.apply(RBAC).await;
    let folder = scratch("files");
    let issue = |authority: Authority| {
        std::fs::write(folder.path().join("ca.crt"), authority.certificate()).unwrap();
        authority.server(&[Adapter::HOST]).write(folder.path(), "tls");
        certificates(&authority.certificate()).remove(0)
    };
    let old = issue(Authority::new("first"));
    let flags = [("cert", "tls.crt"), ("private-key", "tls.key"), ("ca", "ca.crt")]
        .map(|(flag, file)| format!("--tls-{flag}-file={}", folder.path().join(file).display()));
    let port = Port::reserve();
    let routed = port.number();
    let replica = fixture.launch(port, routed, &flags.each_ref().map(String::as_str));
    fixture.await_answer(EXTERNAL).await;
    assert_eq!(fixture.bundle(EXTERNAL).await, std::slice::from_ref(&old));

    let new = issue(Authority::new("second"));
    replica.await_signed_by(&new).await;
    eventually_eq("the new CA is published", true, async || fixture.bundle(EXTERNAL).await.contains(&new)).await;
    assert!(fixture.bundle(EXTERNAL).await.contains(&old));
    fixture.await_answer(EXTERNAL).await;
}
