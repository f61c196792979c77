use std::net::SocketAddr;

use queuewake_core::{ErrorKind, Login, Tls};
use queuewake_lab::{self as lab, Authority, Identity, Mode, Proxy, QueueType, RabbitMqTls, eventually, eventually_eq};
use queuewake_rabbitmq::{RabbitMq, Settings};
use secrecy::SecretString;
use tokio::io::AsyncReadExt;

use crate::fixture::{PASSWORD, Site, counts, read, try_read};

fn trusting(authority: &Authority) -> Tls {
    Tls { ca: Some(authority.certificate().into()), ..Tls::default() }
}

fn presenting(identity: Identity, tls: &Tls) -> Tls {
    Tls { certificate: Some(identity.certificate.into()), key: Some(identity.key.into()), ..tls.clone() }
}

fn named(name: &str, tls: &Tls) -> Tls {
    Tls { server_name: Some(name.to_owned()), ..tls.clone() }
}

/// Each URL goes to the field that its scheme belongs in.
fn settings(urls: &[&str], (user, password, vhost): (&str, &str, &str), tls: Option<&Tls>) -> Settings {
    let find = |scheme| urls.iter().find(|url| url.starts_with(scheme)).map(|&url| SecretString::from(url));
    let login = Login { username: Some(user.into()), password: Some(password.into()) };
    let settings = Settings::new(find("amqp").as_ref(), find("http").as_ref(), login, Some(vhost));
    settings.unwrap().with_tls(tls.cloned()).unwrap()
}

fn reader(site: &Site) -> (&str, &str, &str) {
    (&site.user, PASSWORD, site.vhost.name())
}

fn client(site: &Site, url: &str, tls: &Tls) -> RabbitMq {
    RabbitMq::new(settings(&[url], reader(site), Some(tls)))
}

