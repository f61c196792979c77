//! The retry layer against a scripted server, on a paused clock.

use std::future::pending;

use futures::future::join_all;
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::*;
use crate::k8s::{Error, retry_while_overloaded, watch, within_deadline};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone)]
enum Reply {
    Code(u16),
    RetryAfter(&'static str),
    Text(String),
    Broken,
    Down,
    Silent,
    /// The head of a good answer, and then nothing.
    Stalled,
}

struct Server {
    client: kube::Client,
    /// When each request came, and its URL.
    seen: Arc<Mutex<Vec<(Duration, String)>>>,
}

impl Server {
    /// `script` gets the number of earlier requests and the URL. The client has two slots.
    fn new(script: impl Fn(usize, &str) -> Reply + Send + 'static) -> Self {
        fastrand::seed(5);
        let (seen, began) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
        let log = Arc::clone(&seen);
        let service = tower::service_fn(move |request: Request<Body>| {
            let url = request.uri().to_string();
            let reply = script(log.lock().len(), &url);
            log.lock().push((began.elapsed(), url));
            async move {
                let (head, empty) = (Response::builder(), axum::body::Body::empty());
                let response = match reply {
                    Reply::Code(code) => head.status(code).body(empty),
                    Reply::RetryAfter(wait) => head.status(429).header(header::RETRY_AFTER, wait).body(empty),
                    Reply::Text(text) => head.body(text.into()),
                    Reply::Broken => return Err(std::io::Error::other("connection reset")),
                    Reply::Down => return Err(std::io::ErrorKind::ConnectionRefused.into()),
                    Reply::Silent => pending().await,
                    Reply::Stalled => {
                        head.body(axum::body::Body::from_stream(futures::stream::pending::<std::io::Result<String>>()))
                    }
                };
                Ok(response.unwrap())
            }
        });
        Self { client: with_retry_layer(kube::Client::new(service, "shop"), 2), seen }
    }

    /// Lists find nothing, and each watch gets this reply.
    fn watched(reply: Reply) -> Self {
        let list = json!({"metadata": {"resourceVersion": "7"}, "items": []}).to_string();
        Self::new(move |_, url| if url.contains("watch=true") { reply.clone() } else { Reply::Text(list.clone()) })
    }

    async fn call(&self, method: Method, path: &str) -> Result<String, Error> {
        let request = Request::builder().method(method).uri(path).body(Vec::new()).unwrap();
        within_deadline(self.client.request_text(request)).await
    }

    async fn watch_for(&self, seconds: u32) {
        let _ = timeout(SECOND * seconds, watch::<ConfigMap>(Api::all(self.client.clone()), |_| true)).await;
    }

    fn times(&self, part: &str) -> Vec<Duration> {
        self.seen.lock().iter().filter(|(_, url)| url.contains(part)).map(|(at, _)| *at).collect()
    }

