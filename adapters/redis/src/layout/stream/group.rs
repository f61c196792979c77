//! What `XINFO GROUPS` says of a group, and how far that can be trusted.

use redis::Value;

use crate::reply;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EntryId {
    millis: u64,
    sequence: u64,
}

impl EntryId {
    fn parse(value: &Value) -> Option<Self> {
        let (millis, sequence) = reply::text(value)?.split_once('-')?;
        Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
    }

    /// The ids in a reply to `XRANGE` or `XPENDING`.
    pub fn of_entries(entries: &Value) -> Option<Vec<Self>> {
        reply::items(entries)?.iter().map(|entry| Self::parse(reply::items(entry)?.first()?)).collect()
    }

    /// The lowest id above this one.
    pub fn next(self) -> Option<Self> {
        match self.sequence.checked_add(1) {
            Some(sequence) => Some(Self { sequence, ..self }),
            None => Some(Self { millis: self.millis.checked_add(1)?, sequence: 0 }),
        }
    }

    /// When the entry was added, if Redis chose its id.
    pub fn seconds(self) -> f64 {
        self.millis as f64 / 1e3
    }
}

impl std::fmt::Display for EntryId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

/// The entries not yet delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub count: u64,
    pub lower_bound: bool,
    pub first: Option<EntryId>,
    /// Another scan of the same entries would show no more.
    pub is_final: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// Of the whole stream, acknowledged entries included.
    pub length: u64,
    pub pending: u64,
    pub last_delivered: EntryId,
    pub lag: Option<i64>,
    pub entries_read: Option<i64>,
}

impl Group {
    /// `None` for a malformed reply, and `Some(None)` if there is no such group.
    pub fn find(groups: &Value, name: &str, length: u64) -> Option<Option<Self>> {
        for group in reply::items(groups)? {
            if reply::bytes(reply::field(group, "name")?)? == name.as_bytes() {
                return Some(Some(Self {
                    length,
                    pending: reply::count(reply::field(group, "pending")?)?,
                    last_delivered: EntryId::parse(reply::field(group, "last-delivered-id")?)?,
                    lag: reply::field(group, "lag").and_then(reply::integer),
                    entries_read: reply::field(group, "entries-read").and_then(reply::integer),
                }));
            }
        }
        Some(None)
    }

    /// How many entries were added since `before`, if some were and none was delivered.
    pub fn added_since(&self, before: &Self) -> Option<u64> {
        let by_lag = self.lag.zip(before.lag).and_then(|(now, then)| u64::try_from(now.checked_sub(then)?).ok());
        let added = self.length.saturating_sub(before.length).max(by_lag.unwrap_or(0)).min(self.length);
        if added > 0 && self.last_delivered == before.last_delivered { Some(added) } else { None }
    }

    /// Whether another entry would change the lag. Some servers cap it at the length.
    pub fn lag_shows_additions(&self) -> bool {
        self.lag.and_then(|lag| u64::try_from(lag).ok()).is_some_and(|lag| lag == 0 || lag < self.length)
    }

    /// Whether every entry that was ever added is still there, which is when all servers get the lag right.
    pub fn has_lost_nothing(&self) -> bool {
        self.entries_read.is_some() && self.added() == Some(self.length)
    }

    /// How many entries were ever added, where the server gives a lag.
    pub fn added(&self) -> Option<u64> {
        // A group that has read nothing has no count of it.
        let read = match self.entries_read {
            None if self.last_delivered == EntryId::default() => Some(0),
            read => read,
        };
        u64::try_from(self.lag?.checked_add(read?)?).ok()
    }

    /// Completes a count that stopped early, in a stream that holds at least `delivered` entries that do not wait.
    pub fn estimate(&self, seen: Backlog, delivered: u64) -> Backlog {
        match self.lag.and_then(|lag| u64::try_from(lag).ok()).filter(|&lag| lag >= seen.count) {
            Some(lag) => Backlog { count: lag.min(self.length.saturating_sub(delivered)).max(seen.count), ..seen },
            None => Backlog { count: seen.count.max(1), lower_bound: true, ..seen },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(length: u64, lag: Option<i64>) -> Group {
        Group { length, lag, ..Group::default() }
    }

    #[test]
    fn lag_completes_a_count_only_where_it_fits_what_was_seen() {
        for (lag, seen, expected) in [
            (Some(30), 10, (30, false)),
            (Some(900), 10, (45, false)),
            (Some(0), 0, (0, false)),
            (Some(3), 10, (10, true)),
            (Some(-3), 0, (1, true)),
            (None, 10, (10, true)),
            (None, 0, (1, true)),
        ] {
            let waiting = group(50, lag).estimate(Backlog { count: seen, ..Backlog::default() }, 5);
            assert_eq!((waiting.count, waiting.lower_bound), expected, "lag {lag:?}, {seen} seen");
        }
    }

    #[test]
    fn new_entries_show_in_the_length_or_the_lag() {
        for (before, now, expected) in [
            (group(5, Some(0)), group(6, Some(1)), Some(1)),
            (group(5, Some(0)), group(5, Some(2)), Some(2)),
            (group(5, Some(40)), group(6, Some(41)), Some(1)),
            (group(5, Some(0)), group(6, None), Some(1)),
            (group(5, Some(0)), group(0, Some(1)), None),
            (group(5, None), group(5, Some(40)), None),
            (group(5, None), Group { last_delivered: EntryId { millis: 1, sequence: 0 }, ..group(6, None) }, None),
        ] {
            assert_eq!(now.added_since(&before), expected, "{before:?} to {now:?}");
        }
    }

    #[test]
    fn the_next_id_carries_over_and_ends() {
        assert_eq!(EntryId { millis: 1, sequence: u64::MAX }.next(), Some(EntryId { millis: 2, sequence: 0 }));
        assert_eq!(EntryId { millis: u64::MAX, sequence: u64::MAX }.next(), None);
    }
}