fn listeners(node: &lab::RabbitMq) -> [(&'static str, SocketAddr); 2] {
    [("amqps", node.tls().amqps_address()), ("https", node.tls().https_address())]
}

async fn site_with_work() -> (Site, Tls) {
    let site = Site::named(&lab::unique("a/b\t%é")).await;
    site.vhost.declare("jobs", QueueType::Classic).await;
    site.vhost.publish("jobs", "work", 2).await;
    let ca = trusting(&site.node.tls().authority);
    (site, ca)
}

/// The first two reads each connect anew.
async fn assert_fails(broker: RabbitMq, kind: ErrorKind, words: &str) {
    let error = read(&broker, &["jobs"]).await.unwrap_err();
    assert!(error.kind == kind && error.message.contains(words), "expected {words:?}: {error:?}");
    assert_eq!(read(&broker, &["jobs"]).await.unwrap_err(), error);
}

#[tokio::test]
async fn either_path_reads_only_from_a_server_with_the_right_ca_and_name() {
    let (site, ca) = site_with_work().await;
    let stranger = Authority::new("stranger");
    let bundle = format!("{}{}", stranger.certificate(), site.node.tls().authority.certificate());
    let bundle = Tls { ca: Some(bundle.replace('\n', "\r\n").into()), ..Tls::default() };
    for (scheme, address) in listeners(site.node) {
        let (url, alias) = (format!("{scheme}://{address}"), format!("{scheme}://localhost:{}", address.port()));
        for (url, tls) in [
            (&url, &ca),
            (&url, &bundle),
            (&url, &named(RabbitMqTls::NAME, &ca)),
            (&alias, &named(RabbitMqTls::NAME, &ca)),
            (&alias, &named("127.0.0.1", &ca)),
        ] {
            assert_eq!(counts(&client(&site, url, tls), "jobs").await.0, 2, "{url} {tls:?}");
        }
        for (url, tls, words) in [
            (&url, &trusting(&stranger), "tls.caFrom"),
            (&url, &Tls::default(), "tls.caFrom"),
            (&alias, &ca, "tls.serverName"),
            (&url, &named("other.test", &ca), "tls.serverName"),
            (&url, &named("127.0.0.2", &ca), "tls.serverName"),
        ] {
            assert_fails(client(&site, url, tls), ErrorKind::Tls, words).await;
        }
        let wrong = settings(&[&url], (&site.user, "wrong-hunter", site.vhost.name()), Some(&ca));
        assert_fails(RabbitMq::new(wrong), ErrorKind::Login, "passwordFrom").await;

        // No DNS label is this long, so the resolver fails without asking anyone.
        let nowhere = format!("{scheme}://{}:{}", "x".repeat(64), address.port());
        assert_fails(client(&site, &nowhere, &named("localhost", &ca)), ErrorKind::Dns, "xxx").await;

        let typed = format!("{scheme}://{}:{}", RabbitMqTls::NAME, address.port());
        let mut renamed = settings(&[&typed], reader(&site), Some(&ca));
        renamed.rename_hosts(|_| Some("localhost".to_owned()));
        assert_eq!(counts(&RabbitMq::new(renamed), "jobs").await.0, 2);
    }
}

#[tokio::test]
async fn no_url_option_turns_verification_off() {
    let (site, ca) = site_with_work().await;
    let (address, stranger) = (site.node.tls().amqps_address(), trusting(&Authority::new("stranger")));
    let alias = format!("amqps://localhost:{}", address.port());
    for options in [
        "verify=verify_peer&cacertfile=/no/such/ca.pem",
        "verify=verify_none&server_name_indication=disable",
        "ssl=1&ssl_cert_reqs=CERT_NONE&ssl_check_hostname=false",
        "no_verify_ssl=1&heartbeat=5",
    ] {
        let url = format!("amqps://{address}?{options}");
        assert_eq!(counts(&client(&site, &url, &ca), "jobs").await.0, 2, "{options}");
        assert_fails(client(&site, &url, &stranger), ErrorKind::Tls, "unknown CA").await;
        assert_fails(client(&site, &format!("{alias}?{options}"), &ca), ErrorKind::Tls, "another name").await;
    }
    let url = format!("{alias}?server_name_indication={}", RabbitMqTls::NAME);
    assert_eq!(counts(&client(&site, &url, &ca), "jobs").await.0, 2);
    assert_fails(client(&site, &url, &named("other.test", &ca)), ErrorKind::Tls, "another name").await;
}

#[tokio::test]
async fn a_scheme_that_does_not_fit_the_port_is_named() {
    let (site, ca) = site_with_work().await;
    let node = site.node;
    for url in [format!("amqps://{}", node.amqp_address()), format!("https://{}", node.management_address())] {
        assert_fails(client(&site, &url, &ca), ErrorKind::Tls, "does not speak TLS").await;
    }
    for url in [format!("amqp://{}", node.tls().amqps_address()), format!("http://{}", node.tls().https_address())] {
        let error = read(&RabbitMq::new(settings(&[&url], reader(&site), None)), &["jobs"]).await.unwrap_err();
        assert!(error.message.contains("scheme"), "{url}: {error:?}");
    }
}

#[tokio::test]
async fn the_server_name_is_sent_in_the_handshake() {
    let tls = named(RabbitMqTls::NAME, &trusting(&Authority::new("ca")));
    for scheme in ["amqps", "https"] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let broker = RabbitMq::new(settings(&[&url], ("u", "p", "/"), Some(&tls)));
        let hello = async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut header = [0; 5];
            stream.read_exact(&mut header).await.unwrap();
            let mut hello = vec![0; u16::from_be_bytes([header[3], header[4]]).into()];
            stream.read_exact(&mut hello).await.unwrap();
            hello
        };
        let both = async { tokio::join!(hello, try_read(&broker, &["jobs"])) };
        let (hello, _) = tokio::time::timeout(std::time::Duration::from_secs(60), both).await.unwrap();
        assert!(String::from_utf8_lossy(&hello).contains(RabbitMqTls::NAME), "{scheme}");
    }
}

#[tokio::test]
async fn an_encrypted_path_tells_refusal_from_silence_and_heals() {
    let (site, ca) = site_with_work().await;
    futures::future::join_all(listeners(site.node).map(async |(scheme, address)| {
        let proxy = Proxy::start(address).await;
        let broker = client(&site, &format!("{scheme}://{}", proxy.address()), &ca);
        let heals = async || eventually("reads succeed", async || Ok(try_read(&broker, &["jobs"]).await?)).await;
        heals().await;
        proxy.set(Mode::Silent).await;
        assert_eq!(try_read(&broker, &["jobs"]).await.unwrap_err().kind, ErrorKind::Timeout);
        eventually_eq("no connection is left", 0, async || proxy.connections()).await;
        proxy.set(Mode::Refuse).await;
        assert_eq!(read(&broker, &["jobs"]).await.unwrap_err().kind, ErrorKind::Connection);
        proxy.set(Mode::Forward).await;
        heals().await;
    }))
    .await;
}

