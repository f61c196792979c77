//! A container's startup, liveness and readiness probes.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Probe};
use tokio::time::{sleep, timeout};

use super::launch::Launcher;
use super::network::port_number;
use super::pod::Sandbox;
use crate::runtime;

pub(super) struct Prober<'a> {
    pub sandbox: &'a Sandbox,
    pub container: &'a Container,
    pub launcher: &'a Launcher,
}

/// The probe, if it is of a kind that the node runs.
pub(super) fn supported(probe: &Option<Probe>) -> Option<&Probe> {
    probe.as_ref().filter(|probe| probe.exec.is_some() || probe.http_get.is_some())
}

impl Prober<'_> {
    /// Keeps the container's readiness up to date, and returns when it is to be killed.
    pub async fn until_unhealthy(&self) {
        if let Some(startup) = supported(&self.container.startup_probe) {
            sleep(seconds(startup.initial_delay_seconds)).await;
            if !self.next_result(startup, None).await {
                return;
            }
            let ready = supported(&self.container.readiness_probe).is_none();
            self.sandbox.report(self.container, |status| (status.started, status.ready) = (Some(true), ready)).await;
        }
        let dead = async {
            let Some(liveness) = supported(&self.container.liveness_probe) else { return pending().await };
            sleep(seconds(liveness.initial_delay_seconds)).await;
            self.next_result(liveness, Some(true)).await
        };
        tokio::select! {
            _ = dead => {}
            never = self.report_readiness() => match never {},
        }
    }

    async fn report_readiness(&self) -> Infallible {
        let Some(probe) = supported(&self.container.readiness_probe) else { return pending().await };
        sleep(seconds(probe.initial_delay_seconds)).await;
        let mut ready = false;
        loop {
            ready = self.next_result(probe, Some(ready)).await;
            self.sandbox.report(self.container, |status| status.ready = ready).await;
            sleep(seconds(probe.period_seconds)).await;
        }
    }

    /// Probes until a result other than the known one has come often enough in a row.
    async fn next_result(&self, probe: &Probe, known: Option<bool>) -> bool {
        let mut last = None;
        let mut in_a_row = 0;
        loop {
            let passed = timeout(seconds(probe.timeout_seconds), self.check(probe)).await == Ok(Some(true));
            in_a_row = if last == Some(passed) { in_a_row + 1 } else { 1 };
            last = Some(passed);
            let enough = if passed { probe.success_threshold } else { probe.failure_threshold };
            if known != Some(passed) && in_a_row >= enough.unwrap_or(1) {
                return passed;
            }
            sleep(seconds(probe.period_seconds)).await;
        }
    }

    /// An HTTP probe goes to the pod's own address, whatever host it names.
    async fn check(&self, probe: &Probe) -> Option<bool> {
        let Some(get) = &probe.http_get else {
            let process = self.launcher.spawn("probe", probe.exec.as_ref()?.command.as_ref()?).ok()?;
            return Some(process.exited().await.success());
        };
        let port = port_number([self.container], &get.port)?;
        let path = get.path.as_deref().unwrap_or_default().trim_start_matches('/');
        let response = runtime::http().get(format!("http://{}:{port}/{path}", self.sandbox.ip)).send().await.ok()?;
        Some((200..400).contains(&response.status().as_u16()))
    }
}

fn seconds(value: Option<i32>) -> Duration {
    Duration::from_secs(value.unwrap_or(0).unsigned_abs().into())
}
