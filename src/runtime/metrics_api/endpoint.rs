//! What a URL asks for, and the permission that it takes.

use std::borrow::Cow;

use http::Uri;
use percent_encoding::percent_decode_str;

use super::api::{Api, SIGNALS};
use super::auth::Access;
use super::status::Failure;
use crate::api::{Metric, Selector};

/// The longest name of a Kubernetes object.
const MAX_SEGMENT: usize = 253;

/// Something that is served.
#[derive(Debug, PartialEq, Eq)]
pub enum Endpoint {
    Groups,
    Group(&'static str),
    Resources(Api),
    OpenApiV2,
    OpenApiV3Index,
    OpenApiV3(Api),
    Metric(MetricRequest),
}

/// A request for a metric.
#[derive(Debug, PartialEq, Eq)]
pub struct MetricRequest {
    pub api: Api,
    pub namespace: String,
    pub metric: Metric,
    /// The metric as the caller spelled it.
    pub metric_name: String,
    pub target: SignalChoice,
}

/// Which signals are meant.
#[derive(Debug, PartialEq, Eq)]
pub enum SignalChoice {
    Named(String),
    /// The selector is not empty.
    Matching(Selector),
}

impl Endpoint {
    pub fn parse(uri: &Uri) -> Result<Self, Failure> {
        let path = uri.path().strip_prefix('/').ok_or_else(unknown_path)?;
        let decoded = path.strip_suffix('/').unwrap_or(path).split('/').map(decode).collect::<Option<Vec<_>>>();
        let decoded = decoded.ok_or_else(unknown_path)?;
        let segments: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        let api = |group, version| Api::find(group, version).ok_or_else(unknown_path);
        match segments[..] {
            ["apis"] => Ok(Self::Groups),
            ["apis", group] => {
                Api::versions_of(group).next().map(|api| Self::Group(api.group())).ok_or_else(unknown_path)
            }
            ["apis", group, version] => api(group, version).map(Self::Resources),
            ["apis", _, _, "watch", ..] => Err(Failure::only_get()),
            ["apis", group, version, "namespaces", namespace, ref rest @ ..] => {
                MetricRequest::parse(api(group, version)?, namespace, rest, uri).map(Self::Metric)
            }
            ["openapi", "v2"] => Ok(Self::OpenApiV2),
            ["openapi", "v3"] => Ok(Self::OpenApiV3Index),
            ["openapi", "v3", "apis", group, version] => api(group, version).map(Self::OpenApiV3),
            _ => Err(unknown_path()),
        }
    }

    /// The same attributes that kube-apiserver derives from the URL, so that one RBAC rule satisfies both.
    pub fn access<'a>(&'a self, path: &'a str) -> Access<'a> {
        let Self::Metric(MetricRequest { api, namespace, metric_name, target, .. }) = self else {
            return Access::Path { verb: "get", path };
        };
        let (verb, resource, name, subresource) = match (api, target) {
            (Api::External, _) => ("list", metric_name.as_str(), "", ""),
            (_, SignalChoice::Named(name)) => ("get", SIGNALS, name.as_str(), metric_name.as_str()),
            (_, SignalChoice::Matching(_)) => ("get", SIGNALS, "*", metric_name.as_str()),
        };
        Access::Resource { verb, group: api.group(), version: api.version(), namespace, resource, name, subresource }
    }
}

impl MetricRequest {
    fn parse(api: Api, namespace: &str, rest: &[&str], uri: &Uri) -> Result<Self, Failure> {
        let (name, metric_name) = match (api, rest) {
            (Api::External, &[metric]) => ("*", metric),
            (Api::CustomV1beta1 | Api::CustomV1beta2, &[SIGNALS, name, metric]) => (name, metric),
            _ => return Err(unknown_path()),
        };
        if parameters(uri, "watch").any(|value| value != "0" && !value.eq_ignore_ascii_case("false")) {
            return Err(Failure::only_get());
        }
        let metric = Metric::named(metric_name).ok_or_else(|| {
            Failure::not_found(format!(
                "{metric_name:?} is not a metric: use one of {}",
                Metric::all_names().join(", ")
            ))
        })?;
        let target =
            if name == "*" { SignalChoice::Matching(selector(uri)?) } else { SignalChoice::Named(name.to_owned()) };
        Ok(Self { api, namespace: namespace.to_owned(), metric, metric_name: metric_name.to_owned(), target })
    }
}

/// An empty segment is refused because an empty namespace would mean all of them.
fn decode(segment: &str) -> Option<Cow<'_, str>> {
    let text = percent_decode_str(segment).decode_utf8().ok()?;
    if (1..=MAX_SEGMENT).contains(&text.len()) && !text.contains('/') { Some(text) } else { None }
}

fn parameters<'a>(uri: &'a Uri, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    let pairs = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.filter(move |(key, _)| key == name).map(|(_, value)| value)
}

fn selector(uri: &Uri) -> Result<Selector, Failure> {
    let mut given = parameters(uri, "labelSelector");
    let text = given.next().unwrap_or_default();
    if given.next().is_some() {
        return Err(Failure::bad_request("labelSelector is given more than once: join the parts with commas"));
    }
    let selector: Selector = text.parse().map_err(|error| Failure::bad_request(format!("labelSelector: {error}")))?;
    if selector.is_empty() {
        return Err(Failure::bad_request(
            "a selector is needed: labelSelector=signal%3DNAME, or in an HPA, metric.selector.matchLabels.signal",
        ));
    }
    Ok(selector)
}

fn unknown_path() -> Failure {
    Failure::not_found(format!(
        "nothing is served at this path: external metrics are at namespaces/NAMESPACE/METRIC, and custom metrics at \
         namespaces/NAMESPACE/{SIGNALS}/NAME/METRIC"
    ))
}
