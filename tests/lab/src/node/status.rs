//! A pod's status, worked out from its containers' as the kubelet does.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, ContainerState, ContainerStateWaiting, ContainerStatus, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

pub(super) struct PodState {
    init: Vec<ContainerStatus>,
    main: Vec<ContainerStatus>,
    ip: Ipv4Addr,
    finished: bool,
    start_time: Time,
    /// Each condition's value, and since when it has had it.
    conditions: HashMap<&'static str, (bool, Time)>,
}

impl PodState {
    pub fn new(spec: &PodSpec, ip: Ipv4Addr) -> Self {
        let init = spec.init_containers.as_deref().unwrap_or_default();
        let reason = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
        let unstarted = |container: &Container| ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone().unwrap_or_default(),
            started: Some(false),
            state: waiting(reason, None),
            ..Default::default()
        };
        Self {
            init: init.iter().map(unstarted).collect(),
            main: spec.containers.iter().map(unstarted).collect(),
            ip,
            finished: false,
            start_time: now(),
            conditions: HashMap::new(),
        }
    }

    pub fn container(&mut self, name: &str) -> &mut ContainerStatus {
        let mut all = self.init.iter_mut().chain(&mut self.main);
        all.find(|status| status.name == name).expect("a pod's containers never change")
    }

    /// No container will run again.
    pub fn finish(&mut self) {
        self.finished = true;
    }

    /// A strategic merge patch for the pod's status, which leaves the scheduler's condition alone.
    pub fn status(&mut self, now: Time) -> Value {
        let (phase, initialized) = (self.phase(), self.init.iter().all(succeeded));
        let ready = self.main.iter().all(|status| status.ready);
        let unready = match phase {
            "Succeeded" => "PodCompleted",
            "Failed" => "PodFailed",
            _ => "ContainersNotReady",
        };
        let sandboxed = !self.finished;
        let conditions = [
            ("PodReadyToStartContainers", sandboxed, None),
            ("Initialized", initialized, Some("ContainersNotInitialized")),
            ("ContainersReady", ready, Some(unready)),
            ("Ready", ready, Some(unready)),
        ]
        .map(|(kind, holds, why_not)| {
            let known = self.conditions.entry(kind).or_insert((holds, now.clone()));
            if known.0 != holds {
                *known = (holds, now.clone());
            }
            let status = if holds { "True" } else { "False" };
            let reason = if holds { None } else { why_not };
            json!({"type": kind, "status": status, "lastTransitionTime": known.1, "reason": reason})
        });
        json!({
            "phase": phase,
            "conditions": conditions,
            "startTime": self.start_time,
            "hostIP": "127.0.0.1",
            "podIP": self.ip,
            "initContainerStatuses": self.init,
            "containerStatuses": self.main,
        })
    }

    fn phase(&self) -> &'static str {
        if self.finished {
            if self.main.iter().all(succeeded) { "Succeeded" } else { "Failed" }
        } else if self.main.iter().all(|status| status.container_id.is_some()) {
            "Running"
        } else {
            "Pending"
        }
    }
}

fn succeeded(status: &ContainerStatus) -> bool {
    status.state.as_ref().and_then(|state| state.terminated.as_ref()).is_some_and(|end| end.exit_code == 0)
}

pub(super) fn waiting(reason: &str, message: Option<String>) -> Option<ContainerState> {
    Some(ContainerState {
        waiting: Some(ContainerStateWaiting { reason: Some(reason.into()), message }),
        ..Default::default()
    })
}

pub(super) fn now() -> Time {
    Time(jiff::Timestamp::now())
}
