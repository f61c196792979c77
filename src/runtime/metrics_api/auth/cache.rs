//! Caches kube-apiserver's reviews briefly, and limits how many run at once.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout};

/// Several times the 300 or so metrics that one HPA controller can read in a period.
const CAPACITY: NonZeroUsize = NonZeroUsize::new(4096).expect("the capacity is not zero");
/// More than the HPA controller's five workers.
const CONCURRENCY: usize = 16;
/// It includes the wait for a permit.
pub const DEADLINE: Duration = Duration::from_secs(5);

type Slot<T> = Arc<OnceCell<(T, Instant)>>;

/// Only a digest of each question is kept, so no token stays in memory and every key is small.
pub struct Cache<T> {
    slots: Mutex<LruCache<Vec<u8>, Slot<T>>>,
    permits: Semaphore,
    lifetime: fn(&T) -> Duration,
}

impl<T: Clone> Cache<T> {
    pub fn new(lifetime: fn(&T) -> Duration) -> Self {
        Self { slots: Mutex::new(LruCache::sparse(CAPACITY)), permits: Semaphore::new(CONCURRENCY), lifetime }
    }

    /// The remembered answer, or that of `ask`. Callers with one question share one call. A failure is not remembered.
    pub async fn get(&self, question: &[u8], ask: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let slot = self.slot(question);
        let answer = slot.get_or_try_init(async || {
            let _permit = self.permits.acquire().await;
            let answer = ask.await?;
            let expiry = Instant::now() + (self.lifetime)(&answer);
            Ok::<_, String>((answer, expiry))
        });
        let (answer, _) = timeout(DEADLINE, answer).await.map_err(|_| format!("no answer within {DEADLINE:?}"))??;
        Ok(answer.clone())
    }

    fn slot(&self, question: &[u8]) -> Slot<T> {
        let key = digest(&SHA256, question).as_ref().to_vec();
        let mut slots = self.slots.lock();
        let slot = slots.get_or_insert_mut(key, Slot::default);
        if slot.get().is_some_and(|(_, expiry)| *expiry <= Instant::now()) {
            *slot = Slot::default();
        }
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use futures::future::join_all;

    use super::*;

    fn cache() -> Cache<usize> {
        Cache::new(|_| Duration::from_secs(10))
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_kept_for_its_lifetime_and_a_failure_not_at_all() {
        let cache = cache();
        assert_eq!(cache.get(b"a", async { Err("down".to_owned()) }).await, Err("down".to_owned()));
        assert_eq!(cache.get(b"a", async { Ok(1) }).await, Ok(1));
        tokio::time::advance(Duration::from_secs(9)).await;
        assert_eq!(cache.get(b"a", async { Ok(2) }).await, Ok(1));
        assert_eq!(cache.get(b"b", async { Ok(3) }).await, Ok(3));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(cache.get(b"a", async { Ok(4) }).await, Ok(4));
    }

    #[tokio::test(start_paused = true)]
    async fn callers_with_one_question_share_one_call() {
        let (cache, calls) = (cache(), AtomicUsize::new(0));
        let ask = async || {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(calls.fetch_add(1, Relaxed))
        };
        assert_eq!(join_all((0..50).map(|_| cache.get(b"a", ask()))).await, vec![Ok(0); 50]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_gets_few_calls_at_once_and_every_caller_meets_the_deadline() {
        let (cache, calls, start) = (cache(), AtomicUsize::new(0), Instant::now());
        let ask = async || {
            calls.fetch_add(usize::from(start.elapsed().is_zero()), Relaxed);
            std::future::pending().await
        };
        let answers = join_all((0..100u8).map(async |n| cache.get(&[n], ask()).await)).await;
        assert!(answers.iter().all(Result::is_err));
        assert_eq!((calls.into_inner(), start.elapsed()), (CONCURRENCY, DEADLINE));
    }

    #[tokio::test]
    async fn the_least_recently_used_answer_is_evicted() {
        let cache = cache();
        for n in 0..=CAPACITY.get() {
            cache.get(&n.to_be_bytes(), async { Ok(n) }).await.unwrap();
        }
        assert_eq!(cache.slots.lock().len(), CAPACITY.get());
    }
}
