//! The decisions, on Jobs as a server would list them.

use std::time::Duration;

use serde_json::{Value, json};

use super::decide::{Action, NamespaceLimits, Planner};
use super::demand::QueueView;
use super::fit::Room;
use super::job::{Job, JobState};
use super::ledger::{CLAIM_LASTS, catch_up, enter};
use super::rejection::{Rejection, Rejections};
use crate::api::{JobEntry, JobStep, JobWakerSpec, Now, WhenResizeUnsupported};

fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn job(name: &str, change: impl FnOnce(&mut Value)) -> Job {
    let main = json!({"name": "main", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}});
    let mut job = json!({
        "metadata": {"name": name, "uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"suspend": true, "template": {"spec": {"containers": [main]}}},
    });
    change(&mut job);
    Job::of(from(job))
}

fn running(name: &str) -> Job {
    job(name, |job| (job["spec"]["suspend"], job["status"]) = (json!(false), json!({"active": 1})))
}

struct Story {
    spec: JobWakerSpec,
    queue: QueueView,
    jobs: Vec<Job>,
    ledger: Vec<JobEntry>,
    rejections: Rejections,
    namespace: NamespaceLimits,
    elapsed: Duration,
    told: Vec<&'static str>,
}

impl Story {
    fn new(depth: u64, jobs: Vec<Job>) -> Self {
        let gpus = json!({"nvidia.com/gpu": 4});
        let tier =
            |from, resources| json!({"minDepth": from, "containers": [{"name": "main", "resources": resources}]});
        let large = json!({"requests": {"cpu": "8", "memory": "4Gi"}, "limits": gpus});
        let tiers = [tier(1000, large), tier(5, json!({"requests": {"cpu": "4"}}))];
        Self {
            spec: from(json!({"signal": "s", "depthPerJob": 100, "maxActive": 2, "tiers": tiers})),
            queue: QueueView::Fresh(depth),
            jobs,
            ledger: Vec::new(),
            rejections: Rejections::default(),
            namespace: NamespaceLimits::default(),
            elapsed: Duration::ZERO,
            told: Vec::new(),
        }
    }

    fn with_cpu_left(mut self, cpu: &str) -> Self {
        let status = json!({"hard": {"requests.cpu": cpu}, "used": {"requests.cpu": "0"}});
        let quota = json!({"metadata": {"name": "cores"}, "spec": {"hard": status["hard"]}, "status": status});
        self.namespace.room = Room { quotas: vec![from(quota)], ..Room::default() };
        self
    }

    /// One turn, in words.
    fn turn(&mut self) -> String {
        let (jobs, now): (Vec<_>, _) = (self.jobs.iter().collect(), Now::at(self.elapsed));
        self.rejections.expire(&jobs, now.mono);
        let active = jobs.iter().filter(|job| job.state == JobState::Active).count() as u32;
        let is_covered = self.queue.wanted(&self.spec).is_some_and(|wanted| wanted <= active);
        let (ledger, told) = catch_up(&self.ledger, &jobs, &self.rejections, is_covered, now.wall);
        self.told.extend(told.into_iter().map(|(_, event)| event.reason));
        let (spec, queue, rejections) = (&self.spec, self.queue, &self.rejections);
        let plan =
            Planner { spec, queue, jobs: &jobs, ledger: &ledger, rejections, now: now.wall }.plan(&self.namespace);
        self.ledger = ledger.clone();
        let (words, entry) = match plan.action {
            Some(Action::Resume { job, entry, resize, probe }) => {
                let changes = resize.map(|resize| format!(": {}", resize.changes.join(", "))).unwrap_or_default();
                (format!("resume {} at {:?}{changes}{}", job.name, entry.tier, probe.map_or("", |_| "?")), entry)
            }
            Some(Action::StepDown { job, entry }) => (format!("suspend {}", job.name), entry),
            None => return plan.blocked.map_or("nothing".into(), |it| format!("{}: {}", it.reason, it.message)),
        };
        enter(&mut self.ledger, entry);
        words
    }
}

fn waiting(names: &[&str]) -> Vec<Job> {
    names.iter().map(|name| job(name, |_| {})).collect()
}

#[test]
fn the_depth_sets_the_number_of_jobs_and_only_a_fresh_one_resumes_any() {
    let spec = Story::new(0, vec![]).spec;
    let wanted = [0, 1, 100, 101, u64::MAX].map(|depth| QueueView::Fresh(depth).wanted(&spec));
    assert_eq!(wanted, [0, 1, 1, 2, 2].map(Some));
    for queue in
        [QueueView::Stale, QueueView::NoSignal, QueueView::Pinned, QueueView::Outdated(500), QueueView::Fresh(0)]
    {
        assert_eq!(Story { queue, ..Story::new(0, waiting(&["a"])) }.turn(), "nothing", "{queue:?}");
    }
    assert_eq!(Story::new(100, vec![running("a"), job("b", |_| {})]).turn(), "nothing");
    assert!(Story::new(101, vec![running("a"), job("b", |_| {})]).turn().starts_with("resume b"));
}

