//! Decodes what the management API says of one queue.
//!
//! A field may hold any JSON, since a queue that is down has `""` for a number and must not spoil a whole list. It is
//! reduced at once to what is needed of it: a tree of JSON can take a hundred times the size of its text.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use jiff::Timestamp;
use queuewake_core::{ErrorKind, ReadError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::errors;
use crate::queue::{Acks, Head, QueueTotals, QueueType, Statistics, timestamp_age};

/// With both switches the broker asks the queues themselves, and not its statistics database.
pub(super) const TOTALS_QUERY: &str = "disable_stats=true&enable_queue_totals=true&\
    columns=name,type,state,leader,members,messages_ready,messages_unacknowledged,auto_delete,exclusive,arguments";

/// The broker answers this from its metadata alone.
pub(super) const NAMES_QUERY: &str = "disable_stats=true&enable_queue_totals=false&columns=name";

pub(super) const STATISTICS_QUERY: &str = "columns=name,consumers,messages_ready,messages_unacknowledged,\
    head_message_timestamp,arguments,effective_policy_definition,message_stats.publish,message_stats.deliver_get,\
    message_stats.redeliver,message_stats.deliver_no_ack,message_stats.get_no_ack,consumer_details.ack_required,\
    consumer_details.prefetch_count";

/// Under these the head is not the oldest message, or can leave with no sign in the counts.
const UNSTEADY_HEAD: [&str; 4] = ["max-priority", "max-length", "max-length-bytes", "message-ttl"];

#[derive(Debug, Deserialize)]
pub(super) struct Named {
    pub name: String,
}

/// A field that is read only if it has the expected type.
#[derive(Debug, Default)]
pub(super) enum Field<T> {
    #[default]
    Absent,
    WrongType,
    Given(T),
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Some(text) = Option::<&RawValue>::deserialize(deserializer)? else { return Ok(Self::Absent) };
        Ok(serde_json::from_str(text.get()).map_or(Self::WrongType, Self::Given))
    }
}

impl<T> Field<T> {
    pub fn get(&self) -> Option<&T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct TotalsRow {
    pub name: String,
    #[serde(default, rename = "type")]
    kind: Field<String>,
    #[serde(default)]
    state: Field<String>,
    #[serde(default)]
    leader: Field<String>,
    #[serde(default)]
    members: Field<[String; 1]>,
    #[serde(default)]
    messages_ready: Field<u64>,
    #[serde(default)]
    messages_unacknowledged: Field<u64>,
    #[serde(default)]
    auto_delete: Field<bool>,
    #[serde(default)]
    exclusive: Field<bool>,
    #[serde(default)]
    arguments: Field<QueueOptions>,
}

impl TotalsRow {
    /// The node of a quorum queue that has no other replica.
    pub fn only_member(&self) -> Option<&str> {
        self.members.get().map(|[member]| member.as_str())
    }

    fn is_running(&self) -> bool {
        match &self.state {
            Field::Absent => true,
            Field::WrongType => false,
            Field::Given(state) => matches!(state.as_str(), "running" | "idle" | "flow" | "live"),
        }
    }

