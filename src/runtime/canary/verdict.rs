//! Decides when a run ends, and with which verdict.

use super::checks::{self, IRREVERSIBLE};
use super::run::Run;
use crate::api::{CanaryPolicySpec, Check, CheckResult, Phase};

/// Gives the run its verdict, if it is time for one. It waits, for at most the SLO, for an outcome that is pending.
pub fn conclude(spec: &CanaryPolicySpec, run: &mut Run, has_pending_outcome: bool) {
    let fails = |check: &Check| check.result == CheckResult::Fail;
    let has_failed_for_good =
        checks::all(spec, run).iter().any(|check| fails(check) && IRREVERSIBLE.contains(&check.name.as_str()));
    if !has_failed_for_good {
        // A wake that is under way at the end is waited for. After the SLO, its work has failed the run or is gone.
        let overtime = run.elapsed() - run.planned_seconds(spec);
        let is_pending = has_pending_outcome || run.open_wake.is_some();
        if overtime < 0.0 || (is_pending && overtime <= spec.slo.0.as_secs_f64()) {
            return;
        }
        run.close_wake(run.observed_until, true);
    }
    let checks = checks::all(spec, run);
    run.verdict = Some(if checks.iter().any(fails) {
        Phase::Failed
    } else if checks.iter().any(|check| check.result == CheckResult::Unknown) {
        Phase::Inconclusive
    } else {
        Phase::Passed
    });
}
