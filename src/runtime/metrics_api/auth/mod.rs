//! Who is calling and what they may read. The cluster decides both.

mod cache;
mod config_map;
#[cfg(test)]
mod fuzz;
mod identity;
mod peer;
mod review;
mod trust;

use std::convert::Infallible;
use std::sync::Arc;

use http::{HeaderMap, StatusCode, header};
use parking_lot::RwLock;

pub use self::identity::Access;
use self::identity::User;
pub use self::peer::Peer;
use self::review::Reviews;
use self::trust::Trust;
use super::status::Failure;

/// kube-apiserver lets this group do anything, and checks this server's health as a member of it.
const MASTERS: &str = "system:masters";

/// Why callers could not be checked from the start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "queuewake's account may not {}: bind it to the ClusterRole system:auth-delegator and, in kube-system, to the \
         Role extension-apiserver-authentication-reader",
        .0.join(", nor ")
    )]
    MissingPermissions(Vec<String>),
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
        let missing = review::missing_permissions(&client).await;
        if !missing.is_empty() {
            return Err(StartError::MissingPermissions(missing));
        }
        let trust = config_map::load(&client).await.map_err(StartError::Trust)?;
        Ok(Self { reviews: Reviews::new(client.clone()), client, trust: RwLock::new(Arc::new(trust)) })
    }

    /// Applies each change of the cluster's authorities, to open connections too.
    pub async fn watch_trust(&self) -> Infallible {
        config_map::keep_current(&self.client, &self.trust).await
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
    let token = token.trim();
    if scheme.eq_ignore_ascii_case("bearer") && !token.is_empty() { Some(token) } else { None }
}
