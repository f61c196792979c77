//! Log lines on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::{FilterExt, filter_fn};
use tracing_subscriber::prelude::*;

/// Lines past this many unwritten ones are dropped.
const MOST_WAITING: usize = 4096;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Logs at the level in `RUST_LOG`, by default `info`. Dropping the guard writes out what is left.
pub fn start_logging(format: LogFormat) -> WorkerGuard {
    // A thread of its own does the writing, so that a full pipe blocks nobody who holds the store's lock.
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(MOST_WAITING).finish(std::io::stderr());
    let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
    // Libraries log request bodies and protocol frames, passwords among them. Their errors reach us as values.
    let ours = filter_fn(|metadata| metadata.target().starts_with("queuewake"));
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).with_ansi(colour);
    let layer = match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(layer.with_filter(level.and(ours))).init();
    guard
}
