//! Asks the source for a metric, and writes the answer as each API wants it.

use std::time::{Duration, Instant};

use http::StatusCode;
use serde_json::{Value, json};

use super::MetricSource;
use super::api::Api;
use super::endpoint::{MetricRequest, SignalChoice};
use super::status::Failure;
use crate::api::names::close_to;
use crate::api::{API_VERSION, MetricUnavailable, MetricValue, Selector};
use crate::scaling::workload::Route;

/// How many close names a 404 lists, and how many asked-for names they are compared with.
const SUGGESTIONS: usize = 3;

/// One controller serves every HPA with a few workers, so an answer waits no longer than this for pods to be marked.
const LONGEST_MARKING: Duration = Duration::from_secs(1);
const MARKING_POLL: Duration = Duration::from_millis(10);

pub async fn answer(source: &dyn MetricSource, request: &MetricRequest) -> Result<Value, Failure> {
    await_marks(source, request).await;
    let items = match items(source, request) {
        Ok(items) if !items.is_empty() => items,
        Ok(_) | Err(MetricUnavailable::NoMatch) => return Err(no_match(source, request)),
        Err(MetricUnavailable::Withheld(cause)) => return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, cause)),
    };
    let mut list = json!({"kind": request.api.kind(), "apiVersion": request.api.group_version(), "metadata": {}});
    list["items"] = items.iter().map(|item| encode(request, item)).collect();
    Ok(list)
}

/// If time runs out, the answer keeps the replicas that an unmarked pod needs.
async fn await_marks(source: &dyn MetricSource, request: &MetricRequest) {
    let route = match &request.target {
        SignalChoice::Named(name) => Route::Object(name.clone()),
        SignalChoice::Matching(selector) => Route::External(selector.clone()),
    };
    let began = Instant::now();
    while source.is_marking_pods(&request.namespace, request.metric, &route) && began.elapsed() < LONGEST_MARKING {
        tokio::time::sleep(MARKING_POLL).await;
    }
}

fn items(source: &dyn MetricSource, request: &MetricRequest) -> Result<Vec<MetricValue>, MetricUnavailable> {
    let MetricRequest { api, namespace, metric, target, .. } = request;
    match (api, target) {
        (_, SignalChoice::Named(name)) => source.object(namespace, *metric, name).map(|item| vec![item]),
        (Api::External, SignalChoice::Matching(selector)) => source.external(namespace, *metric, selector),
        (_, SignalChoice::Matching(selector)) => {
            let mut names = source.names(namespace, selector);
            names.sort_unstable();
            let answers = names.iter().map(|name| source.object(namespace, *metric, name));
            // A signal may be deleted between the two calls.
            answers.filter(|answer| !matches!(answer, Err(MetricUnavailable::NoMatch))).collect()
        }
    }
}

fn encode(request: &MetricRequest, item: &MetricValue) -> Value {
    let name = &request.metric_name;
    let value = item.value.to_string();
    let timestamp = format!("{:.0}", item.read_at);
    let object = || {
        json!({
            "apiVersion": API_VERSION, "kind": "QueueSignal",
            "namespace": request.namespace, "name": item.signal,
        })
    };
    match request.api {
        Api::External => {
            json!({"metricName": name, "metricLabels": {"signal": item.signal}, "timestamp": timestamp, "value": value})
        }
        Api::CustomV1beta1 => {
            json!({"describedObject": object(), "metricName": name, "timestamp": timestamp, "value": value})
        }
        Api::CustomV1beta2 => {
            json!({"describedObject": object(), "metric": {"name": name}, "timestamp": timestamp, "value": value})
        }
    }
}

/// The text depends only on the request and the names that exist: each change would be a new Event on the HPA.
fn no_match(source: &dyn MetricSource, MetricRequest { namespace, target, .. }: &MetricRequest) -> Failure {
    let (mut message, wanted) = match target {
        SignalChoice::Named(name) => {
            (format!("no QueueSignal in namespace {namespace:?} is named {name:?}"), vec![name.clone()])
        }
        SignalChoice::Matching(selector) => {
            (format!("no QueueSignal in namespace {namespace:?} matches \"{selector}\""), names_meant_by(selector))
        }
    };
    let names = source.names(namespace, &Selector::default());
    let mut close = close_to(&wanted[..wanted.len().min(SUGGESTIONS)], names.iter().map(String::as_str), |name| name);
    close.truncate(SUGGESTIONS);
    if names.is_empty() {
        message.push_str("; the namespace has none");
    } else if !close.is_empty() {
        message = format!("{message}; close names: {}", close.join(", "));
    }
    Failure::not_found(format!("{message} {}", crate::scaling::rule::NO_MATCH))
}

/// Without a `signal` key, any value may be a name under the wrong key, as in `queue=orders`.
fn names_meant_by(selector: &Selector) -> Vec<String> {
    match selector.values_of("signal") {
        Some(names) => names.to_vec(),
        None => selector.to_string().split(',').filter_map(|part| Some(part.split_once('=')?.1.to_owned())).collect(),
    }
}
