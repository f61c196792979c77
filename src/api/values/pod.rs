//! The few fields of a pod that are needed. The rest is never decoded.

use k8s_openapi::api::core::v1 as core;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::Stuck;

#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = core::Pod)]
pub struct Pod {
    pub metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    node_name: Option<String>,
    hostname: Option<String>,
    host_network: bool,
    termination_grace_period_seconds: u64,
    containers: Vec<ContainerSpec>,
    scheduling_gates: Vec<SchedulingGate>,
    init_containers: Vec<IgnoredAny>,
    readiness_gates: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerSpec {
    command: Vec<String>,
    args: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct SchedulingGate {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    phase: String,
    reason: Option<String>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<core::PodIP>,
    conditions: Vec<core::PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ContainerStatus {
    name: String,
    image: String,
    ready: bool,
    restart_count: u32,
    state: core::ContainerState,
    last_state: core::ContainerState,
}

/// The stages of a pod's start, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodStage {
    Created,
    Ungated,
    Scheduled,
    Initialized,
    Started,
    Ready,
}

/// How a pod ended after it was told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Clean,
    /// Its node did not say.
    Unknown,
    Failed,
    /// With SIGKILL, at the end of its grace period.
    Killed,
}

/// Of its Ready pods, a ReplicaSet stops those with the lowest cost first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

const SIGKILL_EXIT_CODE: i32 = 137;

impl Pod {
    pub fn is_ready(&self) -> bool {
        self.is("Ready") && !self.is_leaving()
    }

    /// How a container last failed, and when it was started again if it has been.
    pub fn crash(&self) -> Option<(String, Option<jiff::Timestamp>)> {
        if self.is_leaving() {
            return None;
        }
        self.status.container_statuses.iter().find_map(|container| {
            let end = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
            let why = if end.reason.as_deref() == Some("OOMKilled") { " (OOMKilled)" } else { "" };
            let cause = format!("container {} exited with code {}{why}", container.name, end.exit_code);
            let restarted_at =
                container.state.running.as_ref().and_then(|running| Some(running.started_at.as_ref()?.0));
            (end.exit_code != 0).then_some((cause, restarted_at))
        })
    }

    /// When it was last told to stop. Its node's final deletion moves this to the time of that deletion.
    pub fn told_to_stop_at(&self) -> Option<jiff::Timestamp> {
        let grace = jiff::SignedDuration::from_secs(self.metadata.deletion_grace_period_seconds.unwrap_or(0));
        self.metadata.deletion_timestamp.as_ref()?.0.checked_sub(grace).ok()
    }

    /// How a deleted pod ended. `None` if nothing ran in it when it was first told to stop.
    pub fn exit(&self, told_at: jiff::Timestamp) -> Option<Exit> {
        let exits = self.status.container_statuses.iter().filter_map(|container| {
            let Some(end) = &container.state.terminated else {
                return container.state.running.is_some().then_some(Exit::Unknown);
            };
            if end.finished_at.as_ref().is_none_or(|at| at.0 < told_at) {
                return None;
            }
            match (end.exit_code, end.reason.as_deref()) {
                (0, _) => Some(Exit::Clean),
                (SIGKILL_EXIT_CODE, reason) if reason != Some("OOMKilled") => Some(Exit::Killed),
                _ => Some(Exit::Failed),
            }
        });
        exits.max()
    }

    /// It will never be Ready again.
    pub fn is_leaving(&self) -> bool {
        self.metadata.deletion_timestamp.is_some() || matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
    }

    /// One of its containers runs, or has run.
    pub fn has_run(&self) -> bool {
        self.status.container_statuses.iter().any(ContainerStatus::has_started)
    }

    /// The name that its processes know their host by. The kubelet cuts a long one to fit a DNS label.
    pub fn hostname(&self) -> String {
        let name = self.spec.hostname.as_ref().or(self.metadata.name.as_ref()).map_or("", String::as_str);
        name.get(..63).unwrap_or(name).trim_end_matches(['-', '.']).to_owned()
    }

    /// The addresses that are its own. One on the host's network shares them.
    pub fn addresses(&self) -> Vec<String> {
        self.status.pod_ips.iter().filter(|_| !self.spec.host_network).map(|address| address.ip.clone()).collect()
    }

    /// The kind of its controller.
    pub fn owner_kind(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.kind.as_str())
    }

    pub fn deletion_cost(&self) -> Option<i32> {
        self.metadata.annotations.as_ref()?.get(DELETION_COST)?.parse().ok()
    }

