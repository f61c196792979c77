//! `--wait`: reads again until every policy has a verdict.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use super::fetch::PolicyReader;
use super::prose;
use super::report::{CanaryReport, NoPhase, PolicyState};
use crate::api::GoDuration;
use crate::cli::output::{note, printable};

/// Reads slow down as the wait grows, so that a short run is answered promptly and a day's is cheap.
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(15);

/// Outlasts the restart or upgrade of a control plane.
const LONGEST_OUTAGE: GoDuration = GoDuration::seconds(300);

/// The reports as they stood when the wait ended.
pub async fn for_verdicts(
    policies: &PolicyReader,
    mut reports: Vec<CanaryReport>,
    timeout: Option<GoDuration>,
) -> anyhow::Result<Vec<CanaryReport>> {
    let polling = poll(policies, &mut reports);
    match timeout {
        None => polling.await?,
        Some(timeout) => match tokio::time::timeout(timeout.0, polling).await {
            Ok(ended) => ended?,
            Err(_) => note(&format!("Stopped waiting after {timeout}, with no verdict.")),
        },
    }
    Ok(reports)
}

async fn poll(policies: &PolicyReader, reports: &mut Vec<CanaryReport>) -> anyhow::Result<()> {
    let began = Instant::now();
    let mut shown = HashSet::new();
    let mut failing_since = None;
    while !is_over(reports) {
        let lines: Vec<_> = reports.iter().map(prose::progress).collect();
        lines.iter().filter(|line| !shown.contains(*line)).for_each(|line| note(line));
        shown = lines.into_iter().collect();
        sleep((began.elapsed() / 60).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        match policies.read().await {
            Ok(now) => {
                if failing_since.is_some() {
                    failing_since = None;
                    note("The API server answers again.");
                }
                *reports = with_deleted(std::mem::take(reports), now);
            }
            // Every error is retried: an API server that has just started answers 403 and 404 for a moment.
            Err(error) => {
                let since = failing_since.get_or_insert_with(|| {
                    note(&format!("Trying again for up to {LONGEST_OUTAGE}, as the policy cannot be read: {error}"));
                    Instant::now()
                });
                let cause = printable(&error.to_string());
                ensure!(since.elapsed() < LONGEST_OUTAGE.0, "could not read the policy for {LONGEST_OUTAGE}: {cause}");
            }
        }
    }
    Ok(())
}

pub fn is_over(reports: &[CanaryReport]) -> bool {
    let is_final = |report: &CanaryReport| match report.state {
        PolicyState::Phase(phase) => phase.is_verdict(),
        PolicyState::NoPhase(why) => why == NoPhase::Unreadable,
    };
    reports.iter().all(is_final) || reports.iter().any(|report| report.state == PolicyState::NoPhase(NoPhase::Deleted))
}

/// Keeps a deleted policy in the list, so that deleting one cannot make a pipeline pass. A policy that was created
/// again under the same name counts as deleted.
pub fn with_deleted(before: Vec<CanaryReport>, mut now: Vec<CanaryReport>) -> Vec<CanaryReport> {
    let present: HashSet<_> = now.iter().map(|report| report.uid.clone()).collect();
    for gone in before.into_iter().filter(|report| !present.contains(&report.uid)) {
        now.retain(|report| report.key != gone.key);
        now.push(gone.deleted());
    }
    now.sort_by(|a, b| a.key.cmp(&b.key));
    now
}
