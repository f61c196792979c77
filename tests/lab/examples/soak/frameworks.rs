//! Real workers of the job frameworks, with their defaults, under the manifests that `init` prints.
//!
//! Their Redis is never killed, since they would lose jobs to that themselves. Only queuewake's link to it is cut.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;
use futures::future::{pending, select_all};
use queuewake_lab::{Library, Namespace, Redis, Worker};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::history::{Job, Recorder};
use crate::queues::RECOVERY_SECONDS;

/// Longer than the default linger, so that only a reading of the running job keeps its worker up.
const LONG_JOB_SECONDS: u64 = 50;

pub struct Framework {
    pub name: &'static str,
    library: Library,
    /// The flags of `init` after `--source NAME`.
    flags: &'static str,
    database: usize,
}

/// Each in a database of its own. Half of them have `sleep: Direct`.
pub fn all(redis: &Redis) -> Vec<Framework> {
    let url = |database: usize| format!("{}/{database}", redis.url());
    let python = |name, database| Some(Library::python(name, &url(database)).ordinary(&format!("{name}_app.py")));
    let rows = [
        ("celery", python("celery", 0), "--queue celery"),
        ("rq", python("rq", 1), "--queue default --sleep direct"),
        ("dramatiq", python("dramatiq", 2), "--queue default"),
        ("bullmq", Some(Library::node("bullmq", &url(3)).ordinary("bullmq.js")), "--queue default --sleep direct"),
        (
            "sidekiq",
            Library::sidekiq(&url(4)).map(|it| it.ordinary("sidekiq_app.rb")),
            "--queue default --sleep direct",
        ),
        (
            "laravel",
            Library::laravel(&url(5)).map(|it| it.ordinary("laravel.php")),
            "--queue default --prefix shop_database_",
        ),
    ];
    let rows = rows.into_iter().enumerate();
    rows.filter_map(|(database, (name, library, flags))| Some(Framework { name, library: library?, flags, database }))
        .collect()
}

impl Framework {
    /// `redis_url` is the one that queuewake is to use.
    pub async fn deploy(&self, queuewake: &Path, namespace: &Namespace, redis_url: &str) {
        let mut worker = Worker::idle(self.name).manifest();
        let pod = &mut worker["spec"]["template"]["spec"];
        pod["containers"][0]["command"] = json!(self.library.words("work", &json!({})));
        // A worker that is stopped by mistake must not get to finish its job.
        pod["terminationGracePeriodSeconds"] = json!(1);
        namespace.apply(worker).await;

        let (name, database) = (self.name, self.database);
        // With one replica, every scale-down is a step to zero.
        let words = format!(
            "init --broker {redis_url}/{database} --workload {name} --max-replicas 1 -o json --source {name} {}",
            self.flags
        );
        let output = tokio::process::Command::new(queuewake).args(words.split(' ')).output().await.expect("run init");
        let mut list: Value = serde_json::from_slice(&output.stdout).expect("init prints JSON");
        list["items"][1]["spec"]["recovery"] = json!(format!("{RECOVERY_SECONDS}s"));
        list["items"][2]["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"] = json!(2);
        for object in list["items"].as_array().expect("init prints a list") {
            namespace.apply(object).await;
        }
    }

    /// A few jobs at a time, with pauses in which the worker can sleep and its source can rest.
    async fn produce(&self, recorder: &Recorder, folder: &Path, mut rng: Rng) -> Infallible {
        loop {
            for _ in 0..rng.u8(1..=3) {
                let seconds = if rng.u8(..5) == 0 { LONG_JOB_SECONDS } else { rng.u64(..4) };
                let record = folder.join(queuewake_lab::unique(self.name));
                self.library.call("send", json!({"record": record, "seconds": seconds})).await;
                let job = Job { framework: self.name, record, sent: recorder.now(), starts: 0, ends: 0 };
                recorder.history().jobs.push(job);
            }
            sleep(Duration::from_secs(rng.u64(20..180))).await;
        }
    }
}

pub async fn produce(frameworks: &[Framework], recorder: &Recorder, folder: PathBuf, mut rng: Rng) -> Infallible {
    if frameworks.is_empty() {
        return pending().await;
    }
    select_all(frameworks.iter().map(|framework| Box::pin(framework.produce(recorder, &folder, rng.fork())))).await.0
}

/// Takes in what the workers have noted of each job.
pub fn read_records(recorder: &Recorder) {
    for job in &mut recorder.history().jobs {
        let record = std::fs::read_to_string(&job.record).unwrap_or_default();
        (job.starts, job.ends) = (record.matches("started").count(), record.matches("finished").count());
    }
}
