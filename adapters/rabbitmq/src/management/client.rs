//! HTTP requests to the management API: bounded in number and size, with each failure given its kind.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use queuewake_core::{ErrorKind, READ_DEADLINE, ReadError};
use reqwest::{Response, StatusCode, header};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::pool::new_pool;
use crate::circuit_breaker::{Attempt, CircuitBreaker};
use crate::errors::{self, Endpoint};
use crate::settings::ManagementSettings;

/// Up to this many queues are asked for one by one. The broker takes 2 ms a request, and 80 ms to list a thousand.
pub(super) const MAX_SINGLE_READS: usize = 40;

const MAX_REPLY_MIB: usize = 64;

/// More queues than fit in such a reply. A row takes far more memory than the `{}` that it can be written as.
const MAX_ROWS: usize = 500_000;

/// Only one reply of each kind at a time may grow past this size for one broker, and only a few for all brokers.
const LARGE_REPLY_BYTES: usize = 1 << 20;
static LARGE_REPLIES: Semaphore = Semaphore::const_new(12);

/// Only one in the whole process may grow past this, which is a list of some 40,000 queues.
const HUGE_REPLY_BYTES: usize = 4 << 20;
static HUGE_REPLIES: Semaphore = Semaphore::const_new(1);

/// RabbitMQ's own error replies are under a hundred bytes.
const MAX_ERROR_BYTES: usize = 4096;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each kind of request has connections of its own, so that slow ones starve no other kind.
#[derive(Clone, Copy)]
pub(super) enum RequestKind {
    Queue,
    List,
    VhostCheck,
    Statistics,
    FastPoll,
    Detection,
}

/// Requests at once, in the order of [`RequestKind`].
const MAX_CONCURRENT: [usize; 6] = [8, 2, 1, 1, 8, 1];

pub(super) struct Client {
    settings: ManagementSettings,
    base: String,
    endpoint: Endpoint,
    permits: [Semaphore; 6],
    large_replies: [Semaphore; 6],
    state: Mutex<ClientState>,
    last_list: Mutex<Option<LastList>>,
    round_trip: Mutex<Duration>,
}

/// A read's list of the vhost's totals.
#[derive(Clone, Copy)]
pub(super) struct LastList {
    pub at: Instant,
    pub queues: usize,
}

struct ClientState {
    breaker: CircuitBreaker,
    /// Dropped at a failure, and with it the idle connections, which may be just as dead.
    pool: Option<reqwest::Client>,
}

/// Makes the requests of one read. They count as one attempt with the circuit breaker.
#[derive(Clone)]
pub(super) struct Requester {
    client: Arc<Client>,
    pool: reqwest::Client,
    attempt: Attempt,
}

pub(super) enum Reply<T> {
    Found {
        body: T,
        date: Option<Timestamp>,
    },
    /// RabbitMQ's own 404, which is the same for a queue, a vhost and an unknown path.
    NotFound,
    /// A 500, which one broken queue can cause.
    Crashed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    error: String,
    reason: String,
}

impl Client {
    pub fn new(settings: ManagementSettings) -> Self {
        let state = Mutex::new(ClientState { breaker: CircuitBreaker::new(), pool: None });
        Self {
            base: settings.base(),
            endpoint: Endpoint::management(&settings.address),
            settings,
            permits: MAX_CONCURRENT.map(Semaphore::new),
            large_replies: [1; 6].map(Semaphore::new),
            state,
            last_list: Mutex::default(),
            round_trip: Mutex::default(),
        }
    }

    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    pub fn last_list(&self) -> Option<LastList> {
        *self.last_list.lock()
    }

    pub fn requester(self: &Arc<Self>) -> Result<Requester, ReadError> {
        let mut state = self.state.lock();
        let attempt = state.breaker.enter(Instant::now())?;
        let pool = match state.pool.take() {
            Some(pool) => pool,
            None => new_pool(&self.settings, MAX_CONCURRENT.iter().sum())?,
        };
        state.pool = Some(pool.clone());
        Ok(Requester { client: Arc::clone(self), pool, attempt })
    }
}