#[tokio::test]
async fn a_node_that_demands_a_client_certificate_gets_it_on_both_paths() {
    let node = lab::RabbitMq::start_with(RabbitMqTls::MUTUAL).await;
    node.default_vhost().declare("jobs", QueueType::Quorum).await;
    node.default_vhost().publish("jobs", "work", 3).await;
    let client = |urls: &[&str], tls: &Tls| RabbitMq::new(settings(urls, ("guest", "guest", "/"), Some(tls)));
    let ca = trusting(&node.tls().authority);
    let known = presenting(node.tls().authority.client("queuewake", None), &ca);
    let stranger = presenting(Authority::new("stranger").client("queuewake", None), &ca);

    let [amqps, https] = listeners(&node).map(|(scheme, address)| format!("{scheme}://{address}"));
    for urls in [[amqps.as_str(), &https], [&amqps, &node.management_url()]] {
        let sample = read(&client(&urls, &known), &["jobs"]).await.unwrap();
        assert!(sample.warnings.is_empty() && sample.queues[0].ready == 3, "{sample:?}");
    }
    // The refusal races with our first write, and must read the same whichever wins.
    for _ in 0..10 {
        for (url, tls) in [(&amqps, &ca), (&amqps, &stranger), (&https, &ca), (&https, &stranger)] {
            assert_fails(client(&[url], tls), ErrorKind::Tls, "tls.certFrom").await;
        }
    }
}

/// Runs again in a process of its own, whose system roots are the node's CA.
#[tokio::test]
async fn with_no_ca_the_system_roots_are_trusted_and_a_given_ca_replaces_them() {
    const SITE: &str = "QUEUEWAKE_TEST_TLS_SITE";
    if let Ok(site) = std::env::var(SITE) {
        let [amqps, https, vhost] = site.split(' ').collect::<Vec<_>>().try_into().unwrap();
        for url in [amqps, https] {
            let client = |tls| RabbitMq::new(settings(&[url], ("guest", "guest", vhost), tls));
            assert_eq!(counts(&client(None), "jobs").await.0, 2);
            let stranger = trusting(&Authority::new("stranger"));
            assert_fails(client(Some(&stranger)), ErrorKind::Tls, "unknown CA").await;
        }
        return;
    }
    let (site, _) = site_with_work().await;
    let folder = lab::scratch("roots");
    let roots = folder.path().join("ca.crt");
    std::fs::write(&roots, site.node.tls().authority.certificate()).unwrap();
    let [amqps, https] = listeners(site.node).map(|(scheme, address)| format!("{scheme}://{address}"));
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "tls::with_no_ca_the_system_roots_are_trusted_and_a_given_ca_replaces_them"])
        .env_clear()
        .env(SITE, format!("{amqps} {https} {}", site.vhost.name()))
        .env("SSL_CERT_FILE", roots)
        .output()
        .await
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

#[tokio::test]
async fn a_client_certificate_with_no_password_is_the_login() {
    let (site, ca) = site_with_work().await;
    let user = lab::unique("certified");
    site.node.add_user(&user, PASSWORD, "").await;
    site.vhost.permit(&user, "").await;
    let certified = |name: &str, options: &str| {
        let url = SecretString::from(format!("amqps://{}{options}", site.node.tls().amqps_address()));
        let settings = Settings::new(Some(&url), None, Login::default(), Some(site.vhost.name())).unwrap();
        let identity = site.node.tls().authority.client(name, None);
        RabbitMq::new(settings.with_tls(Some(presenting(identity, &ca))).unwrap())
    };
    for options in ["", "?auth_mechanism=external"] {
        assert_eq!(counts(&certified(&user, options), "jobs").await.0, 2);
    }
    assert_fails(certified("nobody", ""), ErrorKind::Login, "client certificate as a login").await;
}
