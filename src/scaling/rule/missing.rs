//! What it means that a queue is not there.

use queuewake_core::{AwakeReason, ErrorKind, Presence, ReadError, Reading, Sample, Warning};

use crate::api::WhenMissing;

/// Reads each queue that does not exist as `whenMissing` says.
pub fn apply_when_missing(mut sample: Sample, when_missing: WhenMissing) -> Result<Sample, ReadError> {
    let mut first = None;
    for queue in sample.queues.iter_mut().filter(|queue| queue.presence == Presence::Missing) {
        queue.ready = u64::from(when_missing == WhenMissing::Wake);
        // The stand-in for a missing queue is no message, so it must not age.
        queue.exact_age = Some(std::time::Duration::ZERO);
        first = first.or(Some(&queue.name));
    }
    let Some(name) = first else { return Ok(sample) };
    let effect = match when_missing {
        WhenMissing::Hold => {
            let message = format!("queue {name:?} does not exist: declare it, correct its name, or set whenMissing");
            return Err(ReadError::new(ErrorKind::MissingQueue, message));
        }
        WhenMissing::Empty => "reads 0 (whenMissing: Empty)",
        WhenMissing::Wake => "reads 1 so that a worker can declare it (whenMissing: Wake)",
    };
    sample.warnings.push(Warning::new("QueueMissing", format!("queue {name:?} does not exist, and {effect}")));
    Ok(sample)
}

/// The evidence that a signal's queues exist. Without any, a wrong name, prefix or database would read 0 for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueEvidence {
    #[default]
    None,
    /// A key of that name changed, as when a waiting worker takes an item at once. A push names no database.
    Pushed,
    /// It changed while no worker ran, and yet nothing was found.
    Elsewhere,
    Found,
}

impl QueueEvidence {
    pub fn is_seen(self) -> bool {
        matches!(self, Self::Found | Self::Pushed)
    }

    pub fn after_push(self, all_asleep: bool) -> Self {
        match self {
            Self::None | Self::Pushed if all_asleep => Self::Elsewhere,
            Self::None => Self::Pushed,
            other => other,
        }
    }

    pub fn after_reading(self, reading: &Reading) -> Self {
        // A name that was meant as a pattern will never match, even if another of the queues exists.
        let has_unseen_pattern = reading.queues.iter().any(|queue| !queue.seen && looks_like_pattern(&queue.name));
        if reading.queues.iter().any(|queue| queue.seen) && !has_unseen_pattern { Self::Found } else { self }
    }

    /// `None` once the queue has been seen.
    pub fn never_seen(self, reading: &Reading) -> Option<Warning> {
        let pattern = reading.queues.iter().find(|queue| !queue.seen && looks_like_pattern(&queue.name));
        let name = &pattern.or(reading.queues.first())?.name;
        let message = match self {
            Self::Found | Self::Pushed => return None,
            _ if pattern.is_some() => format!("no trace of {name:?} has been seen; {NOT_PATTERNS}"),
            Self::None => format!(
                "no trace of {name:?} has been seen yet, so its name, prefix, database or vhost may be wrong; check \
                 them, or send the first job"
            ),
            Self::Elsewhere => format!(
                "a key named {name:?} changed while no worker ran, but is not in this database; check the broker's \
                 database"
            ),
        };
        Some(Warning::keeps_awake(AwakeReason::NeverSeen, message))
    }
}

pub const NOT_PATTERNS: &str = "names are not patterns, so name each queue in full";

/// Whether a name seems meant as a glob. A RabbitMQ pattern with no match stands in slashes.
pub fn looks_like_pattern(name: &str) -> bool {
    name.contains('*') && !name.starts_with('/')
}
