//! The retry policy and the cap on concurrency, under every call that a client makes.

mod pauses;
mod restart;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use kube::core::Status;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use self::pauses::Pauses;
use self::restart::Restart;
use super::backoff::{Backoff, retry_after};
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
pub fn polite(inner: kube::Client, slots: usize) -> kube::Client {
    let namespace = inner.default_namespace().to_owned();
    let slots = Semaphore::new(slots);
    let policy = Arc::new(Policy { inner, slots, pauses: Pauses::default(), restart: Restart::default() });
    let service = tower::service_fn(move |request| {
        let policy = Arc::clone(&policy);
        async move {
            let answer = timeout(LONGEST_CALL, policy.send(request)).await;
            answer.map_err(|_| kube::Error::Service(format!("no answer within {LONGEST_CALL:?}").into()))?
        }
    });
    kube::Client::new(service, namespace)
}

struct Policy {
    inner: kube::Client,
    slots: Semaphore,
    pauses: Pauses,
    restart: Restart,
}

impl Policy {
    async fn send(&self, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let (body, call) = (body.collect_bytes().await?, Call::of(&head));
        let last_start = Instant::now() + RETRY_FOR;
        let (mut backoff, mut failures) = (Backoff::up_to(LONGEST_BACKOFF), 0);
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
            // A tenth more at most, so that those who were refused together do not come back together.
            let wait = asked.map_or_else(|| backoff.fail(), |asked| asked.mul_f64(1.0 + fastrand::f64() / 10.0));
            let next = Instant::now() + wait;
            if asked.is_some() {
                self.pauses.extend(&call, next);
            }
            // Only a 429 says that nothing was done. Whether any other write is still due is for its caller to say.
            failures += u32::from(!throttled);
            if next > last_start || !(throttled || call.changes_nothing() && failures < MOST_FAILURES) {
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
        let answer = self.inner.send(request).await.inspect_err(|error| self.restart.notice(error));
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

/// What a request asks for, without its parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Call {
    method: Method,
    path: String,
    is_watch: bool,
}

impl Call {
    fn of(head: &Parts) -> Self {
        let is_watch = head.uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        Self { method: head.method.clone(), path: head.uri.path().to_owned(), is_watch }
    }

    /// A review is a question, though it is posted.
    fn changes_nothing(&self) -> bool {
        let reviews = ["/apis/authentication.k8s.io/", "/apis/authorization.k8s.io/"];
        self.method == Method::GET || reviews.iter().any(|group| self.path.starts_with(group))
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
