use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use crate::Cluster;

/// What an [`ApiProxy`] does to a request in place of passing it on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// A 429, with this `Retry-After`.
    Throttle(Option<u32>),
    /// A 409.
    Conflict,
    /// Never answered.
    Stall,
    /// Carried out, and then answered with a 504.
    LoseAnswer,
}

/// A request that came to an [`ApiProxy`].
#[derive(Clone, Debug)]
pub struct ProxiedRequest {
    /// Such as `GET /version`, or `WATCH /api/v1/pods`.
    pub call: String,
    /// When it came.
    pub at: Instant,
    /// The caller's end of its connection.
    pub connection: SocketAddr,
    /// What was done to it.
    pub fault: Option<Fault>,
}

impl ProxiedRequest {
    /// Whether each word of the pattern is in the call.
    pub fn is(&self, pattern: &str) -> bool {
        pattern.split(' ').all(|word| self.call.contains(word))
    }
}

type Rule = Box<dyn Fn(&ProxiedRequest, usize) -> Option<Fault> + Send>;

/// An HTTP proxy in front of the API server, which notes each request and can throttle, stall or fail it.
pub struct ApiProxy {
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    upstream: String,
    http: reqwest::Client,
    /// The rule, and when it was set.
    rule: Mutex<(Rule, Instant)>,
    seen: Mutex<Vec<ProxiedRequest>>,
}

impl ApiProxy {
    /// It passes on the caller's own token, and ends with the test's runtime.
    pub async fn start(cluster: &Cluster) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let authority = reqwest::Certificate::from_pem(cluster.pki().serving.certificate().as_bytes());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([authority.expect("the lab's CA is valid")]);
        let proxy = Arc::new(Self {
            url: format!("http://{}", listener.local_addr().expect("a listener has an address")),
            upstream: cluster.url(),
            http: http.build().expect("build an HTTP client"),
            rule: Mutex::new((Box::new(|_, _| None), Instant::now())),
            seen: Mutex::default(),
        });
        let routes = Router::new().fallback(Self::answer).with_state(proxy.clone());
        tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future());
        proxy
    }

    /// Sets the rule, which gets a request, and how often the same call has come since the rule was set.
    pub fn rule(&self, rule: impl Fn(&ProxiedRequest, usize) -> Option<Fault> + Send + 'static) {
        let mut current = self.rule.lock();
        *current = (Box::new(rule), Instant::now());
    }

    /// The matching requests since the rule was set.
    pub fn seen(&self, pattern: &str) -> Vec<ProxiedRequest> {
        let since = self.rule.lock().1;
        self.ever_seen(pattern).into_iter().filter(|seen| seen.at >= since).collect()
    }

    /// The matching requests since the start.
    pub fn ever_seen(&self, pattern: &str) -> Vec<ProxiedRequest> {
        self.seen.lock().iter().filter(|seen| seen.is(pattern)).cloned().collect()
    }

    /// Logs the request, and returns the fault that the rule gives it.
    fn record(&self, request: &Request, connection: SocketAddr) -> Option<Fault> {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let call = format!("{} {}", if is_watch { "WATCH" } else { request.method().as_str() }, request.uri().path());
        let (rule, since) = &*self.rule.lock();
        let mut log = self.seen.lock();
        let earlier = log.iter().rev().take_while(|seen| seen.at >= *since).filter(|seen| seen.call == call).count();
        let seen = ProxiedRequest { call, at: Instant::now(), connection, fault: None };
        let fault = rule(&seen, earlier);
        log.push(ProxiedRequest { fault, ..seen });
        fault
    }

    async fn forward(&self, request: Request) -> anyhow::Result<Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let request = self.http.request(head.method, format!("{}{}", self.upstream, head.uri)).headers(head.headers);
        let answer = request.body(axum::body::to_bytes(body, usize::MAX).await?).send().await?;
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        headers.remove(header::TRANSFER_ENCODING);
        let chunks = futures::stream::try_unfold(answer, async |mut answer| {
            reqwest::Result::Ok(answer.chunk().await?.map(|chunk| (chunk, answer)))
        });
        Ok((status, headers, Body::from_stream(chunks)).into_response())
    }

    /// The handler, for a proxy of your own that passes requests on to this one.
    pub async fn answer(
        State(proxy): State<Arc<Self>>,
        ConnectInfo(connection): ConnectInfo<SocketAddr>,
        request: Request,
    ) -> Response {
        match proxy.record(&request, connection) {
            None => proxy.forward(request).await.unwrap_or_else(|_| failure(StatusCode::BAD_GATEWAY)),
            Some(Fault::Throttle(seconds)) => {
                let wait = seconds.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
                // kube-apiserver's own 429 is plain text too.
                (StatusCode::TOO_MANY_REQUESTS, wait, "throttled by the test").into_response()
            }
            Some(Fault::Conflict) => failure(StatusCode::CONFLICT),
            Some(Fault::Stall) => std::future::pending().await,
            Some(Fault::LoseAnswer) => {
                drop(proxy.forward(request).await);
                failure(StatusCode::GATEWAY_TIMEOUT)
            }
        }
    }
}

fn failure(code: StatusCode) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "message": "failed by the test"});
    (code, Json(status)).into_response()
}
