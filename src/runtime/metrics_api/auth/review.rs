//! Asks kube-apiserver whose a token is and what a user may do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{StatusCode, header};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cache::{Cache, DEADLINE};
use super::config_map;
use super::identity::{Access, User};
use crate::instruments::FailureLog;
use crate::runtime::metrics_api::status::Failure;

const AUTHENTICATION: &str = "authentication.k8s.io";
const AUTHORIZATION: &str = "authorization.k8s.io";

/// Longer than the HPA's period of 15 s, or each of its reads would wait for a review. Through the aggregator a
/// withdrawn permission ends at once, since kube-apiserver checks it too.
const ALLOWED_TTL: Duration = Duration::from_secs(60);
const AUTHENTICATED_TTL: Duration = Duration::from_secs(10);
/// Short, so that a permission that was just granted soon works.
const REFUSED_TTL: Duration = Duration::from_secs(2);

/// The caches are apart so that callers with bad tokens cannot crowd out the HPA.
pub struct Reviews {
    client: Client,
    tokens: Cache<Option<Arc<User>>>,
    permissions: Cache<bool>,
    token_failures: FailureLog,
    access_failures: FailureLog,
}

#[derive(Serialize)]
struct AccessSpec<'a> {
    user: &'a str,
    uid: &'a str,
    groups: &'a [String],
    extra: &'a BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    access: &'a Access<'a>,
}

/// The status of either kind of review. What is absent is a no.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReviewStatus {
    allowed: bool,
    authenticated: bool,
    user: User,
}

impl Reviews {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            tokens: Cache::new(|user| if user.is_some() { AUTHENTICATED_TTL } else { REFUSED_TTL }),
            permissions: Cache::new(|is_allowed| if *is_allowed { ALLOWED_TTL } else { REFUSED_TTL }),
            token_failures: FailureLog::new("reviewing tokens"),
            access_failures: FailureLog::new("reviewing access"),
        }
    }

    pub async fn owner_of(&self, token: &str) -> Result<Option<Arc<User>>, Failure> {
        let ask = async {
            let status = review(&self.client, AUTHENTICATION, "TokenReview", json!({"token": token})).await;
            // An error may quote the request.
            let ReviewStatus { authenticated, user, .. } = status.map_err(|error| error.replace(token, "[token]"))?;
            self.token_failures.worked();
            if authenticated && !user.username.is_empty() { Ok(Some(Arc::new(user.authenticated()))) } else { Ok(None) }
        };
        let owner = self.tokens.get(token.as_bytes(), ask).await;
        owner.map_err(|error| refuse(&self.token_failures, "TokenReview", &error))
    }

    pub async fn allows(&self, user: &User, access: &Access<'_>) -> Result<bool, Failure> {
        let refuse = |error: String| refuse(&self.access_failures, "SubjectAccessReview", &error);
        let spec =
            AccessSpec { user: &user.username, uid: &user.uid, groups: &user.groups, extra: &user.extra, access };
        let key = serde_json::to_vec(&spec).map_err(|error| refuse(error.to_string()))?;
        let ask = async {
            let status = review(&self.client, AUTHORIZATION, "SubjectAccessReview", json!(spec)).await?;
            self.access_failures.worked();
            Ok(status.allowed)
        };
        self.permissions.get(&key, ask).await.map_err(refuse)
    }
}

fn refuse(failure_log: &FailureLog, kind: &str, error: &str) -> Failure {
    failure_log.failed(error);
    let message = format!("the request is refused because its {kind} failed: see queuewake's log");
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
}

/// The permissions that this server needs and is known to lack. A review that itself fails is ignored.
pub async fn missing_permissions(client: &Client) -> Vec<String> {
    let permission = |verb, group, resource, namespace, name| Access::Resource {
        verb,
        group,
        version: "v1",
        namespace,
        resource,
        name,
        subresource: "",
    };
    let on_config_map = |verb| permission(verb, "", "configmaps", config_map::NAMESPACE, config_map::NAME);
    let needed = [
        permission("create", AUTHORIZATION, "subjectaccessreviews", "", ""),
        permission("create", AUTHENTICATION, "tokenreviews", "", ""),
        on_config_map("get"),
        on_config_map("list"),
        on_config_map("watch"),
    ];
    let checks = needed.map(async |access| {
        let status = review(client, AUTHORIZATION, "SelfSubjectAccessReview", json!(access));
        let status = tokio::time::timeout(DEADLINE, status).await.ok()?.ok()?;
        if status.allowed { None } else { Some(access.to_string()) }
    });
    futures::future::join_all(checks).await.into_iter().flatten().collect()
}

/// Decodes the reply itself: kube logs a reply that it cannot decode, and that of a TokenReview holds the token.
async fn review(client: &Client, group: &str, kind: &str, spec: serde_json::Value) -> Result<ReviewStatus, String> {
    #[derive(Deserialize)]
    struct Reply {
        status: ReviewStatus,
    }

    let body = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "spec": spec});
    let request = http::Request::post(format!("/apis/{group}/v1/{}s", kind.to_ascii_lowercase()))
        .header(header::CONTENT_TYPE, "application/json")
        .body(body.to_string().into_bytes())
        .map_err(|error| error.to_string())?;
    let text = client.request_text(request).await.map_err(|error| error.to_string())?;
    let reply: Reply = serde_json::from_str(&text).map_err(|_| format!("the reply is not a {kind}"))?;
    Ok(reply.status)
}
