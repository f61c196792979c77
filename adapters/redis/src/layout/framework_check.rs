//! Notices a plain list that should be a framework's source: it is absent, and the framework's keys are there.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use queuewake_core::Warning;
use redis::Value;

use crate::command::command;
use crate::frameworks::telltale_keys;
use crate::reader::Reader;

const CHECK_INTERVAL: Duration = Duration::from_secs(60);

/// A check can take twenty commands for each list, so one poll checks at most this many. The rest wait their turn.
const LISTS_PER_POLL: usize = 16;

/// The last check for a framework's keys.
#[derive(Clone, Default)]
pub struct FrameworkCheck {
    checked_at: Option<Instant>,
    /// The ACL allows none of those keys, and each try would add to its log.
    refused: bool,
    /// One `EXISTS` of all the keys has failed, so each is asked for alone.
    is_one_by_one: bool,
    pub warning: Option<Warning>,
}

impl FrameworkCheck {
    pub async fn renew(self, absent: &[&str], reader: &Reader) -> Self {
        let absent = &absent[..absent.len().min(LISTS_PER_POLL)];
        let is_due = !self.refused && self.checked_at.is_none_or(|checked_at| checked_at.elapsed() >= CHECK_INTERVAL);
        if !is_due || reader.lists_examined().fetch_add(absent.len(), Relaxed) >= LISTS_PER_POLL {
            return self;
        }
        let telltale_keys: Vec<_> =
            absent.iter().flat_map(|list| telltale_keys(list).into_iter().map(move |it| (list, it))).collect();
        // Nearly always there is none, and one command can show that. A cluster or an ACL may refuse it.
        let mut is_one_by_one = self.is_one_by_one;
        if !is_one_by_one {
            let keys: Vec<_> = telltale_keys.iter().map(|(_, (_, key))| key).collect();
            match reader.request(vec![command(("EXISTS", keys))]).await.as_deref() {
                Ok([Value::Int(0)]) => return Self { checked_at: Some(Instant::now()), ..Self::default() },
                Ok([Value::Int(_)]) => {}
                _ => is_one_by_one = true,
            }
        }
        let Ok(replies) =
            reader.request(telltale_keys.iter().map(|(_, (_, key))| command(("EXISTS", key))).collect()).await
        else {
            return Self { is_one_by_one, ..self };
        };
        let found = telltale_keys.iter().zip(&replies).find(|(_, reply)| **reply == Value::Int(1));
        let warning = found.map(|((list, (framework, key)), _)| {
            let message = format!(
                "{key:?} existed while there was no list {list:?}, so work may be waiting in keys that this source does not \
                 read; use the source {framework}, with the queue's name in queues"
            );
            Warning::new("LooksLikeFramework", message)
        });
        let refused = replies.iter().all(|reply| matches!(reply, Value::ServerError(_)));
        Self { checked_at: Some(Instant::now()), refused, is_one_by_one, warning }
    }
}
