use std::time::Duration;

use queuewake_lab::eventually_eq;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};

use super::fixture::{Identity, ORDERS, Running, Setup};
use crate::runtime::metrics_api::listener::MAX_CONNECTIONS;

/// The HTTP/2 preface and empty settings.
const H2_START: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// A HEADERS frame that ends stream 1: `GET https /livez`.
const H2_LIVEZ: &[u8] = b"\0\0\x0a\x01\x05\0\0\0\x01\x82\x87\x04\x06/livez";

async fn read_until(stream: &mut (impl AsyncRead + Unpin), ending: &[u8]) -> Vec<u8> {
    let mut seen = Vec::new();
    while !seen.ends_with(ending) {
        seen.push(timeout(Duration::from_secs(60), stream.read_u8()).await.unwrap().unwrap());
    }
    seen
}

/// Sends an HTTP/1.1 request as alice and returns the head of the answer.
async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), headers: &str) -> String {
    let request = format!("GET {ORDERS} HTTP/1.1\r\nhost: x\r\nx-remote-user: alice\r\n{headers}\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    read_until(stream, b"HTTP/1.1 ").await;
    String::from_utf8(read_until(stream, b"\r\n\r\n").await).unwrap()
}

/// Runs the clock until the server hangs up, a second at a time so that it cannot leap past the hang-up.
async fn seconds_until_closed(mut stream: impl AsyncRead + Unpin) -> u64 {
    tokio::time::pause();
    let start = Instant::now();
    while timeout(Duration::from_secs(1), stream.read_to_end(&mut Vec::new())).await.is_err() {
        assert!(start.elapsed().as_secs() < 600, "the connection stays open");
    }
    let elapsed = start.elapsed();
    tokio::time::resume();
    elapsed.as_secs()
}

#[tokio::test]
async fn a_client_that_falls_silent_is_dropped_at_any_stage() {
    let server = Running::start().await;
    assert!(seconds_until_closed(TcpStream::connect(server.address).await.unwrap()).await < 60);
    for (protocol, sent) in
        [("http/1.1", &b""[..]), ("http/1.1", b"GET /livez HTTP/1.1\r\nho"), ("h2", b""), ("h2", H2_START)]
    {
        let mut stream = server.connect(None, protocol).await;
        stream.write_all(sent).await.unwrap();
        assert!(seconds_until_closed(stream).await < 60, "{protocol} after {sent:?}");
    }
}

#[tokio::test]
async fn an_idle_http2_connection_outlasts_the_aggregators_own_limit_but_not_for_ever() {
    let server = Running::start().await;
    let mut stream = server.connect(None, "h2").await;
    stream.write_all(&[H2_START, H2_LIVEZ].concat()).await.unwrap();
    read_until(&mut stream, b"\0\0\0\x01ok").await;
    assert!(seconds_until_closed(stream).await > 90);
}

#[tokio::test]
async fn many_groups_fit_in_the_headers_but_not_any_number() {
    let server = Running::start().await;
    let aggregator = server.setup.proxy_ca.issue("aggregator");
    for (groups, code) in [(1000, "200"), (1100, "431")] {
        let head =
            ask(&mut server.connect(Some(&aggregator), "http/1.1").await, &"x-remote-group: g\r\n".repeat(groups))
                .await;
        assert!(head.starts_with(code), "{groups}: {head}");
    }
    let endless = format!("GET /livez HTTP/1.1\r\nx: {}", "a".repeat(128 * 1024));
    let mut stream = server.connect(None, "http/1.1").await;
    stream.write_all(endless.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    read_until(&mut stream, b"HTTP/1.1 431").await;
}

#[tokio::test]
async fn at_the_limit_the_oldest_connection_gives_way_but_not_the_aggregators() {
    let server = Running::start().await;
    // A pending blocking task stops a paused clock, so that nothing here closes for being idle.
    let (_release, held) = std::sync::mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || held.recv_timeout(Duration::from_secs(120)));
    tokio::time::pause();
    let start = Instant::now();

    let mut aggregator = server.connect(Some(&server.setup.proxy_ca.issue("aggregator")), "http/1.1").await;
    assert!(ask(&mut aggregator, "").await.starts_with("200"));
    let mut oldest = server.connect(None, "http/1.1").await;
    let mut idle = Vec::new();
    for _ in 2..MAX_CONNECTIONS {
        idle.push(TcpStream::connect(server.address).await.unwrap());
    }
    assert!(ask(&mut oldest, "").await.starts_with("401"));
    assert_eq!(server.alice().get(ORDERS).await.0, 200);
    let _ = oldest.read_to_end(&mut Vec::new()).await;
    assert!(ask(&mut aggregator, "").await.starts_with("200"));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test]
async fn shutdown_refuses_new_connections_and_finishes_the_open_request() {
    let server = Running::start().await;
    let (alice, cluster) = (server.alice(), &server.setup.cluster);
    cluster.stall.send_replace(true);
    let request = tokio::spawn(async move { alice.get(ORDERS).await });
    eventually_eq("the review begins", true, async || !cluster.reviews.lock().is_empty()).await;
    server.shutdown.cancel();
    eventually_eq("the port closes", true, async || TcpStream::connect(server.address).await.is_err()).await;
    assert!(!server.task.is_finished());
    cluster.stall.send_replace(false);
    assert_eq!(request.await.unwrap().0, 200);
    server.task.await.unwrap();
}

#[tokio::test]
async fn shutdown_does_not_wait_long_for_a_client_that_will_not_leave() {
    let server = Running::start().await;
    let mut stream = server.connect(None, "h2").await;
    stream.write_all(&[H2_START, H2_LIVEZ].concat()).await.unwrap();
    read_until(&mut stream, b"\0\0\0\x01ok").await;
    tokio::time::pause();
    server.shutdown.cancel();
    timeout(Duration::from_secs(11), server.task).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_bad_certificate_or_address_stops_the_start_and_names_the_flag() {
    let mut setup = Setup::new();
    let fails_with = async |setup: &Setup, flag: &str, cause: &str| {
        let error = setup.bind().await.err().unwrap().to_string();
        assert!(error.contains(flag) && error.contains(cause), "{error}");
    };
    let (certificate_file, key_file) = (setup.files.certificate.clone(), setup.files.key.clone());
    let [first, second] = [(); 2].map(|()| setup.serving_ca.issue("queuewake"));
    setup.install(&Identity { certificate: first.certificate, key: second.key });
    fails_with(&setup, "--tls-private-key-file", "not the key of the first certificate").await;
    std::fs::copy(&certificate_file, &key_file).unwrap();
    fails_with(&setup, "--tls-private-key-file", "not an unencrypted PEM private key").await;
    std::fs::write(&certificate_file, first.key.serialize_pem()).unwrap();
    fails_with(&setup, "--tls-cert-file", "not a PEM certificate").await;
    std::fs::write(&certificate_file, vec![b' '; 2 << 20]).unwrap();
    fails_with(&setup, "--tls-cert-file", "limit of 1048576 bytes").await;
    std::fs::remove_file(&certificate_file).unwrap();
    fails_with(&setup, "--tls-cert-file", "tls.crt").await;
    setup.install(&setup.serving_ca.issue_with("old", |params| params.not_after = rcgen::date_time_ymd(2001, 1, 1)));
    fails_with(&setup, "--tls-cert-file", "expired").await;

    setup.install(&setup.serving_ca.issue("queuewake"));
    let first = setup.bind().await.unwrap();
    setup.options.addresses = vec![first.listener.local_addr().unwrap()];
    fails_with(&setup, "--secure-port", &setup.options.addresses[0].to_string()).await;
}
