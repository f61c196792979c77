//! Stream depth against a count of every entry, over seeded random histories.

use fastrand::Rng;
use queuewake_lab::RedisRelease;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, Value};

use crate::fixture::*;

/// How many entries one scan sees.
const SCAN: u64 = 1000;

type Entries = Vec<(String, Value)>;

/// The stream `jobs:s` with its group `g`. Ids count up from 1.
struct History {
    connection: MultiplexedConnection,
    random: Rng,
    /// The most entries that one step touches.
    stride: u64,
    added: u64,
    last_delivered: u64,
}

impl History {
    async fn ask<T: FromRedisValue>(&mut self, command: &str) -> T {
        let words: Vec<_> = command.split_whitespace().collect();
        redis::Cmd::new().arg(words).query_async(&mut self.connection).await.expect(command)
    }

    /// The ids that a command lists. A script joins them, since a debug build is slow to parse thousands of entries.
    async fn ids(&mut self, command: &str) -> Vec<u64> {
        const JOIN: &str = "local rows = redis.call(unpack(ARGV)) \
            for i, row in ipairs(rows) do rows[i] = row[1] end return table.concat(rows, ' ')";
        let mut script = redis::cmd("EVAL");
        script.arg(JOIN).arg(0).arg(command.split(' ').collect::<Vec<_>>());
        let ids: String = script.query_async(&mut self.connection).await.expect(command);
        ids.split_whitespace().map(millis).collect()
    }

    async fn entries(&mut self) -> Vec<u64> {
        self.ids("XRANGE jobs:s - +").await
    }

    async fn pending(&mut self) -> Vec<u64> {
        self.ids("XPENDING jobs:s g - + 1000000").await
    }

    /// Up to `count` neighbours among `ids`, after an id that names no entry, since the commands need one.
    fn some_of(&mut self, ids: &[u64], count: u64) -> String {
        let chosen = ids.iter().skip(self.random.usize(..=ids.len())).take(count as usize);
        chosen.fold("0-1".to_owned(), |words, id| format!("{words} {id}-0"))
    }

    async fn add(&mut self, count: u64, cap: &str) {
        let mut pipeline = redis::pipe();
        for id in self.added + 1..=self.added + count {
            pipeline.cmd("XADD").arg("jobs:s").arg(cap.split_whitespace().collect::<Vec<_>>()).arg(id).arg(&["k", "v"]);
        }
        self.added += count;
        pipeline.exec_async(&mut self.connection).await.unwrap();
    }

    async fn deliver(&mut self, count: u64) {
        let command = format!("XREADGROUP GROUP g c COUNT {count} STREAMS jobs:s >");
        let streams: Option<Vec<(String, Entries)>> = self.ask(&command).await;
        if let Some((id, _)) = streams.iter().flatten().flat_map(|(_, entries)| entries).last() {
            self.last_delivered = millis(id);
        }
    }

    async fn step(&mut self) {
        let (count, keep) = (self.random.u64(1..=self.stride), self.random.u64(..=self.stride * 6));
        let command = match self.random.u8(..16) {
            0..=4 => return self.add(count, "").await,
            5 => return self.add(count, &format!("MAXLEN {}", self.stride * 4)).await,
            6..=8 => return self.deliver(count).await,
            kind @ 9..=11 => {
                let pending = self.pending().await;
                let ids = self.some_of(&pending, count * 3);
                if kind == 9 { format!("XCLAIM jobs:s g d 0 {ids} JUSTID") } else { format!("XACK jobs:s g {ids}") }
            }
            12 => format!("XAUTOCLAIM jobs:s g d 0 0 COUNT {count} JUSTID"),
            13 => {
                let entries = self.entries().await;
                format!("XDEL jobs:s {}", self.some_of(&entries, count.div_ceil(2)))
            }
            14 => format!("XTRIM jobs:s MAXLEN {} {keep}", if self.random.bool() { "~" } else { "=" }),
            _ => format!("XTRIM jobs:s MINID {}", self.added.saturating_sub(keep)),
        };
        self.ask::<Value>(&command).await;
    }
}

fn millis(id: &str) -> u64 {
    id.strip_suffix("-0").unwrap().parse().unwrap()
}

/// Returns how many reads had a backlog past the scan: with few delivered entries, and with those past it too.
async fn compare(redis: &Fixture, case: &str, seed: u64, stride: u64, steps: u32) -> [u32; 2] {
    redis.run("DEL jobs:s; XGROUP CREATE jobs:s g 0 MKSTREAM").await;
    let (connection, events) = (redis.server.connect().await, stream(seed, "jobs:s"));
    let mut history = History { connection, random: Rng::with_seed(seed), stride, added: 0, last_delivered: 0 };
    let (mut past_the_scan, mut before) = ([0; 2], None);
    for step in 0..steps {
        // Some changes cancel out between two polls.
        for _ in 0..history.random.u8(1..=3) {
            history.step().await;
        }
        let (entries, pending) = (history.entries().await, history.pending().await.len() as u64);
        let (delivered, waiting) = entries.split_at(entries.partition_point(|&id| id <= history.last_delivered));
        let (head, delivered, waiting) = (waiting.first().copied(), delivered.len() as u64, waiting.len() as u64);

        let queue = redis.queue(&events).await;
        let at = format!("{case}, seed {seed}, step {step}: {waiting} wait after {delivered}, read as {queue:?}");
        assert_eq!(queue.in_flight.least(), pending, "{at}");
        if let Some((true_head, read_head)) = before.replace((head, queue.head)) {
            assert_eq!(true_head == head, read_head == queue.head, "the head moves when it should: {at}");
        }
        if waiting < SCAN || delivered < SCAN {
            assert_eq!((queue.ready, queue.lower_bound), (waiting, false), "{at}");
        } else if queue.lower_bound {
            assert_eq!(queue.ready, SCAN, "{at}");
        } else {
            assert!((waiting..=waiting + delivered - SCAN).contains(&queue.ready), "{at}");
        }
        past_the_scan[usize::from(delivered >= SCAN)] += u32::from(waiting >= SCAN);
    }
    past_the_scan
}

#[tokio::test]
async fn short_streams_read_exactly_with_and_without_pushes() {
    for release in RedisRelease::ALL {
        for arguments in [&[][..], &["--rename-command", "HELLO", ""]] {
            let redis = Fixture::on(release, "redisStream", arguments).await;
            for seed in (0..3).map(|step| queuewake_fuzz::seed().wrapping_add(step)) {
                compare(&redis, &format!("{release:?} {arguments:?}"), seed, 1 + seed % 3, 100).await;
            }
        }
    }
}

#[tokio::test]
async fn streams_past_the_scan_never_read_too_low_unmarked() {
    for release in RedisRelease::ALL {
        let redis = Fixture::on(release, "redisStream", &[]).await;
        let past_the_scan = compare(&redis, &format!("{release:?}"), 7, 900, 50).await;
        assert!(past_the_scan.iter().all(|&reads| reads >= 3), "the history is too short: {past_the_scan:?}");
    }
}
