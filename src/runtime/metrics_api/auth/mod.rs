//! Who is calling and what they may read. The cluster decides both.

mod cache;
mod config_map;
#[cfg(test)]
mod fuzz;
mod peer;
mod review;
mod trust;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

pub use self::peer::Peer;
use self::review::Reviews;
use self::trust::Trust;
use super::status::Failure;

const AUTHENTICATED: &str = "system:authenticated";
/// kube-apiserver lets this group do anything, and checks this server's health as a member of it.
const MASTERS: &str = "system:masters";

/// A caller, with the field names of a TokenReview.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// The aggregator also passes on callers whom it could not identify, and they must stay unknown.
    fn authenticated(mut self) -> Self {
        let is_settled = |group: &String| group == AUTHENTICATED || group == "system:unauthenticated";
        if self.username != "system:anonymous" && !self.groups.iter().any(is_settled) {
            self.groups.push(AUTHENTICATED.to_owned());
        }
        self
    }
}

/// A right, as it is written in the spec of an access review. An empty field does not apply.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub enum Access<'a> {
    #[serde(rename = "nonResourceAttributes")]
    Path { verb: &'a str, path: &'a str },
    #[serde(rename = "resourceAttributes")]
    Resource {
        verb: &'a str,
        group: &'a str,
        version: &'a str,
        namespace: &'a str,
        resource: &'a str,
        name: &'a str,
        subresource: &'a str,
    },
}

impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Path { verb, path } => write!(f, "{verb} path {path:?}"),
            Self::Resource { verb, group, namespace, resource, name, subresource, .. } => {
                write!(f, "{verb} {resource}")?;
                let parts =
                    [("/", subresource), (" named ", name), (" in API group ", group), (" in namespace ", namespace)];
                parts.iter().filter(|(_, part)| !part.is_empty()).try_for_each(|(lead, part)| write!(f, "{lead}{part}"))
            }
        }
    }
}

/// Why callers could not be checked from the start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "queuewake's account may not {}: bind it to the ClusterRole system:auth-delegator and, in kube-system, to the \
         Role extension-apiserver-authentication-reader",
        .0.join(", nor ")
    )]
    Rights(Vec<String>),
    #[error("cannot use the ConfigMap {}/{}: {}", config_map::NAMESPACE, config_map::NAME, .0)]
    Trust(String),
}

/// Authenticates and authorizes requests.
pub struct Guard {
    client: kube::Client,
    trust: RwLock<Arc<Trust>>,
    reviews: Reviews,
}

impl Guard {
    pub async fn start(client: kube::Client) -> Result<Self, StartError> {
        let missing = review::missing_rights(&client).await;
        if !missing.is_empty() {
            return Err(StartError::Rights(missing));
        }
        let trust = config_map::load(&client).await.map_err(StartError::Trust)?;
        Ok(Self { reviews: Reviews::new(client.clone()), client, trust: RwLock::new(Arc::new(trust)) })
    }

    /// Applies each change of the cluster's authorities, to open connections too.
    pub async fn follow_trust(&self) -> Infallible {
        config_map::follow(&self.client, &self.trust).await
    }

    /// Tries the aggregator's identity headers, then a client certificate, then a bearer token.
    pub async fn authenticate(&self, peer: Option<&Peer>, headers: &HeaderMap) -> Result<Arc<User>, Failure> {
        let trust = self.trust.read().clone();
        let user = match (peer.and_then(|peer| peer.user(&trust, headers)), bearer_token(headers)) {
            (Some(user), _) => Some(user),
            (None, Some(token)) => self.reviews.owner_of(token).await?,
            (None, None) => None,
        };
        user.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "Unauthorized"))
    }

    pub async fn authorize(&self, user: &User, access: &Access<'_>) -> Result<(), Failure> {
        if user.groups.iter().any(|group| group == MASTERS) || self.reviews.allows(user, access).await? {
            return Ok(());
        }
        Err(Failure::new(StatusCode::FORBIDDEN, format!("user {:?} may not {access}", user.username)))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Some(token.trim()).filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}
