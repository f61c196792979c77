//! Follows what the CanaryPolicies have stored.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::history::{CanaryState, Recorder};
use crate::stack::Stack;

const LOOK_EVERY: Duration = Duration::from_secs(2);

pub async fn follow(stack: &Stack, recorder: &Recorder) -> Infallible {
    loop {
        // It fails whenever the API server is away.
        let _ = timeout(5 * LOOK_EVERY, look(stack, recorder)).await;
        sleep(LOOK_EVERY).await;
    }
}

async fn look(stack: &Stack, recorder: &Recorder) -> Result<()> {
    let path = format!("/apis/queuewake.dev/v1alpha1/namespaces/{}/canarypolicies", stack.namespace.name());
    let list: Value = stack.client.request(http::Request::get(path).body(Vec::new())?).await?;
    for policy in list["items"].as_array().into_iter().flatten() {
        let (status, text) = (&policy["status"], |value: &Value| value.as_str().map(str::to_owned));
        let state = CanaryState {
            started_at: text(&status["startedAt"]),
            verdict: text(&status["phase"]).filter(|phase| !["Baseline", "Running"].contains(&phase.as_str())),
            wakes: status["measures"]["wakes"].as_u64().unwrap_or(0),
        };
        let mut history = recorder.history();
        let states = history.canaries.entry(text(&policy["metadata"]["name"]).unwrap_or_default()).or_default();
        if states.last() != Some(&state) {
            states.push(state);
        }
    }
    Ok(())
}
