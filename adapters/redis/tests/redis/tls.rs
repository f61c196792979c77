use std::process::Command;

use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, ErrorKind, ReadError, Tls};
use queuewake_lab::{Authority, Identity, LONG_TIMEOUT, Mode, Process, Proxy, TlsRedis, ensure, eventually, scratch};
use queuewake_redis::{Redis, Settings, Setup};

use crate::fixture::*;

async fn start() -> TlsRedis {
    let redis = TlsRedis::start().await;
    redis.plain.run(&["LPUSH", "jobs:a", "x"]).await;
    redis
}

fn trusting(authority: &Authority) -> Tls {
    Tls { ca: Some(authority.certificate().into()), ..Tls::default() }
}

fn presenting(identity: Identity, tls: &Tls) -> Tls {
    Tls { certificate: Some(identity.certificate.into()), key: Some(identity.key.into()), ..tls.clone() }
}

fn settings(url: &str, tls: Option<&Tls>) -> Settings {
    Settings::from_setup(Setup { url: Some(url.into()), tls: tls.cloned(), ..Setup::default() }).unwrap()
}

/// The answer to a first connection, apart from the time-outs of an overloaded machine.
async fn ready(settings: &Settings) -> Result<u64, ReadError> {
    eventually("an answer in time", async || {
        let answer = read(&Redis::new(settings.clone()), &list(1, "jobs:a")).await;
        ensure!(!answer.as_ref().is_err_and(|error| error.kind == ErrorKind::Timeout), "{answer:?}");
        Ok(answer.map(|sample| sample.queues[0].ready))
    })
    .await
}

/// Many connections at once, since what a server does with a bad handshake can depend on chance.
async fn assert_fails(settings: &Settings, kind: ErrorKind, fix: &str) {
    let answers = futures::future::join_all((0..12).map(|_| ready(settings))).await;
    let error = answers[0].as_ref().expect_err(fix);
    assert!(error.kind == kind && error.message.contains(fix) && !error.message.contains("hunter2"), "{error:?}");
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
}

