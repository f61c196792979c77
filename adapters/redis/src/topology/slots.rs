//! A cluster's hash slots, and who owns them.

use queuewake_core::Address;
use redis::Value;

use super::address::endpoint;
use crate::reply;

const SLOTS: u16 = 16384;

/// CRC-16/XMODEM of the key, or of what its first braces hold if that is not empty.
fn slot(key: &[u8]) -> u16 {
    let tag = || {
        let rest = &key[key.iter().position(|&byte| byte == b'{')? + 1..];
        Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]).filter(|tag| !tag.is_empty())
    };
    let shift = |crc: u16, _| if crc & 0x8000 == 0 { crc << 1 } else { crc << 1 ^ 0x1021 };
    tag().unwrap_or(key).iter().fold(0, |crc, &byte| (0..8).fold(crc ^ u16::from(byte) << 8, shift)) % SLOTS
}

#[derive(Clone, Debug, PartialEq)]
struct Span<T> {
    first: u16,
    last: u16,
    owner: T,
}

/// In rising order, with no overlap. A slot may have no owner.
#[derive(Clone, Debug, PartialEq)]
pub struct SlotMap<T>(Vec<Span<T>>);

impl<T> SlotMap<T> {
    pub fn whole(owner: T) -> Self {
        Self(vec![Span { first: 0, last: SLOTS - 1, owner }])
    }

    pub fn owner_of(&self, key: &[u8]) -> Option<&T> {
        match &self.0[..] {
            [Span { first: 0, last, owner }] if *last == SLOTS - 1 => Some(owner),
            _ => self.owner(slot(key)),
        }
    }

    fn owner(&self, slot: u16) -> Option<&T> {
        let span = self.0.get(self.0.partition_point(|span| span.last < slot))?;
        if span.first <= slot { Some(&span.owner) } else { None }
    }

    /// One for each run of slots, so an owner may come more than once.
    pub fn each_owner(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|span| &span.owner)
    }

    pub fn map<U>(&self, mut convert: impl FnMut(&T) -> U) -> SlotMap<U> {
        SlotMap(
            self.0
                .iter()
                .map(|Span { first, last, owner }| Span { first: *first, last: *last, owner: convert(owner) })
                .collect(),
        )
    }
}

impl SlotMap<Address> {
    /// The reply of the node at `from` to `CLUSTER SLOTS`. Replicas are left out.
    pub fn parse(reply: &Value, from: &Address) -> Option<Self> {
        let number = |value| u16::try_from(reply::integer(value)?).ok();
        let spans = reply::items(reply)?.iter().map(|row| {
            let [first, last, primary, ..] = reply::items(row)? else { return None };
            let [host, port, ..] = reply::items(primary)? else { return None };
            let host = if *host == Value::Nil { "" } else { reply::text(host)? };
            let span = Span { first: number(first)?, last: number(last)?, owner: endpoint(host, number(port)?, from)? };
            if span.first <= span.last && span.last < SLOTS { Some(span) } else { None }
        });
        let mut spans: Vec<_> = spans.collect::<Option<_>>()?;
        spans.sort_by_key(|span| span.first);
        let overlaps = spans.windows(2).any(|pair| pair[0].last >= pair[1].first);
        if overlaps { None } else { Some(Self(spans)) }
    }

    /// Each owner once, in a fixed order.
    pub fn holders(&self) -> Vec<Address> {
        let mut holders: Vec<_> = self.0.iter().map(|span| span.owner.clone()).collect();
        holders.sort_by(|a, b| (&a.host, a.port).cmp(&(&b.host, b.port)));
        holders.dedup();
        holders
    }

    /// Gives each slot to the node that at least `majority` of the maps name.
    pub fn agreed(maps: &[Self], majority: usize) -> Self {
        let edges = maps.iter().flat_map(|map| &map.0).flat_map(|span| [span.first, span.last + 1]);
        let mut edges: Vec<_> = edges.collect();
        edges.sort_unstable();
        edges.dedup();
        let mut spans: Vec<Span<Address>> = Vec::new();
        for pair in edges.windows(2) {
            let first = pair[0];
            let last = pair[1] - 1;
            let votes: Vec<_> = maps.iter().filter_map(|map| map.owner(first)).collect();
            let wins = |owner: &&&Address| votes.iter().filter(|vote| vote == owner).count() >= majority;
            let Some(&owner) = votes.iter().find(wins) else { continue };
            match spans.last_mut() {
                Some(before) if before.last + 1 == first && before.owner == *owner => before.last = last,
                _ => spans.push(Span { first, last, owner: owner.clone() }),
            }
        }
        Self(spans)
    }