#[test]
fn jobs_go_by_priority_and_then_age() {
    let older = job("older", |job| job["metadata"]["creationTimestamp"] = json!("2025-01-01T00:00:00Z"));
    let urgent = job("urgent", |job| job["spec"]["template"]["spec"]["priorityClassName"] = json!("high"));
    for (high, first) in [(10, "resume urgent"), (-10, "resume older")] {
        let mut story = Story::new(1, vec![job("a", |_| {}), older.clone(), urgent.clone()]);
        story.namespace.priorities.insert("high".into(), high);
        assert!(story.turn().starts_with(first));
    }
}

#[test]
fn a_resume_with_no_answer_holds_its_slot_until_it_can_no_longer_be_made() {
    let mut story = Story::new(1, waiting(&["b"]));
    assert!(story.turn().starts_with("resume b"));
    // It cannot be tried again, and another Job could run.
    story.jobs = vec![job("a", |_| {}), job("b", |job| job["spec"]["parallelism"] = json!(9))];
    story = story.with_cpu_left("4");
    assert!(story.turn().starts_with("NoTierFits: Job b waits"));
    story.elapsed = CLAIM_LASTS;
    assert!(story.turn().starts_with("resume a"));
}

#[test]
fn the_tier_is_the_largest_that_is_called_for_and_fits() {
    let small = "resume a at Some(5): main requests.cpu 1 to 4";
    let large = "resume a at Some(1000): main requests.cpu 1 to 8, main requests.memory 1Gi to 4Gi, \
                 main limits.nvidia.com/gpu none to 4";
    let pair = || vec![job("a", |job| job["spec"]["parallelism"] = json!(2))];
    assert_eq!([1, 999, 1000].map(|depth| Story::new(depth, pair()).turn()), [small, small, large]);
    assert_eq!(["16", "15"].map(|cpu| Story::new(1000, pair()).with_cpu_left(cpu).turn()), [large, small]);
    let none = Story::new(1000, pair()).with_cpu_left("7").turn();
    assert!(none.starts_with("NoTierFits: Job a waits: no tier fits, not even tier 5: ResourceQuota cores"), "{none}");
}

#[test]
fn a_tier_that_cannot_suit_a_job_is_named_before_there_is_a_backlog() {
    let container = |change: Value| job("a", |job| job["spec"]["template"]["spec"]["containers"][0] = change);
    let unknown = Story::new(0, vec![container(json!({"name": "render"}))]).turn();
    assert_eq!(unknown, "InvalidTier: Job a waits: tier 1000 names the unknown container main: write one of render");
    let capped = Story::new(1, vec![container(json!({"name": "main", "resources": {"limits": {"cpu": "6"}}}))]).turn();
    assert!(capped.starts_with("InvalidTier: Job a waits: with tier 1000, ") && capped.contains("cpu"), "{capped}");
}

#[test]
fn a_server_that_cannot_resize_has_the_job_resumed_as_it_is_or_left() {
    let refused = |choice| {
        let mut story = Story::new(1, waiting(&["a", "b"]));
        story.spec.when_resize_unsupported = choice;
        story.turn();
        story.rejections.add(&story.jobs[0], Rejection::Immutable, Now::at(Duration::ZERO).mono);
        story
    };
    assert_eq!(refused(WhenResizeUnsupported::Resume).turn(), "resume a at None");
    let mut story = refused(WhenResizeUnsupported::Wait);
    assert!(story.turn().starts_with("ResizeUnsupported: Job a waits"));
    story.elapsed = Duration::from_secs(31);
    assert!(story.turn().starts_with("resume a at Some(5)"));
}

