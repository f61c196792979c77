//! Kubernetes Events. Each is its own object: the library's recorder merges by reason and loses the message.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Api, ObjectMeta, PostParams};
use parking_lot::Mutex;

use super::within_deadline;
use crate::api::{WakeOutcome, WakeRecord};

/// Something that a user should find with `kubectl describe`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason, message: message.into() }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: true, reason, message: message.into() }
    }
}

/// An Event for each wake that has ended since `before`.
pub fn ended_wakes(before: &[WakeRecord], after: &[WakeRecord]) -> impl Iterator<Item = Event> {
    let ended = after.iter().filter(|wake| wake.has_ended());
    let ended = ended.filter(move |wake| !before.iter().any(|was| was.is_same_wake(wake) && was.has_ended()));
    ended.map(|wake| match wake.outcome {
        WakeOutcome::Abandoned => Event::warning("WakeAbandoned", &wake.summary),
        WakeOutcome::TimedOut => Event::warning("WakeTimedOut", &wake.summary),
        _ => Event::normal("Woke", &wake.summary),
    })
}

/// A burst covers a broker that fails under some hundreds of signals. One that flaps must not fill etcd.
const BURST: u32 = 500;
const ONE_EVERY: Duration = Duration::from_millis(100);

pub struct EventRecorder {
    client: kube::Client,
    /// A leaky bucket: when the Events so far would all have been sent at the steady rate.
    empty_at: Mutex<Instant>,
}

impl EventRecorder {
    pub fn new(client: kube::Client) -> Self {
        Self { client, empty_at: Mutex::new(Instant::now()) }
    }

    fn admit(&self, now: Instant) -> bool {
        let mut empty_at = self.empty_at.lock();
        let admitted = *empty_at < now + ONE_EVERY * BURST;
        if admitted {
            *empty_at = now.max(*empty_at) + ONE_EVERY;
        }
        admitted
    }

    /// Best effort, like all Events: the status says the same.
    pub async fn publish(&self, about: &ObjectReference, event: Event) {
        if !self.admit(Instant::now()) {
            return;
        }
        let now = Timestamp::now();
        let name = about.name.as_deref().unwrap_or_default();
        let object = core::Event {
            metadata: ObjectMeta {
                name: Some(format!(
                    "{}.{:x}",
                    name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']),
                    now.as_nanosecond()
                )),
                ..ObjectMeta::default()
            },
            involved_object: about.clone(),
            type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason.into()),
            message: Some(event.message),
            source: Some(EventSource { component: Some("queuewake".into()), host: None }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..core::Event::default()
        };
        let api = Api::namespaced(self.client.clone(), about.namespace.as_deref().unwrap_or("default"));
        match within_deadline(api.create(&PostParams::default(), &object)).await {
            // A namespace that is being deleted takes no new objects.
            Err(error) if !error.to_string().contains("being terminated") => {
                tracing::warn!(object = name, reason = event.reason, %error, "cannot write an Event");
            }
            _ => {}
        }
    }
}
