//! How a workload goes to zero, and when.
//!
//! KEDA makes the steps to and from zero itself, `cooldownPeriod` after the last work. Here that time is `linger`,
//! and then `sleepAfter` or the HPA's scale-down window.

use anyhow::{Result, ensure};
use k8s_openapi::api::autoscaling::v2::HPAScalingRules;
use serde_json::{Value, json};

use super::args::Sleep;
use super::fields::Notes;
use crate::api::Pin;
use crate::scaling::rule::SHORT_LINGER;
use crate::scaling::workload::ScaleUp;

const DEFAULT_COOLDOWN: u64 = 300;
/// Kubernetes' scale-down window.
const DEFAULT_WINDOW: u64 = 300;
const BEHAVIOR: &str = "spec.advanced.horizontalPodAutoscalerConfig.behavior";

/// The fields of a ScaledObject that bear on sleep.
pub struct KedaScaling<'a> {
    pub min: i32,
    pub idle: Option<i32>,
    pub cooldown: Option<i32>,
    pub pin: Option<Pin>,
    pub has_resource_metric: bool,
    pub behavior: &'a Value,
}

/// Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SleepPlan {
    pub min_replicas: i32,
    pub sleeps: bool,
    pub linger: u64,
    /// Nothing asks for this linger, so a source that shows running jobs may keep its default.
    pub linger_is_default: bool,
    /// Set for `sleep: Direct`.
    pub sleep_after: Option<u64>,
    /// A scale-down window to give the HPA.
    pub window: Option<u64>,
}

