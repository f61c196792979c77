//! What the API server's rejection of a write to a Job means, and how long it is believed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kube::core::Status;

use super::job::Job;

/// A policy can be mended, or a cluster upgraded, with no word to us.
pub const TRY_AGAIN_AFTER: Duration = Duration::from_secs(30);

const LONGEST_MESSAGE: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The server does not let a Job's resources change.
    Immutable,
    Other {
        why: String,
        /// False for a fault of the server, after which the write may have been made all the same.
        certain: bool,
    },
}

impl Rejection {
    pub fn of(status: &Status) -> Self {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let mut of_template = causes.filter(|cause| cause.field.starts_with("spec.template"));
        if status.code == 422 && of_template.any(|cause| cause.message.ends_with("field is immutable")) {
            return Self::Immutable;
        }
        Self::Other { why: without_objects(&status.message), certain: status.code < 500 }
    }
}

/// The server quotes a value that it refuses, and a pod template may hold a password.
fn without_objects(message: &str) -> String {
    let mut text = match message.split_once('{') {
        Some((before, rest)) => format!("{before}...{}", rest.rsplit_once('}').map_or("", |(_, after)| after)),
        None => message.to_owned(),
    };
    text.truncate(text.floor_char_boundary(LONGEST_MESSAGE));
    text
}

/// The latest rejection for each Job, by uid.
#[derive(Clone, Debug, Default)]
pub struct Rejections(HashMap<String, Remembered>);

#[derive(Clone, Debug)]
struct Remembered {
    rejection: Rejection,
    /// `None` once it is time to try again.
    until: Option<Instant>,
}

impl Rejections {
    /// Says whether this is news.
    pub fn add(&mut self, job: &Job, rejection: Rejection, now: Instant) -> bool {
        let remembered = Remembered { rejection: rejection.clone(), until: Some(now + TRY_AGAIN_AFTER) };
        self.0.insert(job.uid.clone(), remembered).is_none_or(|before| before.rejection != rejection)
    }

    pub fn expire(&mut self, jobs: &[&Job], now: Instant) {
        self.0.retain(|uid, _| jobs.iter().any(|job| job.uid == *uid));
        self.0.values_mut().for_each(|it| it.until = it.until.filter(|until| *until > now));
    }

    pub fn of(&self, job: &Job) -> Option<&Rejection> {
        self.0.get(&job.uid).filter(|it| it.until.is_some()).map(|it| &it.rejection)
    }

    pub fn blocks(&self, job: &Job) -> bool {
        matches!(self.of(job), Some(Rejection::Other { .. }))
    }

    pub fn is_certain(&self, job: &Job) -> bool {
        matches!(self.of(job), Some(Rejection::Immutable | Rejection::Other { certain: true, .. }))
    }

    pub fn any_immutable(&self) -> bool {
        self.0.values().any(|it| it.until.is_some() && it.rejection == Rejection::Immutable)
    }

    /// Keeps the server's word on a Job that is about to be written, but not as a reason to give up its claim.
    pub fn lapse(&mut self, job: &Job) {
        self.0.entry(job.uid.clone()).and_modify(|it| it.until = None);
    }
}