    /// How many of this map's spans begin with the same owner in `other`.
    pub fn similarity(&self, other: &Self) -> usize {
        self.0.iter().filter(|span| other.owner(span.first) == Some(&span.owner)).count()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::super::address::announced;
    use super::super::fuzz;
    use super::*;

    fn parse(rows: &[(i64, i64, &str)]) -> Option<SlotMap<Address>> {
        let rows = rows.iter().map(|&(first, last, host)| {
            let primary = Value::Array(vec![Value::BulkString(host.into()), Value::Int(1)]);
            Value::Array(vec![Value::Int(first), Value::Int(last), primary])
        });
        SlotMap::parse(&Value::Array(rows.collect()), &announced("here", 9).unwrap())
    }

    #[test]
    fn a_key_hashes_by_its_first_tag() {
        assert_eq!(slot(b"123456789"), 0x31C3);
        assert_eq!(slot(b"a{123456789}{b}"), 0x31C3);
        assert_eq!(slot(b"a{{b}}"), slot(b"{b"));
        assert_ne!(slot(b"a{}{123456789}"), 0x31C3);
    }

    #[test]
    fn a_slot_goes_to_the_majority_or_to_nobody() {
        let stale = parse(&[(0, 99, "old"), (100, 16383, "b")]).unwrap();
        let moving = parse(&[(0, 100, "new"), (101, 16383, "b")]).unwrap();
        let fresh = parse(&[(100, 16383, "b"), (0, 99, "new")]).unwrap();
        assert_eq!(SlotMap::agreed(&[stale.clone(), moving.clone(), fresh.clone()], 2), fresh);
        let split = SlotMap::agreed(&[stale, moving], 2);
        assert_eq!([0, 100, 101, 16383].map(|slot| split.owner(slot).is_some()), [false, false, true, true]);
    }

    #[test]
    fn fuzz_cluster_slots() {
        let examples = &[r#"[[0,99,["a",1,"id"],["b",2]],[100,16383,["::1",7000]]]"#, r#"[[5,5,[null,1]]]"#];
        queuewake_fuzz::Inputs { examples, words: r#"[ ] , - 0 9 16384 null "" [7,8,["c",3]],"# }.check_text(|text| {
            let Ok(rows) = serde_json::from_str::<serde_json::Value>(text) else { return false };
            let Some(map) = SlotMap::parse(&fuzz::reply(&rows), &announced("here", 9).unwrap()) else { return false };
            let agreed = SlotMap::agreed(&[map.clone(), map.clone()], 2);
            let (rows, number) = (rows.as_array().unwrap(), |json: &serde_json::Value| json.as_i64());
            let edges = rows.iter().flat_map(|row| [number(&row[0]), number(&row[1])]).flatten();
            for slot in edges.flat_map(|edge| [edge - 1, edge, edge + 1]).filter(|slot| *slot >= 0) {
                let holds = |row: &&serde_json::Value| (number(&row[0])..=number(&row[1])).contains(&Some(slot));
                let ports: Vec<_> = rows.iter().filter(holds).map(|row| number(&row[2][1])).collect();
                let owner = map.owner(slot.try_into().unwrap());
                assert_eq!(ports, Vec::from_iter(owner.map(|owner| Some(owner.port.into()))), "slot {slot}");
                assert_eq!(agreed.owner(slot.try_into().unwrap()), owner);
            }
            true
        });
    }

    #[test]
    fn a_map_that_makes_no_sense_is_refused() {
        for rows in
            [&[(5, 4, "a")][..], &[(0, 16384, "a")], &[(-1, 4, "a")], &[(0, 4, "?")], &[(0, 4, "a"), (4, 5, "b")]]
        {
            assert_eq!(parse(rows), None, "{rows:?}");
        }
        assert_eq!(parse(&[(0, 4, "")]), parse(&[(0, 4, "here")]));
    }
}