#[test]
fn a_step_down_waits_for_the_pods_to_go_and_gives_back_what_the_larger_tier_added() {
    let mut story = Story::new(1000, waiting(&["a"]));
    story.turn();
    let at = |suspend: bool, status: Value| {
        let large = json!({"requests": {"cpu": "8", "memory": "4Gi"}, "limits": {"nvidia.com/gpu": "4"}});
        vec![job("a", |job| {
            job["spec"]["template"]["spec"]["containers"][0]["resources"] = large;
            (job["spec"]["suspend"], job["status"]) = (json!(suspend), status);
        })]
    };
    (story.jobs, story.elapsed) = (at(false, json!({"active": 1})), Duration::from_secs(119));
    assert_eq!(story.turn(), "nothing");
    (story.elapsed, story.queue) = (Duration::from_secs(120), QueueView::Stale);
    assert_eq!(story.turn(), "nothing");
    story.queue = QueueView::Fresh(1000);
    assert_eq!(story.turn(), "suspend a");
    story.jobs = at(true, json!({"active": 1}));
    assert_eq!((story.turn().as_str(), story.ledger[0].step), ("nothing", JobStep::Suspended));
    story.jobs = at(true, json!({}));
    let changes = "main requests.cpu 8 to 4, main requests.memory 4Gi to 1Gi, main limits.nvidia.com/gpu 4 to none";
    assert_eq!(story.turn(), format!("resume a at Some(5): {changes}"));
    assert!(!story.ledger[0].may_step_down);
    assert_eq!(story.told, ["Resized", "Resumed", "Suspended"]);

    // The backlog goes before it is resumed, so the next one may have the large tier again.
    (story.queue, story.elapsed) = (QueueView::Fresh(0), story.elapsed + CLAIM_LASTS);
    assert_eq!([story.turn(), story.turn()], ["nothing"; 2]);
    story.queue = QueueView::Fresh(1000);
    assert_eq!(story.turn(), "resume a at Some(1000)?");

    let mut story = Story::new(1000, waiting(&["a"]));
    story.turn();
    (story.jobs, story.elapsed) = (at(false, json!({"active": 1, "ready": 1})), Duration::from_secs(120));
    assert_eq!(story.turn(), "nothing");
}

#[test]
fn a_resize_with_no_answer_and_no_resume_is_told_once_and_can_be_undone() {
    let mut story = Story::new(1000, waiting(&["a"]));
    story.turn();
    let large = json!({"requests": {"cpu": "8000m", "memory": "4Gi"}, "limits": {"nvidia.com/gpu": "4"}});
    story.jobs = vec![job("a", |job| job["spec"]["template"]["spec"]["containers"][0]["resources"] = large)];
    (story.queue, story.elapsed) = (QueueView::Stale, CLAIM_LASTS);
    assert_eq!([story.turn(), story.turn()], ["nothing"; 2]);
    story.queue = QueueView::Fresh(5);
    assert!(story.turn().ends_with("limits.nvidia.com/gpu 4 to none"));
    assert_eq!(story.told, ["Resized"]);
}

#[test]
fn a_jobs_fields_say_where_it_stands() {
    let is = |name: &str| json!([{"type": name, "status": "True"}]);
    let started = "2026-01-01T00:00:00Z";
    let rows = [
        (json!({}), json!({}), JobState::Waiting, 1),
        (json!({}), json!({"startTime": started}), JobState::Active, 1),
        (json!({}), json!({"startTime": started, "conditions": is("Suspended")}), JobState::Waiting, 1),
        (json!({}), json!({"terminating": 1}), JobState::Active, 1),
        (json!({}), json!({"conditions": is("FailureTarget")}), JobState::Idle, 1),
        (json!({"parallelism": 0}), json!({}), JobState::Idle, 0),
        (json!({"parallelism": 4, "completions": 5}), json!({"succeeded": 3}), JobState::Waiting, 2),
        (json!({"suspend": false}), json!({}), JobState::Active, 1),
        (json!({"suspend": false}), json!({"conditions": is("Failed")}), JobState::Failed, 1),
    ];
    for (spec, status, state, pods) in rows {
        let job = job("a", |job| {
            spec.as_object().unwrap().iter().for_each(|(field, value)| job["spec"][field] = value.clone());
            job["status"] = status.clone();
        });
        assert_eq!((job.state, job.pods), (state, pods), "{spec} {status}");
    }
}

#[test]
fn another_controllers_job_is_foreign() {
    let owner = |version| json!([{"apiVersion": version, "kind": "K", "name": "n", "uid": "u"}]);
    let rows = [
        ("spec", "managedBy", json!("kueue.x-k8s.io/multikueue"), true),
        ("spec", "managedBy", json!("kubernetes.io/job-controller"), false),
        ("metadata", "labels", json!({"kueue.x-k8s.io/queue-name": "q"}), true),
        ("metadata", "ownerReferences", owner("jobset.x-k8s.io/v1alpha2"), true),
        ("metadata", "ownerReferences", owner("batch/v1"), false),
    ];
    for (part, field, value, foreign) in rows {
        assert_eq!(job("a", |job| job[part][field] = value.clone()).foreign, foreign, "{value}");
    }
}

#[test]
fn a_refusal_never_quotes_the_pod_template() {
    let rejection = |field: &str, detail: &str| {
        let message = format!(r#"Invalid value: {{"env":[{{"value":"hunter2"}}]}}: {detail}"#);
        let details = json!({"causes": [{"field": field, "message": message}]});
        Rejection::of(&from(json!({"code": 422, "message": format!("{field}: {message}"), "details": details})))
    };
    assert_eq!(rejection("spec.template", "field is immutable"), Rejection::Immutable);
    let why = "spec.selector: Invalid value: ...: field is immutable".into();
    assert_eq!(rejection("spec.selector", "field is immutable"), Rejection::Other { why, certain: true });
}
