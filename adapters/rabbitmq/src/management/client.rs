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
use tokio::sync::Semaphore;

use super::pool::new_pool;
use crate::errors::{self, Peer};
use crate::gate::{Attempt, Gate};
use crate::settings::ManagementSettings;

const MAX_REPLY_MIB: usize = 64;

/// More queues than fit in such a reply. A row takes far more memory than the `{}` that it can be written as.
const MAX_ROWS: usize = 500_000;

/// Each lane reads on past this size for one reply at a time, so that endless replies do not add up.
const LARGE_REPLY_BYTES: usize = 1 << 20;

/// RabbitMQ's own error replies are under a hundred bytes.
const MAX_REFUSAL_BYTES: usize = 4096;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each kind of request has connections of its own, so that slow ones starve no other kind.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Queue,
    List,
    Check,
    Statistics,
    Glance,
    Survey,
}

/// Requests at once, in the order of [`Lane`].
const LANE_WIDTHS: [usize; 6] = [8, 2, 1, 1, 8, 1];

pub(super) struct Client {
    settings: ManagementSettings,
    base: String,
    peer: Peer,
    lanes: [Semaphore; 6],
    large_replies: [Semaphore; 6],
    state: Mutex<State>,
    last_list: Mutex<Option<Listing>>,
    round_trip: Mutex<Duration>,
}

/// A read's list of the vhost's totals.
#[derive(Clone, Copy)]
pub(super) struct Listing {
    pub at: Instant,
    pub queues: usize,
}

struct State {
    gate: Gate,
    /// Dropped at a failure, and with it the idle connections, which may be just as dead.
    pool: Option<reqwest::Client>,
}

/// The requests of one read.
#[derive(Clone)]
pub(super) struct Visit {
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
struct Refusal {
    error: String,
    reason: String,
}

impl Client {
    pub fn new(settings: ManagementSettings) -> Self {
        let state = Mutex::new(State { gate: Gate::new(), pool: None });
        let (base, peer) = (settings.base(), Peer::management(&settings.address));
        let (lanes, large_replies) = (LANE_WIDTHS.map(Semaphore::new), [1; 6].map(Semaphore::new));
        Self {
            base,
            peer,
            settings,
            lanes,
            large_replies,
            state,
            last_list: Mutex::default(),
            round_trip: Mutex::default(),
        }
    }

    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    pub fn last_list(&self) -> Option<Listing> {
        *self.last_list.lock()
    }

    pub fn visit(self: &Arc<Self>) -> Result<Visit, ReadError> {
        let mut state = self.state.lock();
        let attempt = state.gate.enter(Instant::now())?;
        let pool = state.pool.take().map_or_else(|| new_pool(&self.settings, LANE_WIDTHS.iter().sum()), Ok)?;
        state.pool = Some(pool.clone());
        Ok(Visit { client: Arc::clone(self), pool, attempt })
    }
}

/// Whether a name is the same in a URL, so that no proxy can change it by decoding the path.
pub(super) fn needs_no_escape(name: &str) -> bool {
    utf8_percent_encode(name, ESCAPED).to_string() == name
}

impl Visit {
    pub fn peer(&self) -> &Peer {
        &self.client.peer
    }

    pub fn vhost(&self) -> &str {
        &self.client.settings.vhost
    }

    /// How many queues the vhost had when a read last listed it.
    pub fn vhost_size(&self) -> Option<usize> {
        self.client.last_list().map(|list| list.queues)
    }

    pub fn note_list(&self, queues: usize) {
        *self.client.last_list.lock() = Some(Listing { at: Instant::now(), queues });
    }

    /// Gets `/api/SEGMENTS?QUERY`. The caller sets the deadline.
    pub async fn get<T: DeserializeOwned>(
        &self,
        lane: Lane,
        segments: &[&str],
        query: &str,
    ) -> Result<Reply<T>, ReadError> {
        let (base, credentials) = (&self.client.base, &self.client.settings.credentials);
        let path: Vec<_> = segments.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string()).collect();
        let _permit = self.client.lanes[lane as usize].acquire().await;
        let request = self
            .pool
            .get(format!("{base}/api/{}?{query}", path.join("/")))
            .basic_auth(credentials.username.expose_secret(), Some(credentials.password.expose_secret()))
            .header(header::ACCEPT, "application/json");
        let sent = Instant::now();
        let outcome = async { self.receive(lane, request.send().await?).await }.await;
        // Statistics, glances and surveys are extras: how they fare must not decide whether counts are read.
        let counts = !matches!(lane, Lane::Statistics | Lane::Glance | Lane::Survey);
        match outcome.unwrap_or_else(|error| Outcome::BrokerFailed(self.transport_error(&error))) {
            Outcome::BrokerFailed(error) => Err(if counts { self.fail(error) } else { error }),
            Outcome::Answered(reply) => {
                if counts {
                    self.client.state.lock().gate.succeed(self.attempt);
                }
                if matches!(lane, Lane::Queue | Lane::Check) {
                    *self.client.round_trip.lock() = sent.elapsed().min(READ_DEADLINE);
                }
                reply
            }
        }
    }

