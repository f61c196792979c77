//! `--wait`: reads again until every policy has a verdict.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use super::fetch::Policies;
use super::prose;
use super::report::{Gap, Report, Standing};
use crate::api::GoDuration;
use crate::cli::manifest::printable;
use crate::cli::output::note;

/// Reads slow down as the wait grows, so that a short run is answered promptly and a day's is cheap.
const PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(15));

/// Outlasts the restart or upgrade of a control plane.
const LONGEST_OUTAGE: GoDuration = GoDuration::seconds(300);

/// The reports as they stood when the wait ended.
pub async fn for_verdicts(
    policies: &Policies,
    mut reports: Vec<Report>,
    timeout: Option<GoDuration>,
) -> anyhow::Result<Vec<Report>> {
    let following = follow(policies, &mut reports);
    match timeout {
        None => following.await?,
        Some(timeout) => match tokio::time::timeout(timeout.0, following).await {
            Ok(ended) => ended?,
            Err(_) => note(&format!("Stopped waiting after {timeout}, with no verdict.")),
        },
    }
    Ok(reports)
}

async fn follow(policies: &Policies, reports: &mut Vec<Report>) -> anyhow::Result<()> {
    let (began, mut shown, mut failing_since) = (Instant::now(), HashSet::new(), None);
    while !is_over(reports) {
        let lines: Vec<_> = reports.iter().map(prose::progress).collect();
        lines.iter().filter(|line| !shown.contains(*line)).for_each(|line| note(line));
        shown = lines.into_iter().collect();
        sleep((began.elapsed() / 60).clamp(PAUSE.0, PAUSE.1)).await;
        match policies.read().await {
            Ok(now) => {
                if failing_since.take().is_some() {
                    note("The API server answers again.");
                }
                *reports = with_deleted(std::mem::take(reports), now);
            }
            // Any error may pass: an API server that has just started refuses, and denies resources, for a moment.
            Err(error) => {
                let since = failing_since.get_or_insert_with(|| {
                    note(&format!("Trying again for up to {LONGEST_OUTAGE}: {error}"));
                    Instant::now()
                });
                let cause = printable(&error.to_string());
                ensure!(since.elapsed() < LONGEST_OUTAGE.0, "could not read the policy for {LONGEST_OUTAGE}: {cause}");
            }
        }
    }
    Ok(())
}

pub fn is_over(reports: &[Report]) -> bool {
    let is_final = |report: &Report| match report.standing {
        Standing::Phase(phase) => phase.is_verdict(),
        Standing::Gap(gap) => gap == Gap::Unreadable,
    };
    reports.iter().all(is_final) || reports.iter().any(|report| report.standing == Standing::Gap(Gap::Deleted))
}

/// A deleted policy stays in the list, so that deleting it cannot open a gate. One made anew under its name is another.
pub fn with_deleted(before: Vec<Report>, mut now: Vec<Report>) -> Vec<Report> {
    let present: HashSet<_> = now.iter().map(|report| report.uid.clone()).collect();
    for gone in before.into_iter().filter(|report| !present.contains(&report.uid)) {
        now.retain(|report| report.key != gone.key);
        now.push(gone.deleted());
    }
    now.sort_by(|a, b| a.key.cmp(&b.key));
    now
}
