//! Takes a request through its limits, authentication and authorization to an answer.

use std::sync::Arc;
use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::{Method, StatusCode, header};

use super::api::Api;
use super::auth::{Guard, Peer};
use super::endpoint::Endpoint;
use super::status::Failure;
use super::{MetricSource, discovery, metrics, openapi};
use crate::instruments::record_request;
use crate::k8s::Scope;

/// Room for the longest selector with every byte escaped.
const MAX_URL: usize = 16 * 1024;

struct Shared {
    guard: Arc<Guard>,
    source: Arc<dyn MetricSource>,
    scope: Scope,
}

/// A request carries its connection's `Arc<Peer>` as an extension.
pub fn new(guard: Arc<Guard>, source: Arc<dyn MetricSource>, scope: Scope) -> Router {
    let health = get(async || "ok").fallback(async || Failure::only_get());
    Router::new()
        .route("/livez", health.clone())
        .route("/readyz", health.clone())
        .route("/healthz", health)
        .fallback(timed)
        .with_state(Arc::new(Shared { guard, source, scope }))
}

async fn timed(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let began = Instant::now();
    let api = api_label(request.uri().path());
    let response = answer(&shared, request).await.into_response();
    record_request(api, response.status(), began.elapsed());
    response
}

/// One of three words, whatever the caller sends.
fn api_label(path: &str) -> &'static str {
    match path.splitn(6, '/').collect::<Vec<_>>()[..] {
        ["", "apis", group, version, "namespaces", _] => match Api::find(group, version) {
            Some(Api::External) => "external",
            Some(_) => "custom",
            None => "other",
        },
        _ => "other",
    }
}

async fn answer(shared: &Shared, request: Request) -> Result<Response, Failure> {
    check_form(&request)?;
    let (request, _) = request.into_parts();
    let peer = request.extensions.get::<Arc<Peer>>().map(Arc::as_ref);
    let user = shared.guard.authenticate(peer, &request.headers).await?;
    let endpoint = Endpoint::parse(&request.uri)?;
    shared.guard.authorize(&user, &endpoint.access(request.uri.path())).await?;
    let document = match endpoint {
        Endpoint::Metric(wanted) => match shared.scope.refusal(&wanted.namespace) {
            Some(why) => return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)),
            None => metrics::answer(shared.source.as_ref(), &wanted).await?,
        },
        Endpoint::Groups => return discovery::groups(&request.headers),
        Endpoint::Group(name) => discovery::group(name),
        Endpoint::Resources(api) => discovery::resources(api),
        Endpoint::OpenApiV2 => openapi::v2(),
        Endpoint::OpenApiV3Index => openapi::v3_index(),
        Endpoint::OpenApiV3(api) => openapi::v3(api),
    };
    Ok(([(header::CACHE_CONTROL, "no-cache, private")], Json(document)).into_response())
}

/// No body is ever read.
fn check_form(request: &Request) -> Result<(), Failure> {
    let length = request.uri().path_and_query().map_or(0, |url| url.as_str().len());
    if length > MAX_URL {
        let message = format!("the URL is {length} bytes long, and the limit is {MAX_URL}");
        Err(Failure::new(StatusCode::URI_TOO_LONG, message))
    } else if request.method() != Method::GET {
        Err(Failure::only_get())
    } else if request.body().size_hint().lower() > 0 || request.headers().contains_key(header::TRANSFER_ENCODING) {
        Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "a request may not have a body"))
    } else {
        Ok(())
    }
}
