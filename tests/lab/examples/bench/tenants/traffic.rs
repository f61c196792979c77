//! The commands that a framework's producers and workers send to Redis, for many queues over one connection.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::ValueEnum;
use redis::Pipeline;
use serde_json::json;

/// The jobs that wait in each busy queue.
pub const BACKLOG: u64 = 10;

/// The tasks that a Celery worker with one process holds by default.
const PREFETCH: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Framework {
    List,
    Sidekiq,
    Celery,
}

impl Framework {
    pub fn source(self) -> &'static str {
        match self {
            Self::List => "redisList",
            Self::Sidekiq => "sidekiq",
            Self::Celery => "celery",
        }
    }

    /// Leaves what stays of a queue that was once used.
    pub fn declare(self, commands: &mut Pipeline, queue: &str) {
        match self {
            Self::List => commands.cmd("DEL").arg(queue),
            Self::Sidekiq => commands.sadd("queues", queue),
            Self::Celery => commands.sadd(format!("_kombu.binding.{queue}"), format!("{queue}\x06\x16\x06\x16{queue}")),
        };
    }

    pub fn send(self, commands: &mut Pipeline, queue: &str, number: u64) {
        commands.lpush(self.list(queue), self.job(queue, number));
    }

    /// One second of a worker, which takes the job with this number.
    pub fn work(self, commands: &mut Pipeline, queue: &str, pod: &str, number: u64) {
        commands.cmd("RPOP").arg(self.list(queue));
        match self {
            Self::List => {}
            Self::Sidekiq if number.is_multiple_of(5) => {
                let process = format!("{pod}:1:5d1c0a3b");
                let run_at = jiff::Timestamp::now().as_second();
                let record = json!({"queue": queue, "payload": self.job(queue, number), "run_at": run_at});
                commands.sadd("processes", &process).incr("stat:processed", 5);
                commands.hset(format!("{process}:work"), "1", record.to_string()).expire(format!("{process}:work"), 60);
            }
            Self::Sidekiq => {}
            Self::Celery => {
                let held = format!(r#"[{}, "", "{queue}"]"#, self.job(queue, number));
                commands.hset("unacked", format!("{queue}-{}", number % PREFETCH), held);
                if number.is_multiple_of(2) {
                    let event =
                        json!({"hostname": format!("celery@{pod}"), "freq": 2.0, "active": 1, "processed": number});
                    let message = json!({"body": BASE64_STANDARD.encode(event.to_string()), "pad": "x".repeat(500)});
                    commands.publish("/0.celeryev/worker.heartbeat", message.to_string());
                }
            }
        }
    }

    pub fn stop_worker(self, commands: &mut Pipeline, pod: &str) {
        let process = format!("{pod}:1:5d1c0a3b");
        if self == Self::Sidekiq {
            commands.srem("processes", &process).del(format!("{process}:work"));
        }
    }

    fn list(self, queue: &str) -> String {
        if self == Self::Sidekiq { format!("queue:{queue}") } else { queue.to_owned() }
    }

    /// As large as the framework makes a job with a few short arguments.
    fn job(self, queue: &str, number: u64) -> String {
        let now = jiff::Timestamp::now().as_duration().as_secs_f64();
        let job = match self {
            Self::Celery => json!({"body": "x".repeat(950), "headers": {"id": number, "eta": null}}),
            _ => json!({"queue": queue, "jid": number, "args": ["x".repeat(150)], "enqueued_at": now}),
        };
        job.to_string()
    }
}
