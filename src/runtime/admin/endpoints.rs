//! `/metrics`, `/livez` and `/readyz`, over plain HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::Semaphore;

use super::snapshot;
use crate::api::Now;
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

async fn metrics(State(sources): State<Sources>) -> Response {
    match tokio::task::spawn_blocking(move || snapshot::render(&sources.store, (sources.other_gauges)(), Now::read()))
        .await
    {
        Ok(Ok(parts)) => {
            let body = Body::from_stream(futures::stream::iter(parts.into_iter().map(Ok::<_, Infallible>)));
            ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], body).into_response()
        }
        Ok(Err(error)) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
