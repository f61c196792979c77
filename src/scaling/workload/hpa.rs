//! The few facts that are kept of an HPA.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::autoscaling::v2::{
    HPAScalingRules, HorizontalPodAutoscaler, HorizontalPodAutoscalerCondition, HorizontalPodAutoscalerStatus,
    MetricSpec, MetricTarget,
};

use super::route::Route;
use crate::api::{GROUP, Metric, Milli, ScaleTarget, Selector};
use crate::scaling::Target;
use crate::scaling::rule::{FetchState, MetricError};

/// The controller's default, which a cluster may have changed.
const DEFAULT_WINDOW_SECONDS: u32 = 300;

#[derive(Clone, Debug, PartialEq)]
pub struct Hpa {
    pub target: ScaleTarget,
    pub min_replicas: u32,
    /// What it reads of our signals.
    pub metrics: Vec<HpaMetric>,
    pub counts: Option<SyncCounts>,
    pub scale_up: ScaleUp,
    pub scale_down_window: Duration,
    /// The condition `ScaledToZero`, which Kubernetes writes from 1.36.
    pub scaled_to_zero: Option<bool>,
    /// It takes its workload for one that someone stopped.
    pub scaling_disabled: bool,
    /// Its last sync found one of our metrics above 0.
    pub sees_work: bool,
    /// Its metrics that have the names of our gauges. They count once a signal names it.
    pub(super) gauges: Vec<HpaMetric>,
    /// The target of its first External metric that has no name of ours.
    pub(super) other_target: Option<Target>,
    fetch_failure: Option<FetchFailure>,
}

/// What an HPA's scale-up policies do at zero replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScaleUp {
    LeavesZero,
    /// Any percentage of zero is zero.
    StaysAtZero,
    Disabled,
}

impl ScaleUp {
    pub fn of(rules: &HPAScalingRules) -> Self {
        let mut by_pods = rules.policies.iter().flatten().map(|policy| policy.type_ == "Pods").peekable();
        let leaves = match rules.select_policy.as_deref() {
            Some("Disabled") => return Self::Disabled,
            Some("Min") => by_pods.all(|by_pods| by_pods),
            _ => by_pods.peek().is_none() || by_pods.any(|by_pods| by_pods),
        };
        if leaves { Self::LeavesZero } else { Self::StaysAtZero }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct HpaMetric {
    pub metric: Metric,
    pub route: Route,
    pub target: Target,
    /// It gets the value from another adapter, so it never asks us.
    pub via_prometheus: bool,
}

/// The replica counts of the HPA's last sync.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyncCounts {
    /// The replicas that it found.
    pub current: u32,
    /// The replicas that it left behind.
    pub desired: u32,
    /// It computed that count, rather than failing to.
    pub computed: bool,
    pub scaled_at: Option<Timestamp>,
}

/// A failure to get one of our metrics.
#[derive(Clone, Debug, PartialEq)]
struct FetchFailure {
    since: Timestamp,
    external: bool,
    error: MetricError,
}

impl Hpa {
    pub fn of(object: &HorizontalPodAutoscaler) -> Self {
        let spec = &object.spec;
        let (gauges, metrics) =
            spec.metrics.iter().flatten().filter_map(HpaMetric::of).partition(|it| it.via_prometheus);
        let others = spec.metrics.iter().flatten().filter(|metric| HpaMetric::of(metric).is_none());
        let other_target = others.filter_map(|metric| target_of(&metric.external.as_ref()?.target, true)).next();
        // A status with no conditions is the API server's empty default: the HPA has not synced yet.
        let status = object.status.as_ref().filter(|status| status.conditions.iter().flatten().next().is_some());
        let condition = |name| status?.conditions.iter().flatten().find(|condition| condition.type_ == name);
        let scale_up = spec.behavior.as_ref().and_then(|behavior| behavior.scale_up.as_ref());
        let window =
            spec.behavior.as_ref().and_then(|behavior| behavior.scale_down.as_ref()?.stabilization_window_seconds);
        Self {
            target: ScaleTarget {
                api_version: spec.scale_target_ref.api_version.clone().unwrap_or_default(),
                kind: spec.scale_target_ref.kind.clone(),
                name: spec.scale_target_ref.name.clone(),
            },
            min_replicas: count(spec.min_replicas.unwrap_or(1)),
            metrics,
            counts: status.and_then(SyncCounts::of),
            scale_up: scale_up.map_or(ScaleUp::LeavesZero, ScaleUp::of),
            scale_down_window: Duration::from_secs(window.map_or(DEFAULT_WINDOW_SECONDS, count).into()),
            scaled_to_zero: condition("ScaledToZero").map(|condition| condition.status == "True"),
            scaling_disabled: condition("ScalingActive").is_some_and(is_scaling_disabled),
            sees_work: status.is_some_and(sees_work),
            gauges,
            other_target,
            fetch_failure: status.and_then(FetchFailure::of),
        }
    }

    pub fn reads_signals(&self) -> bool {
        !self.metrics.is_empty()
    }

    /// The metrics that it gets from our metrics APIs.
    pub fn api_metrics(&self) -> impl Iterator<Item = &HpaMetric> {
        self.metrics.iter().filter(|metric| !metric.via_prometheus)
    }

    /// What a wake raises its workload to.
    pub fn least_awake(&self) -> u32 {
        self.min_replicas.max(1)
    }

    pub fn wants_a_replica(&self) -> bool {
        self.counts.is_some_and(|counts| counts.computed && counts.desired > 0)
    }

    /// Its last sync took the workload up from zero, and `before` does not know of that yet.
    pub fn has_just_woken(&self, before: &Self) -> bool {
        self.counts.is_some_and(|counts| counts.current == 0) && self.wants_a_replica() && self.counts != before.counts
    }

