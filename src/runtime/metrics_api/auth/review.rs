//! Asks kube-apiserver whose a token is and what a user may do.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::{StatusCode, header};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cache::{Cache, DEADLINE};
use super::{Access, User, config_map};
use crate::instruments::FailureLog;
use crate::runtime::metrics_api::status::Failure;

const AUTHENTICATION: &str = "authentication.k8s.io";
const AUTHORIZATION: &str = "authorization.k8s.io";

/// Longer than the HPA's period of 15 s, or each of its reads would wait for a review. Through the aggregator a
/// withdrawn right ends at once, since kube-apiserver checks it too.
const ALLOWED: Duration = Duration::from_secs(60);
const IDENTIFIED: Duration = Duration::from_secs(10);
/// Short, so that a right that was just granted soon works.
const REFUSED: Duration = Duration::from_secs(2);

/// The caches are apart so that callers with bad tokens cannot crowd out the HPA.
pub struct Reviews {
    client: Client,
    tokens: Cache<Option<Arc<User>>>,
    rights: Cache<bool>,
    token_trouble: FailureLog,
    right_trouble: FailureLog,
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
struct Verdict {
    allowed: bool,
    authenticated: bool,
    user: User,
}

impl Reviews {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            tokens: Cache::new(|user| if user.is_some() { IDENTIFIED } else { REFUSED }),
            rights: Cache::new(|is_allowed| if *is_allowed { ALLOWED } else { REFUSED }),
            token_trouble: FailureLog::new("reviewing tokens"),
            right_trouble: FailureLog::new("reviewing access"),
        }
    }

    pub async fn owner_of(&self, token: &str) -> Result<Option<Arc<User>>, Failure> {
        let ask = async {
            let verdict = review(&self.client, AUTHENTICATION, "TokenReview", json!({"token": token})).await;
            // An error may quote the request.
            let Verdict { authenticated, user, .. } = verdict.map_err(|error| error.replace(token, "[token]"))?;
            self.token_trouble.worked();
            Ok((authenticated && !user.username.is_empty()).then(|| Arc::new(user.authenticated())))
        };
        let owner = self.tokens.get(token.as_bytes(), ask).await;
        owner.map_err(|error| refuse(&self.token_trouble, "TokenReview", &error))
    }

    pub async fn allows(&self, user: &User, access: &Access<'_>) -> Result<bool, Failure> {
        let refuse = |error: String| refuse(&self.right_trouble, "SubjectAccessReview", &error);
        let spec =
            AccessSpec { user: &user.username, uid: &user.uid, groups: &user.groups, extra: &user.extra, access };
        let question = serde_json::to_vec(&spec).map_err(|error| refuse(error.to_string()))?;
        let ask = async {
            let verdict = review(&self.client, AUTHORIZATION, "SubjectAccessReview", json!(spec)).await?;
            self.right_trouble.worked();
            Ok(verdict.allowed)
        };
        self.rights.get(&question, ask).await.map_err(refuse)
    }
}

fn refuse(trouble: &FailureLog, kind: &str, error: &str) -> Failure {
    trouble.failed(error);
    let message = format!("the request is refused because its {kind} failed: see queuewake's log");
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
}

/// The rights that this server needs and is known to lack. Where the question itself fails, later use will tell.
pub async fn missing_rights(client: &Client) -> Vec<String> {
    let right = |verb, group, resource, namespace, name| Access::Resource {
        verb,
        group,
        version: "v1",
        namespace,
        resource,
        name,
        subresource: "",
    };
    let on_config_map = |verb| right(verb, "", "configmaps", config_map::NAMESPACE, config_map::NAME);
    let needed = [
        right("create", AUTHORIZATION, "subjectaccessreviews", "", ""),
        right("create", AUTHENTICATION, "tokenreviews", "", ""),
        on_config_map("get"),
        on_config_map("list"),
        on_config_map("watch"),
    ];
    let checks = needed.map(async |access| {
        let verdict = review(client, AUTHORIZATION, "SelfSubjectAccessReview", json!(access));
        let verdict = tokio::time::timeout(DEADLINE, verdict).await.ok()?.ok()?;
        (!verdict.allowed).then(|| access.to_string())
    });
    futures::future::join_all(checks).await.into_iter().flatten().collect()
}

/// Decodes the reply itself: kube logs a reply that it cannot decode, and that of a TokenReview holds the token.
async fn review(client: &Client, group: &str, kind: &str, spec: serde_json::Value) -> Result<Verdict, String> {
    #[derive(Deserialize)]
    struct Reply {
        status: Verdict,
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
