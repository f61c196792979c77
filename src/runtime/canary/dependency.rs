//! The user's PromQL queries. An error, no data and NaN are all unknown, never 0.

use std::sync::LazyLock;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::observation::QueryResults;
use crate::api::{DependencySpec, LimitedQuery, secret_text};
use crate::k8s::{fetch_secrets, is_service, service_name};

const DEADLINE: Duration = Duration::from_secs(10);

/// An instant query that is aggregated, as it should be, is answered in a few hundred bytes.
const MOST_BYTES: usize = 1 << 20;

static CLIENT: LazyLock<Option<reqwest::Client>> = LazyLock::new(|| {
    let roots = queuewake_core::system_roots();
    let tls = rustls::ClientConfig::builder_with_provider(queuewake_core::tls_provider());
    let tls = tls.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots).with_no_client_auth();
    let builder = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().timeout(DEADLINE);
    // A redirect could carry the token to another host.
    builder.redirect(reqwest::redirect::Policy::none()).build().ok()
});

/// The error rate and the saturation, each where it has a query.
pub async fn query_all(client: &kube::Client, namespace: &str, spec: &DependencySpec) -> QueryResults {
    let prepared = prepare(client, namespace, spec).await;
    let one = async |query: Option<&LimitedQuery>| {
        let query = query?;
        Some(match &prepared {
            Ok((url, token)) => instant_query(url, token.as_ref(), query).await,
            Err(error) => Err(error.clone()),
        })
    };
    tokio::join!(one(spec.error_rate.as_ref()), one(spec.saturation.as_ref())).into()
}

async fn prepare(
    client: &kube::Client,
    namespace: &str,
    spec: &DependencySpec,
) -> Result<(Url, Option<SecretString>), String> {
    let invalid = || "prometheusUrl is not a URL: write it as in http://prometheus.monitoring:9090".to_owned();
    let mut url = Url::parse(spec.prometheus_url.0.trim()).map_err(|_| invalid())?;
    url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(["api", "v1", "query"]);
    if let Some(full) = url.domain().and_then(|host| service_name(host, namespace))
        && is_service(full.clone()).await.ok_or_else(|| format!("the cluster's DNS gave no answer for {full}"))?
    {
        url.set_host(Some(&full)).map_err(|_| invalid())?;
    }
    let Some(from) = &spec.bearer_token_from else { return Ok((url, None)) };
    let secrets = fetch_secrets(client, namespace, [from.secret_key_ref.name.as_str()].into())
        .await
        .map_err(|error| error.message)?;
    Ok((url, Some(secret_text("bearerTokenFrom", from, &secrets).map_err(|error| error.to_string())?)))
}

async fn instant_query(url: &Url, token: Option<&SecretString>, query: &LimitedQuery) -> Result<f64, String> {
    let mut request =
        CLIENT.as_ref().ok_or("cannot set up an HTTP client")?.get(url.clone()).query(&[("query", &query.query)]);
    if let Some(token) = token {
        request = request.bearer_auth(token.expose_secret().trim());
    }
    let mut response = request.send().await.map_err(describe)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > MOST_BYTES {
            return Err("the answer is larger than 1 MiB: aggregate the query, for example with max()".into());
        }
    }
    decode(response.status().as_u16(), &body, query.max)
}

fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        format!("Prometheus did not answer within {DEADLINE:?}")
    } else if error.is_builder() {
        "the bearer token cannot be sent in a header: store it again".into()
    } else {
        "cannot reach Prometheus: check prometheusUrl, its certificate and the network".into()
    }
}

/// No part of the reply is quoted: whoever writes the policy chooses the server, and may read the status.
fn decode(status: u16, body: &[u8], max: f64) -> Result<f64, String> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    match (status, reply["status"].as_str()) {
        (200, Some("success")) => {}
        (401 | 403, _) => return Err(format!("Prometheus refused the request with {status}: check bearerTokenFrom")),
        (400 | 422, Some("error")) => return Err("Prometheus cannot run the query: try it there to see why".into()),
        _ => return Err(format!("the server answered {status} without a result: check prometheusUrl")),
    }
    let result = &reply["data"]["result"];
    let samples = match (reply["data"]["resultType"].as_str(), result.as_array()) {
        (Some("scalar"), _) => vec![result],
        (Some("vector"), Some(series)) => series.iter().map(|series| &series["value"]).collect(),
        _ => return Err("the query must give an instant vector or a scalar".into()),
    };
    let number = |sample: &&Value| sample[1].as_str()?.parse::<f64>().ok().filter(|value| !value.is_nan());
    // JSON has no infinity.
    match samples.iter().filter_map(number).reduce(f64::max).map(|value| value.clamp(-1e300, 1e300)) {
        // One series that is unknown must not hide another's breach.
        Some(highest) if highest > max || samples.iter().all(|sample| number(sample).is_some()) => Ok(highest),
        _ if samples.is_empty() => Err("the query gave no data".into()),
        _ => Err("the query gave NaN, as 0 divided by 0 does".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_token_is_sent_and_a_redirect_is_not_followed() {
        use axum::http::{HeaderMap, StatusCode};
        let guarded = async |headers: HeaderMap| match headers.get("authorization").is_some_and(|it| it == "Bearer t") {
            true => (StatusCode::OK, r#"{"status": "success", "data": {"resultType": "scalar", "result": [1, "7"]}}"#),
            false => (StatusCode::UNAUTHORIZED, ""),
        };
        let moved = axum::routing::get(async || axum::response::Redirect::temporary("/query"));
        let server = axum::Router::new().route("/query", axum::routing::get(guarded)).route("/moved", moved);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, server).into_future());
        let ask = async |path, token: Option<&str>| {
            let query = LimitedQuery { query: "up".into(), max: 1.0 };
            instant_query(&format!("http://{address}{path}").parse().unwrap(), token.map(Into::into).as_ref(), &query)
                .await
        };
        assert_eq!(ask("/query", Some("t")).await, Ok(7.0));
        assert!(ask("/query", None).await.unwrap_err().contains("401"));
        assert!(ask("/moved", Some("t")).await.unwrap_err().contains("307"));
    }

    #[test]
    fn only_a_whole_answer_is_a_number_and_no_reply_is_quoted() {
        let vector = |values: &[&str]| {
            let series: Vec<_> = values.iter().map(|value| json!({"value": [1, value]})).collect();
            json!({"status": "success", "data": {"resultType": "vector", "result": series}}).to_string()
        };
        assert_eq!(decode(200, vector(&["0.5", "2e0", "-1"]).as_bytes(), 1.0), Ok(2.0));
        assert_eq!(decode(200, vector(&["+Inf"]).as_bytes(), 1.0), Ok(1e300));
        assert_eq!(decode(200, vector(&["NaN", "9"]).as_bytes(), 1.0), Ok(9.0));
        let rows = [
            (200, vector(&[]), "no data"),
            (200, vector(&["0", "NaN"]), "NaN"),
            (200, "<html>private</html>".into(), "without a result"),
            (302, vector(&["0"]), "302"),
            (401, "private".into(), "bearerTokenFrom"),
            (400, json!({"status": "error", "error": "private"}).to_string(), "cannot run"),
        ];
        for (status, body, words) in rows {
            let error = decode(status, body.as_bytes(), 1.0).unwrap_err();
            assert!(error.contains(words) && !error.contains("private"), "{error}");
        }
    }
}