impl KedaScaling<'_> {
    pub fn plan(&self, chosen: Option<Sleep>, notes: &mut Notes) -> Result<SleepPlan> {
        if self.idle.is_some_and(|idle| idle > 0) {
            notes.push("spec.idleReplicaCount: left out: only 0 works, as the HPA keeps minReplicaCount".into());
        }
        let short = SHORT_LINGER.as_secs();
        let sleeps = self.min == 0 || self.idle == Some(0) || self.pin == Some(Pin::Asleep);
        let awake = SleepPlan {
            min_replicas: self.min,
            sleeps,
            linger: short,
            linger_is_default: true,
            sleep_after: None,
            window: None,
        };
        if !sleeps {
            return Ok(awake);
        }
        ensure!(
            self.scale_up() != ScaleUp::Disabled,
            "{BEHAVIOR}.scaleUp: with selectPolicy: Disabled nothing would wake it: remove that, and use maxReplicaCount"
        );
        let cooldown = self.cooldown();
        let linger = cooldown.min(short);
        let obstacles = self.obstacles_to_hpa();
        let mut plan = if chosen == Some(Sleep::Direct) || (chosen.is_none() && !obstacles.is_empty()) {
            if chosen.is_none() {
                notes.push(format!("now sleep: Direct, because with minReplicas: 0 {}", obstacles.join("; and ")));
            }
            notes.push(format!(
                "spec.cooldownPeriod: it sleeps {cooldown} s after its last work, but only once the HPA has come down \
                 to its minimum{}",
                if self.never_scales_down() { ", which with scaleDown Disabled it never does" } else { "" }
            ));
            SleepPlan { min_replicas: self.min.max(1), linger, sleep_after: Some(cooldown - linger), ..awake }
        } else {
            let window = (self.given_window().is_none() && cooldown < DEFAULT_WINDOW).then_some(cooldown - linger);
            let waits = window.unwrap_or(self.window());
            let linger = linger.max(cooldown.saturating_sub(waits));
            notes.push(format!(
                "spec.cooldownPeriod: it sleeps {} s after its last work: a linger of {linger} s, and then the HPA's \
                 scale-down window of {waits} s",
                linger + waits
            ));
            notes.extend(obstacles.iter().map(|it| format!("with minReplicas: 0 {it}: --sleep direct avoids that")));
            SleepPlan { min_replicas: 0, linger, window, ..awake }
        };
        plan.linger_is_default = self.cooldown.is_none() && plan.linger == short;
        Ok(plan)
    }

    /// What an HPA that makes the steps to and from zero would do otherwise than KEDA.
    fn obstacles_to_hpa(&self) -> Vec<&'static str> {
        let up_window = self.behavior["scaleUp"]["stabilizationWindowSeconds"].as_u64().unwrap_or(0);
        let cases = [
            (self.idle == Some(0) && self.min > 0, "idleReplicaCount and minReplicaCount are one number"),
            (self.has_resource_metric, "a cpu or memory metric keeps the workload awake"),
            (
                self.cooldown() < self.window() || self.window() < DEFAULT_WINDOW,
                "one scale-down window times both the sleep and every other step down",
            ),
            (self.never_scales_down(), "a Disabled scaleDown keeps the workload awake"),
            (up_window > 0, "the scaleUp window delays the HPA's step from zero"),
            (self.scale_up() == ScaleUp::StaysAtZero, "the HPA cannot leave zero, as a percentage of zero is zero"),
        ];
        cases.into_iter().filter(|(applies, _)| *applies).map(|(_, obstacle)| obstacle).collect()
    }

    fn cooldown(&self) -> u64 {
        self.cooldown.map_or(DEFAULT_COOLDOWN, |seconds| seconds.unsigned_abs().into())
    }

    fn given_window(&self) -> Option<u64> {
        // A larger number is refused later, when the whole HPA is validated.
        self.behavior["scaleDown"]["stabilizationWindowSeconds"].as_u64().map(|seconds| seconds.min(u32::MAX.into()))
    }

    fn window(&self) -> u64 {
        self.given_window().unwrap_or(DEFAULT_WINDOW)
    }

    fn never_scales_down(&self) -> bool {
        self.behavior["scaleDown"]["selectPolicy"] == "Disabled"
    }

    fn scale_up(&self) -> ScaleUp {
        let rules = &self.behavior["scaleUp"];
        let rules = json!({"selectPolicy": rules["selectPolicy"], "policies": rules["policies"]});
        // Malformed rules are reported later too.
        ScaleUp::of(&serde_json::from_value::<HPAScalingRules>(rules).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_before_a_sleep_is_the_cooldown_as_far_as_the_mode_allows() {
        let (hpa, direct) = (Some(Sleep::Hpa), Some(Sleep::Direct));
        // The cooldown, the given window and the flag; then minReplicas, linger, sleepAfter and the new window.
        for (cooldown, window, chosen, expected) in [
            (None, None, None, (0, 30, None, None)),
            (None, None, direct, (1, 30, Some(270), None)),
            (Some(10), None, None, (1, 10, Some(0), None)),
            (Some(10), None, hpa, (0, 10, None, Some(0))),
            (Some(120), None, hpa, (0, 30, None, Some(90))),
            (Some(10), Some(600), hpa, (0, 10, None, None)),
            (Some(900), None, None, (0, 600, None, None)),
            (None, Some(60), None, (1, 30, Some(270), None)),
            (None, Some(60), hpa, (0, 240, None, None)),
        ] {
            let behavior = &json!({"scaleDown": {"stabilizationWindowSeconds": window}});
            let scaling = KedaScaling { min: 0, idle: None, cooldown, pin: None, has_resource_metric: false, behavior };
            let plan = scaling.plan(chosen, &mut Vec::new()).unwrap();
            let found = (plan.min_replicas, plan.linger, plan.sleep_after, plan.window);
            assert_eq!(found, expected, "{cooldown:?} {window:?} {chosen:?}");
        }
    }

    #[test]
    fn only_a_workload_that_slept_under_keda_sleeps() {
        for (min, idle, has_resource_metric, chosen, expected) in [
            (2, None, false, Some(Sleep::Direct), (2, false)),
            (2, Some(1), false, None, (2, false)),
            (2, Some(0), false, None, (2, true)),
            (2, Some(0), false, Some(Sleep::Hpa), (0, false)),
            (0, None, true, None, (1, true)),
        ] {
            let scaling =
                KedaScaling { min, idle, cooldown: None, pin: None, has_resource_metric, behavior: &json!({}) };
            let plan = scaling.plan(chosen, &mut Vec::new()).unwrap();
            assert_eq!((plan.min_replicas, plan.sleep_after.is_some()), expected, "{min} {idle:?} {chosen:?}");
        }
    }
}
