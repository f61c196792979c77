//! What a Job's fields mean to a JobWaker.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;

use crate::api::WAKER_LABEL;

const JOB_CONTROLLER: &str = "kubernetes.io/job-controller";

/// Labels or annotations by which a queue controller takes a Job.
const FOREIGN_MARKS: [&str; 3] =
    ["kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/prebuilt-workload-name", "scheduling.x-k8s.io/suspend"];

/// Groups whose objects suspend and resume the Jobs that they own.
const FOREIGN_OWNERS: [&str; 3] = ["jobset.x-k8s.io", "workload.codeflare.dev", "kubeflow.org"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// Suspended with no pod, and so in the state in which a server lets its resources change.
    Waiting,
    /// It runs, is about to, or still has pods.
    Active,
    /// It will make no pod, whatever we do.
    Idle,
    Succeeded,
    Failed,
}

impl JobState {
    pub fn count(self, jobs: &[&Job]) -> u32 {
        jobs.iter().filter(|job| job.state == self).count() as u32
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub waker: String,
    pub created: Option<Timestamp>,
    pub state: JobState,
    pub suspended: bool,
    pub foreign: bool,
    /// The pods that it runs at once, when it runs.
    pub pods: u32,
    /// Of those, how many the Job controller has yet to make.
    pub missing_pods: u32,
    /// One of its pods is Ready or has succeeded.
    pub has_run: bool,
    pub selector: Option<kube::core::Selector>,
    pub pod: PodSpec,
}

impl Job {
    pub fn of(job: batch::Job) -> Self {
        let name = job.name_any();
        let foreign = is_foreign(&job);
        let waker = job.labels().get(WAKER_LABEL).cloned().unwrap_or_default();
        let meta = job.metadata;
        let spec = job.spec.unwrap_or_default();
        let status = job.status.unwrap_or_default();
        let count = |value: Option<i32>| value.and_then(|value| u32::try_from(value).ok()).unwrap_or(0);
        let is = |name: &str| status.conditions.iter().flatten().any(|it| it.type_ == name && it.status == "True");
        let active = count(status.active);
        let succeeded = count(status.succeeded);
        let suspended = spec.suspend == Some(true);
        let pods = count(spec.parallelism.or(Some(1))).min(match spec.completions {
            Some(_) => count(spec.completions).saturating_sub(succeeded),
            // With no number of completions, the first success ends the making of pods.
            None if succeeded > 0 => active,
            None => u32::MAX,
        });
        let is_ending = meta.deletion_timestamp.is_some() || is("FailureTarget") || is("SuccessCriteriaMet");
        let state = if is("Complete") {
            JobState::Succeeded
        } else if is("Failed") {
            JobState::Failed
        } else if active > 0 || count(status.terminating) > 0 {
            JobState::Active
        } else if is_ending || pods == 0 {
            JobState::Idle
        } else if suspended && (status.start_time.is_none() || is("Suspended")) {
            JobState::Waiting
        } else {
            JobState::Active
        };
        let is_growing = state == JobState::Active && !suspended && !is_ending;
        Self {
            name,
            uid: meta.uid.unwrap_or_default(),
            version: meta.resource_version.unwrap_or_default(),
            waker,
            created: meta.creation_timestamp.map(|time| time.0),
            state,
            suspended,
            foreign,
            pods,
            missing_pods: if is_growing { pods.saturating_sub(active) } else { 0 },
            has_run: succeeded > 0 || count(status.ready) > 0,
            selector: spec.selector.and_then(|selector| selector.try_into().ok()),
            pod: spec.template.spec.unwrap_or_default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, JobState::Succeeded | JobState::Failed)
    }
}

fn is_foreign(job: &batch::Job) -> bool {
    let manager = job.spec.as_ref().and_then(|spec| spec.managed_by.as_deref());
    let mut groups = job.owner_references().iter().filter_map(|owner| Some(owner.api_version.split_once('/')?.0));
    manager.is_some_and(|manager| manager != JOB_CONTROLLER)
        || FOREIGN_MARKS.iter().any(|mark| job.labels().contains_key(*mark) || job.annotations().contains_key(*mark))
        || groups.any(|group| FOREIGN_OWNERS.contains(&group))
}