/// A URL takes `.` and `..` for steps in its path, however they are escaped. Such queues are read from the list.
pub(super) fn has_own_url(name: &str) -> bool {
    !matches!(name, "." | "..")
}

/// Whether a name is the same in a URL, so that no proxy can change it by decoding the path.
pub(super) fn needs_no_escape(name: &str) -> bool {
    utf8_percent_encode(name, ESCAPED).to_string() == name
}

impl Requester {
    pub fn endpoint(&self) -> &Endpoint {
        &self.client.endpoint
    }

    pub fn vhost(&self) -> &str {
        &self.client.settings.vhost
    }

    /// How many queues the vhost had when a read last listed it.
    pub fn vhost_size(&self) -> Option<usize> {
        self.client.last_list().map(|list| list.queues)
    }

    pub fn note_list(&self, queues: usize) {
        *self.client.last_list.lock() = Some(LastList { at: Instant::now(), queues });
    }

    /// Gets `/api/SEGMENTS?QUERY`. The caller sets the deadline.
    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: RequestKind,
        segments: &[&str],
        query: &str,
    ) -> Result<Reply<T>, ReadError> {
        let base = &self.client.base;
        let credentials = &self.client.settings.credentials;
        let path: Vec<_> = segments.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string()).collect();
        let _permit = self.client.permits[kind as usize].acquire().await;
        let request = self
            .pool
            .get(format!("{base}/api/{}?{query}", path.join("/")))
            .basic_auth(credentials.username.expose_secret(), Some(credentials.password.expose_secret()))
            .header(header::ACCEPT, "application/json");
        let sent = Instant::now();
        let outcome = async { self.receive(kind, request.send().await?).await }.await;
        // A failure of an optional request must not keep the counts from being read.
        let is_essential = !matches!(kind, RequestKind::Statistics | RequestKind::FastPoll | RequestKind::Detection);
        match outcome.unwrap_or_else(|error| RequestResult::BrokerFailed(self.transport_error(&error))) {
            RequestResult::BrokerFailed(error) => Err(if is_essential { self.fail(error) } else { error }),
            RequestResult::Answered(reply) => {
                if is_essential {
                    self.client.state.lock().breaker.succeed(self.attempt);
                }
                if matches!(kind, RequestKind::Queue | RequestKind::VhostCheck) {
                    *self.client.round_trip.lock() = sent.elapsed().min(READ_DEADLINE);
                }
                reply
            }
        }
    }

    /// Notes a failure that any request would meet, so that the next read backs off and connects anew.
    pub fn fail(&self, error: ReadError) -> ReadError {
        let mut state = self.client.state.lock();
        if state.breaker.fail(self.attempt, &error, Instant::now()) {
            state.pool = None;
        }
        error
    }

    async fn receive<T: DeserializeOwned>(
        &self,
        kind: RequestKind,
        response: Response,
    ) -> reqwest::Result<RequestResult<T>> {
        let status = response.status();
        let large = &self.client.large_replies[kind as usize];
        if status != StatusCode::OK {
            let (body, _) = bounded_body(response, MAX_ERROR_BYTES, large).await?.unwrap_or_default();
            return Ok(self.error_status(status, &serde_json::from_slice(&body).unwrap_or_default()));
        }
        let date = response.headers().get(header::DATE);
        let date = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
        let body = bounded_body(response, MAX_REPLY_MIB << 20, large).await?;
        let Some((body, _permits)) = body.filter(|(body, _)| !has_too_many_rows(body)) else {
            let cause =
                format!("a reply of {} is over the limit of {MAX_REPLY_MIB} MiB or {MAX_ROWS} rows", self.endpoint());
            let message = format!("{cause}; check managementUrl, or spread the queues over more vhosts");
            return Ok(RequestResult::Answered(Err(ReadError::new(ErrorKind::BadReply, message))));
        };
        // The decoder's own error may quote the body.
        let body = serde_json::from_slice(&body).map_err(|_| self.not_rabbitmq());
        Ok(RequestResult::Answered(body.map(|body| Reply::Found { body, date })))
    }

    fn error_status<T>(&self, status: StatusCode, body: &ErrorBody) -> RequestResult<T> {
        let error = |kind, rest: &str| ReadError::new(kind, format!("{} {rest}", self.endpoint()));
        RequestResult::BrokerFailed(match status.as_u16() {
            404 if body.error == "Object Not Found" => return RequestResult::Answered(Ok(Reply::NotFound)),
            500 => return RequestResult::Answered(Ok(Reply::Crashed)),
            401 if body.reason.contains("virtual host") => errors::no_vhost_access(self.vhost()),
            401 if body.reason == "Not management user" => error(
                ErrorKind::Permission,
                "admits only users with the tag management; add it with rabbitmqctl set_user_tags",
            ),
            401 => self.endpoint().login(self.client.settings.credentials.is_default),
            429 | 501.. => self.unavailable(),
            300..=399 => {
                error(ErrorKind::BadReply, "redirects, which is never followed; put the final address in managementUrl")
            }
            // A proxy may refuse one queue's path and pass the others.
            403 => {
                let rest = "answered 403 Forbidden; let the user through any proxy in front of it";
                return RequestResult::Answered(Err(error(ErrorKind::Permission, rest)));
            }
            _ => return RequestResult::Answered(Err(self.not_rabbitmq())),
        })
    }

    fn transport_error(&self, error: &reqwest::Error) -> ReadError {
        if error.is_dns() {
            self.endpoint().dns()
        } else if error.is_timeout() {
            self.endpoint().timed_out()
        } else {
            self.endpoint().transport(error)
        }
    }

    pub fn unavailable(&self) -> ReadError {
        let fix = "check the broker's log, and any proxy in front of it";
        ReadError::new(ErrorKind::Unavailable, format!("{} answers with a server error; {fix}", self.endpoint()))
    }

    pub fn not_rabbitmq(&self) -> ReadError {
        let fix = "check the scheme, port and path in managementUrl (a path is a prefix, not the vhost), and any proxy";
        ReadError::new(ErrorKind::BadReply, format!("{} does not answer as RabbitMQ does; {fix}", self.endpoint()))
    }
}

