//! The retry layer: retries and a limit on concurrency, under every call that a client makes.

mod call;
mod pauses;
mod restart;
mod retry_after;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, StatusCode, header};
use kube::client::Body;
use kube::core::Status;
use queuewake_core::Backoff;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use self::call::Call;
use self::pauses::Pauses;
use self::restart::RestartDetector;
pub use self::retry_after::LONGEST_RETRY_AFTER;
use self::retry_after::retry_after;
use crate::instruments::Attempt;

/// No attempt starts later. It is inside a call's deadline, so the caller learns of the refusal itself.
const RETRY_FOR: Duration = Duration::from_secs(8);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);

/// Enough to get past a dead connection or one bad server of several. An outage is left to the caller's requeue.
const MOST_FAILURES: u32 = 3;

/// For the lists and starts of watches, which have no deadline of their own. kube-apiserver gives up after as long.
const LONGEST_CALL: Duration = Duration::from_secs(60);

/// The library starts a watch again as soon as it ends, even if something ends each one at once.
const BETWEEN_WATCHES: Duration = Duration::from_millis(500);

/// A client that sends through `inner`, at most `slots` requests at a time. Watches take no slot.
pub fn with_retry_layer(inner: kube::Client, slots: usize) -> kube::Client {
    let namespace = inner.default_namespace().to_owned();
    let slots = Semaphore::new(slots);
    let layer = Arc::new(RetryLayer { inner, slots, pauses: Pauses::default(), restart: RestartDetector::default() });
    let service = tower::service_fn(move |request| {
        let layer = Arc::clone(&layer);
        async move {
            let answer = timeout(LONGEST_CALL, layer.send(request)).await;
            answer.map_err(|_| kube::Error::Service(format!("no answer within {LONGEST_CALL:?}").into()))?
        }
    });
    kube::Client::new(service, namespace)
}

struct RetryLayer {
    inner: kube::Client,
    slots: Semaphore,
    pauses: Pauses,
    restart: RestartDetector,
}

impl RetryLayer {
    async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let call = Call::of(&head);
        let last_start = Instant::now() + RETRY_FOR;
        let mut backoff = Backoff::up_to(LONGEST_BACKOFF);
        let mut failures = 0;
        loop {
            while let Some(until) = self.pauses.until(&call) {
                if until > last_start {
                    let message = "the API server is overloaded, and the wait that it asked for has not ended";
                    return Err(refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", message));
                }
                sleep_until(until).await;
            }
            let answer = self.attempt(&call, Request::from_parts(head.clone(), body.clone().into())).await;
            let (throttled, asked) = match &answer {
                Ok(head) if is_overloaded(head.status()) => {
                    (head.status() == StatusCode::TOO_MANY_REQUESTS, asked_wait(head))
                }
                Ok(_) => return answer,
                Err(_) => (false, None),
            };
            // Up to 10% of jitter, so that callers who were refused together do not come back together.
            let wait = asked.map_or_else(|| backoff.fail(), |asked| asked.mul_f64(1.0 + fastrand::f64() / 10.0));
            let next = Instant::now() + wait;
            if asked.is_some() {
                self.pauses.extend(&call, next);
            }
            // Only a 429 proves that a write was not made. After any other failure, its caller decides.
            if !throttled {
                failures += 1;
            }
            let may_retry = throttled || (call.is_read_only() && failures < MOST_FAILURES);
            if !may_retry || next > last_start {
                return answer;
            }
            drop(answer);
            sleep_until(next).await;
        }
    }

    /// A slot is held until the whole answer is in, and not during the wait for the next attempt.
    async fn attempt(&self, call: &Call, request: Request<Body>) -> kube::Result<Response<Body>> {
        let _slot = if call.is_watch { None } else { self.slots.acquire().await.ok() };
        let attempt = Attempt::start();
        let answer = self.inner.send(request).await.inspect_err(|error| self.restart.record(error));
        let (head, mut body) = answer?.into_parts();
        if call.is_watch && head.status.is_success() {
            self.pauses.extend(call, Instant::now() + BETWEEN_WATCHES);
        } else {
            body = body.collect_bytes().await?.into();
        }
        attempt.answered(head.status);
        if head.status == StatusCode::FORBIDDEN && self.restart.is_recent() {
            let message = "the API server has only just started, and may not have read its roles yet";
            return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message));
        }
        Ok(Response::from_parts(head, body))
    }
}

fn is_overloaded(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 500 | 502..=504)
}

fn asked_wait(refusal: &Response<Body>) -> Option<Duration> {
    retry_after(refusal.headers().get(header::RETRY_AFTER)?.to_str().ok()?, jiff::Timestamp::now())
}

fn refusal(code: StatusCode, reason: &str, message: &str) -> kube::Error {
    kube::Error::Api(Status::failure(message, reason).with_code(code.as_u16()).boxed())
}