#[tokio::test]
async fn counts_items_and_wakes_travel_over_tls_and_survive_a_restart() {
    let mut redis = start().await;
    let (address, tls) = (redis.address(), trusting(&redis.authority));
    redis.plain.run(&["ACL", "SETUSER", "corp\\worker", "on", ">p@:/#%", "~*", "+@all"]).await;
    for url in [
        format!("rediss://corp%5Cworker:p%40%3A%2F%23%25@{address}/0?ssl_cert_reqs=required\n"),
        format!("{address},user=corp\\worker,password=p@:/#%,ssl=True,abortConnect=False"),
        format!("redis://localhost:{}", address.port()),
    ] {
        assert_eq!(ready(&settings(&url, Some(&tls))).await, Ok(1), "{url}");
    }
    let wrong = settings(&format!("rediss://corp%5Cworker:hunter2@{address}"), Some(&tls));
    assert_fails(&wrong, ErrorKind::Login, "check the user and password").await;

    let client = Redis::new(settings(&redis.url(), Some(&tls)));
    let source = queuewake_redis::ListSource { timestamp_field: Some("/at".into()), ..lists(&["jobs:b"], &[]) };
    let query = query(1, queuewake_redis::Source::List(source));
    for _ in 0..2 {
        eventually("a read succeeds", async || Ok(read(&client, &query).await?)).await;
        while client.hints().next().now_or_never().is_some() {}
        // Larger than a TLS record.
        let item = format!(r#"{{"padding":"{}","at":{}}}"#, "x".repeat(100_000), now() - 500);
        redis.plain.run(&["LPUSH", "jobs:b", &item]).await;
        tokio::time::timeout(LONG_TIMEOUT, client.hints().next()).await.expect("a hint");
        let age = eventually("the item is read", async || {
            let age = read(&client, &query).await?.queues[0].exact_age;
            ensure!(age.is_some());
            Ok(age)
        });
        assert_about(age.await, 500);
        redis.plain.stop().await;
        assert_eq!(read(&client, &query).await.unwrap_err().kind, ErrorKind::Connection);
        redis.plain.restart().await;
    }
}

#[tokio::test]
async fn the_server_is_always_verified() {
    let redis = start().await;
    let (url, tls, stranger) = (redis.url(), trusting(&redis.authority), Authority::new("stranger"));
    for lax in ["", "?ssl_cert_reqs=none", "?tls.rejectUnauthorized=false", "?skip_verify=true", "/#insecure"] {
        assert_fails(&settings(&format!("{url}{lax}"), None), ErrorKind::Tls, "tls.caFrom").await;
    }
    assert_fails(&settings(&url, Some(&trusting(&stranger))), ErrorKind::Tls, "tls.caFrom").await;
    let bundle = Tls { ca: Some((stranger.certificate() + &redis.authority.certificate()).into()), ..Tls::default() };
    assert_eq!(ready(&settings(&url, Some(&bundle))).await, Ok(1));

    let named = |name: &str| settings(&url, Some(&Tls { server_name: Some(name.into()), ..tls.clone() }));
    assert_fails(&named("cache"), ErrorKind::Tls, "tls.serverName").await;
    redis.present(&redis.authority.server(&["cache"])).await;
    assert_fails(&settings(&format!("{url}?ssl_check_hostname=false"), Some(&tls)), ErrorKind::Tls, "tls.serverName")
        .await;
    assert_eq!(ready(&named("cache")).await, Ok(1));
    let mut renamed = settings(&format!("rediss://cache:{}", redis.address().port()), Some(&tls));
    renamed.rename_hosts(|_| Some("localhost".into()));
    assert_eq!(ready(&renamed).await, Ok(1));

    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    redis.present(&Identity { certificate: own.cert.pem(), key: own.signing_key.serialize_pem() }).await;
    assert_eq!(ready(&settings(&url, Some(&Tls { ca: Some(own.cert.pem().into()), ..Tls::default() }))).await, Ok(1));

    let mut expired = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    redis.present(&redis.authority.sign(&expired)).await;
    assert_fails(&settings(&url, Some(&tls)), ErrorKind::Tls, "expired").await;
}

#[tokio::test]
async fn a_pinned_certificate_is_accepted_though_it_is_marked_as_a_ca_and_names_no_host() {
    let redis = start().await;
    // As `openssl req -x509` makes one.
    let self_signed = |year| {
        let (mut params, key) = (rcgen::CertificateParams::default(), rcgen::KeyPair::generate().unwrap());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        Identity { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    };
    let pinning = |it: &Identity| {
        settings(&redis.url(), Some(&Tls { ca: Some(it.certificate.as_str().into()), ..Tls::default() }))
    };
    let (own, expired) = (self_signed(4000), self_signed(2001));
    redis.present(&own).await;
    assert_eq!(ready(&pinning(&own)).await, Ok(1));
    assert_fails(&pinning(&self_signed(4000)), ErrorKind::Tls, "that very certificate").await;
    redis.present(&expired).await;
    assert_fails(&pinning(&expired), ErrorKind::Tls, "expired").await;
}

#[tokio::test]
async fn a_client_certificate_is_presented_and_its_refusal_named() {
    let redis = start().await;
    let (url, tls) = (redis.url(), trusting(&redis.authority));
    let known = presenting(redis.authority.client("queuewake", None), &tls);
    let unknown = presenting(Authority::new("stranger").client("queuewake", None), &tls);
    for protocol in ["TLSv1.2", "TLSv1.3"] {
        redis.plain.run(&["CONFIG", "SET", "tls-auth-clients", "yes", "tls-protocols", protocol]).await;
        assert_eq!(ready(&settings(&url, Some(&known))).await, Ok(1), "{protocol}");
        for refused in [&tls, &unknown] {
            assert_fails(&settings(&url, Some(refused)), ErrorKind::Tls, "tls.certFrom").await;
        }
    }
}

#[tokio::test]
async fn tls_on_one_side_only_fails_with_a_hint_and_sends_no_login_in_the_clear() {
    let redis = start().await;
    let tls = trusting(&redis.authority);
    let plain_to_tls = settings(&format!("redis://:hunter2@{}", redis.address()), None);
    let tls_to_plain = settings(&format!("rediss://:hunter2@{}", redis.plain.address()), Some(&tls));
    // Chance decides whether Redis hangs up, answers or waits, so only the hint is certain.
    for settings in [plain_to_tls, tls_to_plain] {
        let error = read(&Redis::new(settings), &list(1, "jobs:a")).await.unwrap_err();
        assert!(error.message.contains("TLS") && !error.message.contains("hunter2"), "{error:?}");
    }
    let commands: String = redis.plain.query(&["INFO", "commandstats"]).await;
    assert!(!commands.contains("cmdstat_hello") && !commands.contains("cmdstat_auth"), "{commands}");

    let proxy = Proxy::start(redis.address()).await;
    let through = settings(&format!("rediss://{}", proxy.address()), Some(&tls));
    for (mode, kind) in [(Mode::Refuse, ErrorKind::Connection), (Mode::Silent, ErrorKind::Timeout)] {
        proxy.set(mode).await;
        assert_eq!(read(&Redis::new(through.clone()), &list(1, "jobs:a")).await.unwrap_err().kind, kind);
    }
}

/// A process loads the system's roots once, so the test runs itself again with roots of its own.
#[tokio::test]
async fn the_system_roots_are_trusted_unless_a_ca_is_given() {
    const URL: &str = "QUEUEWAKE_TEST_TLS_URL";
    if let Ok(url) = std::env::var(URL) {
        assert_eq!(ready(&settings(&url, None)).await, Ok(1));
        let other_ca = trusting(&Authority::new("stranger"));
        return assert_fails(&settings(&url, Some(&other_ca)), ErrorKind::Tls, "tls.caFrom").await;
    }
    let (redis, folder) = (start().await, scratch("roots"));
    let roots = folder.path().join("roots.pem");
    std::fs::write(&roots, redis.authority.certificate()).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "tls::the_system_roots_are_trusted_unless_a_ca_is_given"]);
    let child = Process::spawn("roots", command.env(URL, redis.url()).env("SSL_CERT_FILE", roots));
    assert!(child.exited().await.success() && child.logs().contains("1 passed"), "{}", child.logs());
}
