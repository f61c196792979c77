//! `/metrics`, `/livez` and `/readyz`, over plain HTTP.

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;

use super::snapshot;
use crate::instruments::{Gauges, Health};
use crate::k8s::Listeners;
use crate::store::SharedStore;

const MAX_CONNECTIONS: usize = 256;
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTION_DEADLINE: Duration = Duration::from_secs(60);

/// What the endpoints report on.
#[derive(Clone)]
pub struct Sources {
    pub store: SharedStore,
    pub health: Arc<Health>,
    /// The gauges of the parts that keep their state outside the store.
    pub other_gauges: Arc<dyn Fn() -> Vec<Gauges> + Send + Sync>,
}

/// Serves for ever. Anyone may connect here, so each connection is bounded in time and all of them in number.
pub async fn run(listener: Listeners, sources: Sources) {
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/livez", get(live))
        .route("/readyz", get(ready))
        .with_state(sources);
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of file descriptors, which only time can mend.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_DEADLINE)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_DEADLINE, connection).await;
            drop(slot);
        });
    }
}

fn check(result: Result<(), &'static str>) -> (StatusCode, String) {
    match result {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}

async fn live(State(sources): State<Sources>) -> (StatusCode, String) {
    check(sources.health.live())
}

async fn ready(State(sources): State<Sources>) -> (StatusCode, String) {
    check(sources.health.ready(|| sources.store.lock().readiness()))
}

async fn metrics(State(sources): State<Sources>, headers: HeaderMap) -> Response {
    // A scrape takes memory in step with the fleet, so they take turns.
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    let in_gzip = accepts_gzip(&headers);
    let render = move || {
        let _turn = turn;
        let parts = snapshot::render(&sources.store, (sources.other_gauges)())?;
        anyhow::Ok(if in_gzip { vec![gzip(parts)?] } else { parts.into_iter().map(String::into_bytes).collect() })
    };
    match tokio::task::spawn_blocking(render).await {
        Ok(Ok(parts)) => {
            let body = Body::from_stream(futures::stream::iter(parts.into_iter().map(Ok::<_, Infallible>)));
            let encoding = in_gzip.then_some([(header::CONTENT_ENCODING, "gzip")]);
            ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], encoding, body).into_response()
        }
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// A weight of 0 refuses an encoding.
fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|offer| {
        let (name, weight) = offer.split_once(';').unwrap_or((offer, "q=1"));
        let weight = weight.trim().strip_prefix("q=").and_then(|number| number.parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight > Some(0.0)
    })
}

fn gzip(parts: Vec<String>) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    for part in parts {
        encoder.write_all(part.as_bytes())?;
    }
    encoder.finish()
}