    pub fn cannot_reach_us(&self) -> bool {
        self.metric_error() == Some(&MetricError::Unreachable)
    }

    /// Why it last failed to get one of our metrics, if it did.
    pub fn metric_error(&self) -> Option<&MetricError> {
        self.fetch_failure.as_ref().map(|failure| &failure.error)
    }

    /// How its requests fare for a signal that it reads by these metrics.
    ///
    /// Its error is `outdated` once the signal that caused it is no longer among the HPA's. The HPA has had no value for
    /// the others either, so they then count as failing.
    pub fn fetch_state<'a>(
        &self,
        metrics: impl Iterator<Item = &'a HpaMetric>,
        signal: &str,
        outdated: bool,
    ) -> FetchState {
        let Some(FetchFailure { since, external, error }) = &self.fetch_failure else { return FetchState::Fine };
        // A hold makes a gauge absent, and so an HPA fail. Taking that for an outage would hold it for ever.
        let mut routes = metrics.filter(|metric| !metric.via_prometheus).map(|metric| &metric.route).peekable();
        if routes.peek().is_none() {
            return FetchState::Fine;
        }
        if !outdated && !routes.any(|route| matches!(route, Route::External(_)) == *external) {
            return FetchState::Fine;
        }
        match error {
            MetricError::Withheld { signal: other, .. } if !outdated && other != signal => FetchState::Fine,
            MetricError::Withheld { until: Some(until), .. } => FetchState::Held { until: *until },
            MetricError::NoMatch if !outdated => FetchState::Fine,
            _ => FetchState::Failing { since: *since },
        }
    }
}

impl HpaMetric {
    fn of(spec: &MetricSpec) -> Option<Self> {
        let (identifier, target, route) = match (spec.type_.as_str(), &spec.external, &spec.object) {
            ("External", Some(external), _) => {
                let selector = Selector::try_from(external.metric.selector.as_ref()?).ok()?;
                if selector.is_empty() {
                    return None;
                }
                (&external.metric, &external.target, Route::External(selector))
            }
            ("Object", _, Some(object)) => {
                let described = &object.described_object;
                let group = described.api_version.as_deref()?.split('/').next()?;
                if described.kind != "QueueSignal" || group != GROUP {
                    return None;
                }
                (&object.metric, &object.target, Route::Object(described.name.clone()))
            }
            _ => return None,
        };
        // For an external metric the controller goes by the field that is set, whatever `type` says.
        let by_average = matches!(route, Route::External(_)) || target.type_ == "AverageValue";
        let gauge = Metric::of_gauge(&identifier.name);
        let metric = gauge.or(Metric::named(&identifier.name))?;
        Some(Self { metric, route, target: target_of(target, by_average)?, via_prometheus: gauge.is_some() })
    }
}

fn target_of(target: &MetricTarget, by_average: bool) -> Option<Target> {
    Some(match (&target.average_value, &target.value) {
        (Some(each), _) if by_average => Target::AverageValue(Milli::from_quantity(&each.0)?),
        (_, value) => Target::Value(Milli::from_quantity(&value.as_ref()?.0)?),
    })
}

impl SyncCounts {
    fn of(status: &HorizontalPodAutoscalerStatus) -> Option<Self> {
        let mut conditions = status.conditions.iter().flatten();
        if conditions.clone().any(|condition| condition.reason.as_deref() == Some("FailedGetScale")) {
            return None;
        }
        let current = count(status.current_replicas.unwrap_or(0));
        // A sync that fails leaves `desiredReplicas` as an earlier one wrote it.
        let failed = conditions.any(|c| c.status == "False" && matches!(&*c.type_, "AbleToScale" | "ScalingActive"));
        let desired = if failed { current } else { count(status.desired_replicas) };
        Some(Self {
            current,
            desired,
            computed: !failed,
            scaled_at: status.last_scale_time.as_ref().map(|time| time.0),
        })
    }
}

impl FetchFailure {
    fn of(status: &HorizontalPodAutoscalerStatus) -> Option<Self> {
        let condition =
            status.conditions.iter().flatten().find(|c| c.type_ == "ScalingActive" && c.status == "False")?;
        let external = match condition.reason.as_deref()? {
            "FailedGetExternalMetric" => true,
            "FailedGetObjectMetric" => false,
            _ => return None,
        };
        let message = condition.message.as_deref()?;
        let lower_case = message.to_ascii_lowercase();
        if !Metric::all_names().iter().any(|name| lower_case.contains(name)) {
            return None;
        }
        Some(Self {
            since: condition.last_transition_time.as_ref()?.0,
            external,
            error: MetricError::recognise(message),
        })
    }
}

/// GKE's controller has reasons of its own, such as `ScalingDisabledReplicaCountZero`.
pub(super) fn is_scaling_disabled(condition: &HorizontalPodAutoscalerCondition) -> bool {
    condition.reason.as_ref().is_some_and(|reason| reason.starts_with("ScalingDisabled"))
}

fn sees_work(status: &HorizontalPodAutoscalerStatus) -> bool {
    let mut values = status.current_metrics.iter().flatten().filter_map(|metric| {
        let external = metric.external.as_ref().map(|it| (&it.metric, &it.current));
        let (identifier, current) = external.or(metric.object.as_ref().map(|it| (&it.metric, &it.current)))?;
        Metric::named(&identifier.name)?;
        current.average_value.as_ref().or(current.value.as_ref())
    });
    SyncCounts::of(status).is_some_and(|counts| counts.computed) && values.any(|value| value.0 != "0")
}

fn count(replicas: i32) -> u32 {
    u32::try_from(replicas).unwrap_or(0)
}