    pub fn counts(&self) -> Result<QueueTotals, ReadError> {
        let name = &self.name;
        let arguments = self.arguments.get();
        let type_name = self.kind.get().map(String::as_str);
        let is_stream = type_name.map_or(arguments.is_some_and(|rules| rules.is_stream), |name| name == "stream");
        if is_stream {
            return Err(errors::stream(name));
        }
        if !self.is_running() {
            return Err(errors::queue_down(name));
        }
        let kind = match type_name {
            Some("classic") => Some(QueueType::Classic),
            Some("quorum") => Some(QueueType::Quorum),
            Some(_) => return Err(errors::wrong_type(name, "of a type that cannot be read")),
            // LavinMQ names no type, and its counts are live.
            None if matches!(self.kind, Field::Absent) => Some(QueueType::Classic),
            None => None,
        };
        let is_temporary = self.auto_delete.get() == Some(&true)
            || self.exclusive.get() == Some(&true)
            || arguments.is_some_and(|rules| rules.expires);
        let leader = self.leader.get().map(|node| BuildHasherDefault::<DefaultHasher>::new().hash_one(node));
        match (kind, self.messages_ready.get(), self.messages_unacknowledged.get()) {
            (Some(kind), Some(&ready), Some(&unacked)) => {
                Ok(QueueTotals { kind, ready, unacked, leader, is_temporary })
            }
            _ => Err(ReadError::new(
                ErrorKind::BadReply,
                format!(
                    "the management API's reply for queue {name:?} has an unreadable type or lacks the statistics messages_ready and \
                     messages_unacknowledged; check that the queue runs, and that no proxy drops the URL's query"
                ),
            )),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct StatisticsRow {
    pub name: String,
    consumers: Field<u64>,
    messages_ready: Field<u64>,
    messages_unacknowledged: Field<u64>,
    head_message_timestamp: Field<u64>,
    arguments: Field<QueueOptions>,
    effective_policy_definition: Field<QueueOptions>,
    message_stats: Field<MessageStats>,
    /// Only the page of one queue has these.
    consumer_details: Field<Vec<Consumer>>,
}

#[derive(Debug, Deserialize)]
struct Consumer {
    ack_required: bool,
    /// 0 is no limit.
    #[serde(default)]
    prefetch_count: Field<u64>,
}

/// What a queue's arguments, or its policies, do to it.
#[derive(Debug, Default)]
struct QueueOptions {
    expires: bool,
    unsteady_head: bool,
    has_priorities: bool,
    federated: bool,
    is_stream: bool,
}

impl<'de> Deserialize<'de> for QueueOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let table = <&RawValue>::deserialize(deserializer)?.get();
        // Erlang writes an empty table either way.
        if serde_json::from_str::<[(); 0]>(table).is_ok() {
            return Ok(Self::default());
        }
        let keys: BTreeMap<String, &RawValue> = serde_json::from_str(table).map_err(serde::de::Error::custom)?;
        let has = |rules: &[&str]| keys.keys().any(|key| rules.contains(&key.strip_prefix("x-").unwrap_or(key)));
        Ok(Self {
            expires: has(&["expires"]),
            unsteady_head: has(&UNSTEADY_HEAD),
            has_priorities: has(&["max-priority"]),
            federated: has(&["federation-upstream", "federation-upstream-set"]),
            is_stream: keys.get("x-queue-type").is_some_and(|kind| kind.get() == r#""stream""#),
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct MessageStats {
    publish: Field<u64>,
    deliver_get: Field<u64>,
    redeliver: Field<u64>,
    deliver_no_ack: Field<u64>,
    get_no_ack: Field<u64>,
}

/// When a request for statistics was made, by each clock.
#[derive(Clone, Copy)]
pub(super) struct RequestTime {
    pub asked: Instant,
    pub ours: Timestamp,
    pub brokers: Option<Timestamp>,
}

impl StatisticsRow {
    /// `None` where the broker has collected none.
    pub fn statistics(&self, clocks: RequestTime) -> Option<Statistics> {
        let counters = self.message_stats.get();
        Some(Statistics {
            asked: clocks.asked,
            consumers: *self.consumers.get()?,
            published: counters.and_then(|counters| counters.publish.get().copied()),
            taken: counters.and_then(|counters| counters.deliver_get.get().copied()),
            redelivered: counters.and_then(|counters| counters.redeliver.get().copied()),
            prefetch_limit: self.prefetch_limit(),
            head: self.head(clocks),
            never_expires: self.never_expires(),
            expires: self.rules().iter().flatten().any(|rules| rules.expires),
            federated: self.rules().iter().flatten().any(|rules| rules.federated),
            has_priorities: self.rules().iter().flatten().any(|rules| rules.has_priorities),
            acks: self.acks(),
        })
    }

    fn prefetch_limit(&self) -> Option<u64> {
        let limits = self.consumer_details.get()?.iter().filter_map(|consumer| consumer.prefetch_count.get());
        limits.map(|&limit| if limit == 0 { u64::MAX } else { limit }).max()
    }

    fn acks(&self) -> Acks {
        let counters = self.message_stats.get().into_iter().flat_map(|it| [&it.deliver_no_ack, &it.get_no_ack]);
        let consumers = self.consumer_details.get().filter(|consumers| !consumers.is_empty());
        Acks {
            all_consumers_ack: consumers.map(|consumers| consumers.iter().all(|consumer| consumer.ack_required)),
            taken_without_ack: counters.filter_map(Field::get).copied().fold(0, u64::saturating_add),
        }
    }

    /// The effective definition covers operator policies, which the totals do not show.
    fn rules(&self) -> [Option<&QueueOptions>; 2] {
        [self.arguments.get(), self.effective_policy_definition.get()]
    }

    fn never_expires(&self) -> bool {
        self.rules().iter().all(|rules| rules.is_some_and(|rules| !rules.expires))
    }

    fn head(&self, clocks: RequestTime) -> Option<Head> {
        let unsteady = self.rules().iter().flatten().any(|rules| rules.unsteady_head);
        // `head_message_timestamp` may be that of an unacknowledged message.
        if unsteady || *self.messages_unacknowledged.get()? > 0 {
            return None;
        }
        let age = timestamp_age(*self.head_message_timestamp.get()?, clocks.ours, clocks.brokers)?;
        Some(Head { age, ready: *self.messages_ready.get()? })
    }
}

#[cfg(test)]
mod tests;