    fn gaps(&self, part: &str) -> Vec<Duration> {
        self.times(part).windows(2).map(|pair| pair[1] - pair[0]).collect()
    }
}

fn all_between(gaps: &[Duration], least: u32, most: u32) -> bool {
    !gaps.is_empty() && gaps.iter().all(|gap| (SECOND * least..=SECOND * most).contains(gap))
}

#[tokio::test(start_paused = true)]
async fn a_throttled_write_is_sent_again_when_the_server_says() {
    let server = Server::new(|nth, _| if nth < 2 { Reply::RetryAfter("3") } else { Reply::Code(200) });
    server.call(Method::PATCH, "/a").await.unwrap();
    assert!(all_between(&server.gaps("/a"), 3, 4), "{:?}", server.gaps("/a"));
}

#[tokio::test(start_paused = true)]
async fn a_long_retry_after_is_bounded_delays_the_requeued_call_and_no_other() {
    let server = Server::new(|nth, _| if nth == 0 { Reply::RetryAfter("86400") } else { Reply::Code(200) });
    assert_eq!(server.call(Method::PATCH, "/a").await.unwrap_err().code(), Some(429));
    server.call(Method::PATCH, "/b").await.unwrap();
    assert_eq!(server.times("/b"), [Duration::ZERO]);
    while let Err(error) = server.call(Method::PATCH, "/a").await {
        assert_eq!(error.code(), Some(429));
        sleep(SECOND).await;
    }
    assert!(all_between(&server.gaps("/a"), 60, 67), "{:?}", server.gaps("/a"));
}

#[tokio::test(start_paused = true)]
async fn without_a_usable_retry_after_it_backs_off_and_returns_the_refusal_before_the_deadline() {
    for reply in [Reply::Code(429), Reply::RetryAfter("0"), Reply::RetryAfter("soon")] {
        let server = Server::new(move |_, _| reply.clone());
        assert_eq!(server.call(Method::POST, "/a").await.unwrap_err().code(), Some(429));
        let gaps = server.gaps("/a");
        assert!((5..15).contains(&gaps.len()) && gaps[0] <= SECOND / 4, "{gaps:?}");
        assert!(all_between(&gaps, 0, 4) && gaps.iter().any(|gap| *gap > SECOND), "{gaps:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_reads_are_retried_after_a_failure_and_nothing_after_a_refusal() {
    let review = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    for (method, path, unclear) in [(Method::GET, "/a", 3), (Method::POST, review, 3), (Method::PATCH, "/a", 1)] {
        for (reply, attempts) in
            [(Reply::Broken, unclear), (Reply::Code(504), unclear), (Reply::Code(403), 1), (Reply::Code(409), 1)]
        {
            let server = Server::new(move |_, _| reply.clone());
            server.call(method.clone(), path).await.unwrap_err();
            assert_eq!(server.times(path).len(), attempts, "{method} {path}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_wait_for_a_slot_which_neither_a_watch_nor_a_backoff_holds() {
    let server = Server::new(|_, url| if url == "/throttled" { Reply::RetryAfter("7") } else { Reply::Stalled });
    let paths = ["/a?watch=true", "/b?watch=true", "/throttled", "/throttled", "/slow", "/slow", "/slow"];
    let calls = join_all(paths.map(|path| server.call(Method::GET, path)));
    let check = async {
        sleep(SECOND * 5).await;
        assert_eq!((server.times("watch").len(), server.times("/throttled").is_empty()), (2, false));
        assert_eq!(server.times("/slow").len(), 2);
    };
    let (ends, ()) = tokio::join!(calls, check);
    assert!(matches!(ends[6], Err(Error::Deadline)));
}

#[tokio::test(start_paused = true)]
async fn forbidden_means_unavailable_only_just_after_the_server_was_down() {
    for (first, soon_after) in [(Reply::Down, 503), (Reply::Broken, 403)] {
        let server = Server::new(move |nth, _| if nth == 0 { first.clone() } else { Reply::Code(403) });
        assert_eq!(server.call(Method::GET, "/a").await.unwrap_err().code(), Some(soon_after));
        sleep(SECOND * 30).await;
        assert_eq!(server.call(Method::GET, "/a").await.unwrap_err().code(), Some(403));
    }
}

#[tokio::test(start_paused = true)]
async fn startup_waits_through_an_overload_and_stops_at_a_refusal() {
    let server = Server::new(|nth, _| if nth < 100 { Reply::RetryAfter("5") } else { Reply::Code(401) });
    assert_eq!(retry_while_overloaded(|| server.client.apiserver_version()).await.unwrap_err().code(), Some(401));
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_or_list_is_given_up_after_a_minute() {
    for (server, part) in [(Server::watched(Reply::Stalled), "watch"), (Server::new(|_, _| Reply::Silent), "limit")] {
        server.watch_for(200).await;
        assert!(all_between(&server.gaps(part), 60, 62), "{:?}", server.gaps(part));
    }
}

fn failed_watch(code: u16, retry_after: u32) -> Reply {
    let status = json!({"status": "Failure", "code": code, "details": {"retryAfterSeconds": retry_after}});
    Reply::Text(format!("{}\n", json!({"type": "ERROR", "object": status})))
}

#[tokio::test(start_paused = true)]
async fn a_watch_honours_retry_after_in_the_header_and_in_the_stream() {
    for reply in [Reply::RetryAfter("20"), failed_watch(429, 20)] {
        let server = Server::watched(reply);
        server.watch_for(100).await;
        assert!(all_between(&server.gaps("watch"), 20, 32), "{:?}", server.gaps("watch"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_cannot_resume_lists_again_and_backs_off() {
    for reply in [failed_watch(410, 0), Reply::Code(410), failed_watch(504, 0)] {
        let server = Server::watched(reply);
        server.watch_for(100).await;
        assert!((10..40).contains(&server.times("limit").len()), "{:?}", server.times("limit"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_at_once_is_paced() {
    let server = Server::watched(Reply::Code(200));
    server.watch_for(10).await;
    assert!((15..=21).contains(&server.times("watch").len()));
}
