//! The lab's own runtime. Each `#[tokio::test]` takes its tasks with it when it ends, so shared things run here.

use std::sync::{LazyLock, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinError;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(2).thread_name("lab").enable_all().build().expect("start a runtime")
});

type Started<T> = futures::future::Shared<BoxFuture<'static, Result<&'static T, String>>>;

/// A value for a `static`, started once for all tests, on a runtime that outlives them.
pub struct Shared<T: 'static>(OnceLock<Started<T>>);

impl<T: Send + Sync> Shared<T> {
    /// Not started yet.
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// The value, which the first caller's `start` makes. If that panics, so does every caller.
    pub async fn get(&self, start: impl AsyncFnOnce() -> T + Send + 'static) -> &'static T {
        let started = self.0.get_or_init(|| {
            let task = RUNTIME.spawn_blocking(|| &*Box::leak(Box::new(RUNTIME.block_on(start()))));
            task.map(|result| result.map_err(panic_message)).boxed().shared()
        });
        started.clone().await.unwrap_or_else(|error| panic!("a shared server did not start: {error}"))
    }
}

impl<T: Send + Sync> Default for Shared<T> {
    fn default() -> Self {
        Self::new()
    }
}

fn panic_message(error: JoinError) -> String {
    let summary = error.to_string();
    error.try_into_panic().ok().and_then(|payload| payload.downcast().ok()).map_or(summary, |message| *message)
}

/// An HTTP client that keeps no connection, and so is tied to no runtime.
pub(crate) fn http() -> reqwest::Client {
    install_crypto();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
    builder.timeout(crate::LONG_TIMEOUT).build().expect("build an HTTP client")
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which loopback does not need")]
pub(crate) fn install_crypto() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}