    pub fn grace_period(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.spec.termination_grace_period_seconds)
    }

    /// It runs a Celery worker with the scheduler inside.
    pub fn runs_celery_beat(&self) -> bool {
        self.spec.containers.iter().any(|ContainerSpec { command, args }| {
            // A shell is given the whole line as one argument.
            let words = command.iter().chain(args).flat_map(|line| line.split_whitespace());
            words.skip_while(|word| *word != "worker").any(|word| matches!(word, "-B" | "--beat"))
        })
    }

    pub fn has_init_containers(&self) -> bool {
        !self.spec.init_containers.is_empty()
    }

    /// No node has reported on it, so this is how a watch first shows a new pod.
    pub fn is_new(&self) -> bool {
        self.status.container_statuses.is_empty() && !self.is("PodScheduled")
    }

    /// The last stage that it has reached.
    pub fn stage(&self) -> PodStage {
        let containers = &self.status.container_statuses;
        if self.is("Ready") {
            PodStage::Ready
        } else if !containers.is_empty() && containers.iter().all(ContainerStatus::has_started) {
            PodStage::Started
        } else if self.is("Initialized") {
            PodStage::Initialized
        } else if self.spec.node_name.is_some() {
            PodStage::Scheduled
        } else if self.spec.scheduling_gates.is_empty() {
            PodStage::Ungated
        } else {
            PodStage::Created
        }
    }

    /// A fault that the pod itself reports.
    pub fn fault(&self) -> Option<Stuck> {
        if !self.spec.scheduling_gates.is_empty() {
            let gates: Vec<_> = self.spec.scheduling_gates.iter().map(|gate| gate.name.as_str()).collect();
            return Some(Stuck::new("SchedulingGated", format!("the pod waits for the gates {}", gates.join(", "))));
        }
        if let Some(unscheduled) = self.condition("PodScheduled").filter(|condition| condition.status == "False") {
            return Some(Stuck::new("Unschedulable", unscheduled.message.clone().unwrap_or_default()));
        }
        let containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        containers.filter(|container| !container.ready).find_map(ContainerStatus::fault)
    }

    /// For a pod that is leaving: why the wake that began at `since` therefore has no pod.
    pub fn why_it_left(&self, since: jiff::Timestamp) -> Option<Stuck> {
        let is_of_this_wake = self.metadata.creation_timestamp.as_ref()?.0.as_second() >= since.as_second();
        match &self.status.reason {
            Some(reason) if is_of_this_wake => {
                Some(Stuck::new("PodFailed", format!("the node ended the pod: {reason}")))
            }
            _ if self.metadata.deletion_timestamp.is_some() => {
                Some(Stuck::new("OldPod", "an earlier pod is still terminating"))
            }
            _ => None,
        }
    }

    /// What it is doing, for when that has taken too long.
    pub fn delay(&self) -> Option<Stuck> {
        let unready = self.status.container_statuses.iter().find(|container| !container.ready);
        Some(match (self.stage(), unready) {
            (PodStage::Ready, _) => return None,
            (PodStage::Created | PodStage::Ungated, _) => {
                Stuck::new("NotScheduled", "no scheduler has looked at the pod")
            }
            (PodStage::Scheduled, _) if self.has_init_containers() => {
                Stuck::new("Initializing", "the pod's init containers have not finished")
            }
            (PodStage::Scheduled | PodStage::Initialized, _) => {
                Stuck::new("Starting", "the containers have not started: an image is being pulled, or a volume mounted")
            }
            (PodStage::Started, None) if !self.spec.readiness_gates.is_empty() => {
                Stuck::new("ReadinessGate", "the containers are ready, but a readiness gate of the pod is not")
            }
            (PodStage::Started, unready) => {
                let name = unready.map_or("", |container| &container.name);
                Stuck::new("ReadinessProbe", format!("container {name} runs, but its readiness or startup probe fails"))
            }
        })
    }

    fn condition(&self, name: &str) -> Option<&core::PodCondition> {
        self.status.conditions.iter().find(|condition| condition.type_ == name)
    }

    fn is(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }
}

impl ContainerStatus {
    fn has_started(&self) -> bool {
        self.state.running.is_some() || self.state.terminated.is_some() || self.restart_count > 0
    }

    /// The words stay the same while the container goes round its loop of failing and backing off.
    fn fault(&self) -> Option<Stuck> {
        let name = &self.name;
        let waiting = self.state.waiting.as_ref();
        match waiting.and_then(|waiting| waiting.reason.as_deref()) {
            Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => {
                Some(Stuck::new("ImagePull", format!("cannot pull image {} for container {name}", self.image)))
            }
            Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
                let message = waiting.and_then(|waiting| waiting.message.as_deref()).unwrap_or_default();
                Some(Stuck::new("ContainerError", format!("cannot create container {name}: {message}")))
            }
            reason if reason == Some("CrashLoopBackOff") || self.restart_count > 0 => {
                let ended = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
                let how = ended.map(|end| format!(", last with code {}", end.exit_code)).unwrap_or_default();
                Some(Stuck::new("CrashLoop", format!("container {name} keeps exiting{how}")))
            }
            _ => None,
        }
    }
}
