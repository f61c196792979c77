//! A queue worker for the lab's pods: it takes one message, works on it, and only then acknowledges it.
//!
//! It reconnects for as long as it runs. On SIGTERM it finishes the message in hand and exits.

mod rabbitmq;
mod redis;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Parser, Subcommand};
use jiff::{SignedDuration, Timestamp};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::sleep;

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Parser)]
#[command(about = "A queue worker for the lab's pods")]
struct Arguments {
    /// How long to wait before connecting
    #[arg(long, default_value = "0s", value_parser = duration)]
    start_delay: Duration,
    /// How long a message takes, unless it holds a word such as work=30s
    #[arg(long, default_value = "0s", value_parser = duration)]
    work_time: Duration,
    /// A file to create after the start delay, for a readiness probe
    #[arg(long)]
    ready_file: Option<PathBuf>,
    /// A file to which the time and text of each finished message are added
    #[arg(long)]
    journal: Option<PathBuf>,
    #[command(subcommand)]
    source: Source,
}

#[derive(Subcommand)]
enum Source {
    /// Takes from the right of a list, and keeps the message in KEY:processing meanwhile
    RedisList { url: String, key: String },
    /// Reads a stream in a consumer group, which it creates if need be
    RedisStream { url: String, key: String, group: String },
    /// Consumes a queue with a prefetch of one
    Rabbitmq { url: String, queue: String },
}

/// The work itself, and whether to take more.
struct Shift {
    work_time: Duration,
    journal: Option<File>,
    starts: Option<File>,
    stops: Option<File>,
    terminated: watch::Receiver<bool>,
}

impl Shift {
    fn is_over(&self) -> bool {
        *self.terminated.borrow()
    }

    async fn over(&self) {
        let _ = self.terminated.clone().wait_for(|&terminated| terminated).await;
    }

    async fn work(&self, message: &[u8]) {
        let message = String::from_utf8_lossy(message);
        let message = message.trim_end();
        note(self.starts.as_ref(), message);
        let asked = message.split_whitespace().find_map(|word| duration(word.strip_prefix("work=")?).ok());
        let began = Instant::now();
        let job = async {
            sleep(asked.unwrap_or(self.work_time)).await;
            // It stands for a database, which is down while the file is missing.
            let needed = message.split_whitespace().find_map(|word| word.strip_prefix("needs="));
            while needed.is_some_and(|file| !Path::new(file).exists()) {
                sleep(RECONNECT_PAUSE).await;
            }
        };
        let note_stop = async {
            self.over().await;
            note(self.stops.as_ref(), &format!("{} {message}", began.elapsed().as_secs_f64()));
            std::future::pending().await
        };
        tokio::select! {
            () = job => {}
            () = note_stop => {}
        }
        println!("done: {message:?}");
        note(self.journal.as_ref(), message);
    }

    /// Repeats a session until it ends well, or fails after the shift is over.
    async fn persist(&self, mut session: impl AsyncFnMut() -> Result<()>) {
        while let Err(error) = session().await {
            eprintln!("{error:#}");
            if self.is_over() {
                return;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }
}

fn note(journal: Option<&File>, message: &str) {
    if let Some(mut journal) = journal {
        // One write, so that the lines of several workers do not mix.
        journal.write_all(format!("{} {message}\n", Timestamp::now()).as_bytes()).expect("write the journal");
    }
}

fn duration(text: &str) -> Result<Duration> {
    Ok(text.parse::<SignedDuration>()?.try_into()?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut sigterm = signal(SignalKind::terminate())?;
    let (terminate, terminated) = watch::channel(false);
    tokio::spawn(async move {
        sigterm.recv().await;
        terminate.send_replace(true);
    });
    let open = |path: PathBuf| File::options().append(true).create(true).open(path);
    let beside = |extension| arguments.journal.as_ref().map(|path| open(path.with_extension(extension))).transpose();
    let (starts, stops) = (beside("started")?, beside("stopped")?);
    let journal = arguments.journal.map(open).transpose()?;
    let shift = Shift { work_time: arguments.work_time, journal, starts, stops, terminated };

    tokio::select! {
        () = sleep(arguments.start_delay) => {}
        () = shift.over() => return Ok(()),
    }
    if let Some(path) = &arguments.ready_file {
        std::fs::write(path, "")?;
    }
    match &arguments.source {
        Source::RedisList { url, key } => redis::consume(&shift, url, redis::Queue::List { key }).await,
        Source::RedisStream { url, key, group } => {
            redis::consume(&shift, url, redis::Queue::Stream { key, group }).await
        }
        Source::Rabbitmq { url, queue } => {
            let url = rabbitmq::from_own_address(url).await?;
            shift.persist(async || rabbitmq::session(&shift, &url, queue).await).await
        }
    }
    Ok(())
}
