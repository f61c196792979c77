//! Passive declares over one AMQP connection, which is made on first use and again after it breaks.

mod lapin_errors;
mod session;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use queuewake_core::ReadError;
use tokio::time::{Instant, timeout_at};

use self::session::{ChannelGroup, Session};
use crate::circuit_breaker::CircuitBreaker;
use crate::errors::{self, Endpoint};
use crate::queue::{DeclareCounts, TrackedQueue};
use crate::settings::AmqpSettings;

type Connecting<'a> = Shared<BoxFuture<'a, Result<Arc<Session>, ReadError>>>;

pub(crate) struct Amqp {
    settings: AmqpSettings,
    endpoint: Endpoint,
    state: Arc<Mutex<ConnectionState>>,
}

struct ConnectionState {
    breaker: CircuitBreaker,
    status: ConnectionStatus,
}

enum ConnectionStatus {
    Down,
    Connecting(Connecting<'static>),
    Up(Arc<Session>),
}

/// The passive declares of one read. They share one attempt to connect, made when the first needs it.
pub(crate) struct Declares<'a> {
    endpoint: &'a Endpoint,
    session: Connecting<'a>,
}

impl Amqp {
    pub fn new(settings: AmqpSettings) -> Self {
        let state =
            Arc::new(Mutex::new(ConnectionState { breaker: CircuitBreaker::new(), status: ConnectionStatus::Down }));
        Self { endpoint: Endpoint::amqp(&settings.address), settings, state }
    }

    pub fn begin(&self) -> Declares<'_> {
        Declares { endpoint: &self.endpoint, session: self.session().boxed().shared() }
    }

    /// A passive declare on the fast poll's own channels. `None` is a queue that does not exist.
    pub async fn fast_poll(&self, queue: &TrackedQueue, deadline: Instant) -> Result<Option<DeclareCounts>, ReadError> {
        let declare = async { self.session().await?.declare(queue, ChannelGroup::FastPoll).await };
        timeout_at(deadline, declare).await.map_err(|_| self.endpoint.timed_out())?
    }

    async fn session(&self) -> Result<Arc<Session>, ReadError> {
        let connecting = {
            let mut state = self.state.lock();
            match &state.status {
                ConnectionStatus::Up(session) if session.is_open() => return Ok(Arc::clone(session)),
                ConnectionStatus::Connecting(connecting) => connecting.clone(),
                ConnectionStatus::Up(_) | ConnectionStatus::Down => self.connect(&mut state)?,
            }
        };
        connecting.await
    }

    /// Connects in a task of its own, so that a read that cannot wait still leaves a connection for the next.
    fn connect(&self, state: &mut ConnectionState) -> Result<Connecting<'static>, ReadError> {
        let attempt = state.breaker.enter(Instant::now().into_std())?;
        let settings = self.settings.clone();
        let owner = Arc::downgrade(&self.state);
        let task = tokio::spawn(async move {
            let session = Session::open(settings).await.map(Arc::new);
            if let Some(state) = owner.upgrade() {
                let mut state = state.lock();
                state.status = session.clone().map_or(ConnectionStatus::Down, ConnectionStatus::Up);
                match &session {
                    Ok(_) => state.breaker.succeed(attempt),
                    Err(error) => _ = state.breaker.fail(attempt, error, Instant::now().into_std()),
                }
            }
            session
        });
        let lost = self.endpoint.connection();
        let connecting = task.map(|joined| joined.unwrap_or(Err(lost))).boxed().shared();
        state.status = ConnectionStatus::Connecting(connecting.clone());
        Ok(connecting)
    }
}

impl Drop for ConnectionState {
    fn drop(&mut self) {
        // With no runtime left, dropping the session cuts its socket.
        if let (ConnectionStatus::Up(session), Ok(runtime)) = (&self.status, tokio::runtime::Handle::try_current()) {
            runtime.spawn(Arc::clone(session).close());
        }
    }
}

impl Declares<'_> {
    /// `None` is a queue that does not exist.
    pub async fn passive(&self, queue: &TrackedQueue, deadline: Instant) -> Result<Option<DeclareCounts>, ReadError> {
        let session = timeout_at(deadline, self.session.clone()).await.map_err(|_| self.endpoint.timed_out())??;
        let asked = Instant::now();
        timeout_at(deadline, session.declare(queue, ChannelGroup::Read)).await.unwrap_or_else(|_| {
            Err(if session.answered_ping_since(asked) {
                errors::queue_hangs(&queue.name)
            } else {
                self.endpoint.timed_out()
            })
        })
    }
}