enum RequestResult<T> {
    /// It concerns this request alone.
    Answered(Result<Reply<T>, ReadError>),
    BrokerFailed(ReadError),
}

fn has_too_many_rows(body: &[u8]) -> bool {
    body.len() > 2 * MAX_ROWS && serde_json::from_slice::<Vec<IgnoredAny>>(body).is_ok_and(|rows| rows.len() > MAX_ROWS)
}

/// The body, and the permits for its size. `None` if it is longer than `limit`.
async fn bounded_body(
    mut response: Response,
    limit: usize,
    large: &Semaphore,
) -> reqwest::Result<Option<(Vec<u8>, Vec<SemaphorePermit<'_>>)>> {
    let longest = response.content_length().map_or(limit, |length| length.try_into().unwrap_or(usize::MAX));
    if longest > limit {
        return Ok(None);
    }
    let mut body = Vec::new();
    let steps = [(LARGE_REPLY_BYTES, large), (LARGE_REPLY_BYTES, &LARGE_REPLIES), (HUGE_REPLY_BYTES, &HUGE_REPLIES)];
    let mut permits = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        while let Some((size, turns)) = steps.get(permits.len())
            && body.len() > *size
            && let Ok(permit) = turns.acquire().await
        {
            permits.push(permit);
            // Growing by doubling would take three times the limit. Pages that are never written cost nothing.
            body.reserve_exact(longest.saturating_sub(body.len()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some((body, permits)))
}
