//! A proxy that lends an older API server one ability of Kubernetes 1.36: changing a suspended Job's resources.
//!
//! It turns such a patch into one of an annotation, and lays that over each Job that it returns. So the real server
//! still checks the permissions, the resourceVersion and a dry run, and refuses the change where 1.36 would. The Job
//! controller does not come this way, so pods keep their old size.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::response::Response;
use futures::StreamExt;
use http::{Method, header};
use kube::Client;
use queuewake_lab::{ApiProxy, Cluster};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use crate::stage::condition;

/// An annotation that holds the changed values, by their JSON pointers.
const RESIZED: &str = "resized";

/// Returns its URL. It ends with the test's runtime.
pub async fn start(cluster: &Cluster) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let routes = Router::new().fallback(answer).with_state((ApiProxy::start(cluster).await, cluster.client()));
    tokio::spawn(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    url
}

/// Gives a Job the size that it was changed to.
pub fn overlay(job: &mut Value) {
    for (pointer, value) in changes(job) {
        let (resources, field) = pointer.rsplit_once('/').unwrap();
        if let Some(resources) = job.pointer_mut(resources) {
            resources[field] = value;
        }
    }
}

fn changes(job: &Value) -> Map<String, Value> {
    job["metadata"]["annotations"][RESIZED].as_str().map(|text| text.parse().unwrap()).unwrap_or_default()
}

async fn answer(
    State((proxy, client)): State<(Arc<ApiProxy>, Client)>,
    connection: ConnectInfo<SocketAddr>,
    request: Request,
) -> Response {
    if !request.uri().path().starts_with("/apis/batch/") {
        return ApiProxy::answer(State(proxy), connection, request).await;
    }
    let (mut head, mut body) = request.into_parts();
    head.headers.remove(header::ACCEPT_ENCODING);
    head.headers.remove(header::CONTENT_LENGTH);
    if head.method == Method::PATCH {
        let patch = serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap();
        let job = client.request(http::Request::get(head.uri.path()).body(Vec::new()).unwrap()).await;
        body = json!(translate(patch, &job.unwrap_or_default())).to_string().into();
    }
    let answer = ApiProxy::answer(State(proxy), connection, Request::from_parts(head, body)).await;
    let (mut head, body) = answer.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, overlay_lines(body))
}

fn translate(patch: Vec<Value>, job: &Value) -> Vec<Value> {
    let status = &job["status"];
    let has_stopped = status["startTime"].is_null() || condition(status, "Suspended")["status"] == "True";
    let is_resize = |step: &Value| {
        let path = step["path"].as_str().unwrap();
        step["op"] == "add" && (path.ends_with("/resources/requests") || path.ends_with("/resources/limits"))
    };
    let is_idle = job["spec"]["suspend"] == true && has_stopped && status["active"].as_u64().unwrap_or(0) == 0;
    if !is_idle || !patch.iter().any(is_resize) {
        return patch;
    }
    let (resizes, mut rest): (Vec<_>, Vec<_>) = patch.into_iter().partition(is_resize);
    let mut changes = changes(job);
    changes.extend(resizes.iter().map(|step| (step["path"].as_str().unwrap().to_owned(), step["value"].clone())));
    let path = format!("/metadata/annotations/{RESIZED}");
    rest.push(json!({"op": "add", "path": path, "value": json!(changes).to_string()}));
    rest
}

/// A Job, a list and each event of a watch are all one line of JSON.
fn overlay_lines(body: Body) -> Body {
    let mut pending = Vec::new();
    Body::from_stream(body.into_data_stream().map(move |chunk| {
        pending.extend(chunk?);
        let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines = String::from_utf8(pending.drain(..whole).collect()).unwrap();
        Ok::<_, axum::Error>(lines.lines().map(overlay_line).collect::<String>())
    }))
}

fn overlay_line(line: &str) -> String {
    let Ok(mut value) = line.parse::<Value>() else { return format!("{line}\n") };
    overlay(&mut value);
    value.get_mut("object").into_iter().for_each(overlay);
    value.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(overlay);
    format!("{value}\n")
}
