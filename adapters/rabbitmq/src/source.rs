//! What a signal can read in RabbitMQ. The doc comments here are the resource's field descriptions.

use std::collections::HashSet;

use queuewake_core::{ErrorKind, MAX_QUEUES, ReadError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pattern::{MAX_PATTERN_CHARS, Pattern};

/// Classic or quorum queues of the broker's vhost, summed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "has(self.queues) != has(self.pattern)", "message": ONE_OF}]))]
pub struct Source {
    /// The queues, by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = MAX_QUEUES), inner(length(min = 1, max = 255)))]
    pub queues: Vec<String>,
    /// A regular expression. Every queue with a match anywhere in its name counts, so anchor it with ^ and $. It needs
    /// the broker's managementUrl.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = MAX_PATTERN_CHARS))]
    pub pattern: Option<String>,
    /// The workers acknowledge a message when its job is done, as Celery does only with task_acks_late. It matters in a
    /// vhost that Celery uses, where a running job is otherwise taken to be unseen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub acks_late: bool,
}

const ONE_OF: &str = "give exactly one of pattern, queues";

/// AMQP carries the name of a queue or vhost in a string of at most this many bytes.
pub(crate) const MAX_NAME_BYTES: usize = 255;

impl Source {
    /// Fails if no broker could ever be read with it.
    pub fn check(&self) -> Result<(), ReadError> {
        if self.pattern()?.is_some() { Ok(()) } else { self.names().map(drop) }
    }

    /// `None` for a source that names its queues.
    pub(crate) fn pattern(&self) -> Result<Option<Pattern>, ReadError> {
        if self.pattern.is_some() && !self.queues.is_empty() {
            return Err(ReadError::new(ErrorKind::Settings, ONE_OF));
        }
        self.pattern.as_deref().map(Pattern::new).transpose()
    }

    /// Each queue once, in the order given.
    pub(crate) fn names(&self) -> Result<Vec<&str>, ReadError> {
        let refuse = |problem: String| Err(ReadError::new(ErrorKind::Settings, format!("queues: {problem}")));
        if !(1..=MAX_QUEUES).contains(&self.queues.len()) {
            return refuse(format!("name 1 to {MAX_QUEUES} queues, not {}", self.queues.len()));
        }
        for name in &self.queues {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                return refuse(format!("a queue's name has 1 to {MAX_NAME_BYTES} bytes, not {}", name.len()));
            }
            // RabbitMQ strips these from a declared name, so the two paths would read different queues.
            if name.contains(['\r', '\n']) {
                return refuse(format!("{name:?} holds a line break, which no queue's name can; remove it"));
            }
        }
        let mut seen = HashSet::new();
        Ok(self.queues.iter().map(String::as_str).filter(|name| seen.insert(*name)).collect())
    }
}