    /// Notes a failure that any request would meet, so that the next read backs off and connects anew.
    pub fn fail(&self, error: ReadError) -> ReadError {
        let mut state = self.client.state.lock();
        if state.gate.fail(self.attempt, &error, Instant::now()) {
            state.pool = None;
        }
        error
    }

    async fn receive<T: DeserializeOwned>(&self, lane: Lane, response: Response) -> reqwest::Result<Outcome<T>> {
        let (status, large) = (response.status(), &self.client.large_replies[lane as usize]);
        if status != StatusCode::OK {
            let body = bounded_body(response, MAX_REFUSAL_BYTES, large).await?.unwrap_or_default();
            return Ok(self.refused(status, &serde_json::from_slice(&body).unwrap_or_default()));
        }
        let date = response.headers().get(header::DATE);
        let date = date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok());
        let body = bounded_body(response, MAX_REPLY_MIB << 20, large).await?;
        let Some(body) = body.filter(|body| !has_too_many_rows(body)) else {
            let cause =
                format!("a reply of {} is over the limit of {MAX_REPLY_MIB} MiB or {MAX_ROWS} rows", self.peer());
            let message = format!("{cause}; check managementUrl, or spread the queues over more vhosts");
            return Ok(Outcome::Answered(Err(ReadError::new(ErrorKind::BadReply, message))));
        };
        // The decoder's own error may quote the body.
        let body = serde_json::from_slice(&body).map_err(|_| self.not_rabbitmq());
        Ok(Outcome::Answered(body.map(|body| Reply::Found { body, date })))
    }

    fn refused<T>(&self, status: StatusCode, refusal: &Refusal) -> Outcome<T> {
        let error = |kind, rest: &str| ReadError::new(kind, format!("{} {rest}", self.peer()));
        Outcome::BrokerFailed(match status.as_u16() {
            404 if refusal.error == "Object Not Found" => return Outcome::Answered(Ok(Reply::NotFound)),
            500 => return Outcome::Answered(Ok(Reply::Crashed)),
            401 if refusal.reason.contains("virtual host") => errors::no_vhost_access(self.vhost()),
            401 if refusal.reason == "Not management user" => error(
                ErrorKind::Permission,
                "admits only users with the tag management; add it with rabbitmqctl set_user_tags",
            ),
            401 => self.peer().login(&self.client.settings.credentials),
            429 | 501.. => self.unavailable(),
            300..=399 => {
                error(ErrorKind::BadReply, "redirects, which is never followed; put the final address in managementUrl")
            }
            // A proxy may refuse one queue's path and pass the others.
            403 => {
                let rest = "answered 403 Forbidden; let the user through any proxy in front of it";
                return Outcome::Answered(Err(error(ErrorKind::Permission, rest)));
            }
            _ => return Outcome::Answered(Err(self.not_rabbitmq())),
        })
    }

    fn transport_error(&self, error: &reqwest::Error) -> ReadError {
        if error.is_dns() {
            self.peer().dns()
        } else if error.is_timeout() {
            self.peer().silent()
        } else {
            self.peer().transport(error)
        }
    }

    pub fn unavailable(&self) -> ReadError {
        let fix = "check the broker's log, and any proxy in front of it";
        ReadError::new(ErrorKind::Unavailable, format!("{} answers with a server error; {fix}", self.peer()))
    }

    pub fn not_rabbitmq(&self) -> ReadError {
        let fix = "check the scheme, port and path in managementUrl (a path is a prefix, not the vhost), and any proxy";
        ReadError::new(ErrorKind::BadReply, format!("{} does not answer as RabbitMQ does; {fix}", self.peer()))
    }
}

enum Outcome<T> {
    /// It concerns this request alone.
    Answered(Result<Reply<T>, ReadError>),
    BrokerFailed(ReadError),
}

fn has_too_many_rows(body: &[u8]) -> bool {
    body.len() > 2 * MAX_ROWS && serde_json::from_slice::<Vec<IgnoredAny>>(body).is_ok_and(|rows| rows.len() > MAX_ROWS)
}

/// `None` if the body is longer than `limit`.
async fn bounded_body(mut response: Response, limit: usize, large: &Semaphore) -> reqwest::Result<Option<Vec<u8>>> {
    let longest = response.content_length().map_or(limit, |length| length.try_into().unwrap_or(usize::MAX));
    if longest > limit {
        return Ok(None);
    }
    let (mut body, mut turn) = (Vec::new(), None);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        if body.len() > LARGE_REPLY_BYTES && turn.is_none() {
            turn = Some(large.acquire().await);
            // Growing by doubling would take three times the limit. Pages that are never written cost nothing.
            body.reserve_exact(longest.saturating_sub(body.len()));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
