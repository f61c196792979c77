//! Image pulls, which are only acted out, and only where an annotation asks.

use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;

use super::container::FIRST_BACKOFF;
use super::pod::Sandbox;
use super::status::waiting;

/// A pod annotation that makes each image pull take a time, such as `2s`.
pub const PULL_DELAY: &str = "lab.queuewake.dev/pull-delay";

/// A pod annotation that makes image pulls fail with its value as the message, until it is removed from the pod.
pub const PULL_ERROR: &str = "lab.queuewake.dev/pull-error";

/// Returns whether the image arrived before the pod was deleted.
pub(super) async fn pull(sandbox: &Sandbox, container: &Container) -> bool {
    let annotations = sandbox.pod.annotations();
    if !annotations.contains_key(PULL_DELAY) && !annotations.contains_key(PULL_ERROR) {
        return true;
    }
    let image = container.image.as_deref().unwrap_or_default();
    let delay = annotations.get(PULL_DELAY).map_or(Ok(SignedDuration::ZERO), |delay| delay.parse());
    let delay = delay.map(|delay| delay.unsigned_abs()).map_err(|error| format!("{PULL_DELAY}: {error}"));
    loop {
        sandbox.event(container, "Normal", "Pulling", format!("Pulling image {image:?}")).await;
        let took = delay.clone().unwrap_or(Duration::ZERO);
        if !sandbox.is_wanted_after(took).await {
            return false;
        }
        let error = delay.clone().err().or_else(|| sandbox.latest.borrow().annotations().get(PULL_ERROR).cloned());
        let Some(error) = error else {
            let message = format!("Successfully pulled image {image:?} in {took:?} ({took:?} including waiting)");
            sandbox.event(container, "Normal", "Pulled", message).await;
            return true;
        };
        if !fail(sandbox, container, image, error).await {
            return false;
        }
    }
}

/// Reports a failed pull and its back-off, and returns whether the pod is still wanted.
async fn fail(sandbox: &Sandbox, container: &Container, image: &str, error: String) -> bool {
    sandbox.event(container, "Warning", "Failed", format!("Failed to pull image {image:?}: {error}")).await;
    sandbox.report(container, |status| status.state = waiting("ErrImagePull", Some(error))).await;
    if !sandbox.is_wanted_after(FIRST_BACKOFF).await {
        return false;
    }
    let message = format!("Back-off pulling image {image:?}");
    sandbox.event(container, "Normal", "BackOff", message.clone()).await;
    sandbox.report(container, |status| status.state = waiting("ImagePullBackOff", Some(message))).await;
    sandbox.is_wanted_after(FIRST_BACKOFF * 2).await
}
