//! `--watch`. It polls, since a Lease that expires and a workload's `/scale` send no event.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;

use super::fetch::{StatusReader, StatusSnapshot};
use super::page::{Format, StatusPage};
use super::{json, view};
use crate::cli::output;
use crate::cli::output::printable;

/// The pause after a read is three times what the read took, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Enough for an API server's restart.
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

pub async fn run(reader: &StatusReader, first: StatusSnapshot, format: Format) -> anyhow::Result<ExitCode> {
    let is_screen = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let redraws = is_screen && format == Format::Table;
    let mut latest = anyhow::Ok(first);
    let mut shown = None;
    let mut read_at = Instant::now();
    let mut took = Duration::ZERO;
    loop {
        let (page, facts) = match latest {
            Ok(snapshot) => {
                read_at = Instant::now();
                // This is compared to detect a change. It uses a fixed time, so that an age that only grows is none.
                let facts = json::document(&snapshot, &view::signals(&snapshot, Timestamp::UNIX_EPOCH));
                (StatusPage::new(reader, &snapshot, format, Timestamp::now())?, facts)
            }
            Err(error) if read_at.elapsed() > GIVE_UP_AFTER => return Err(error),
            Err(error) => {
                let note = format!("error: {error:#}; trying again for up to {} minutes", GIVE_UP_AFTER.as_secs() / 60);
                let facts = serde_json::json!({"leader": null, "warnings": [note], "signals": null});
                let text = if format == Format::Json { output::json(&facts)? } else { String::new() };
                (StatusPage { text, notes: vec![note], is_fine: false }, facts)
            }
        };
        if redraws || shown.as_ref() != Some(&facts) {
            match show(&page, redraws, shown.is_some() && format == Format::Table) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
                written => written.context("cannot write to standard output")?,
            }
            shown = Some(facts);
        }
        tokio::time::sleep((took * 3).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let began = Instant::now();
        latest = reader.read().await;
        took = began.elapsed();
    }
}

fn show(page: &StatusPage, redraws: bool, follows_a_table: bool) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if redraws {
        let notes: String = page.notes.iter().map(|note| format!("{}\n", printable(note))).collect();
        let time = Timestamp::now().strftime("%H:%M:%S UTC");
        stdout.write_all(format!("{CLEAR_SCREEN}{}\n{notes}As of {time}. Ctrl-C ends.\n", page.text).as_bytes())?;
    } else {
        write!(stdout, "{}{}", if follows_a_table { "\n" } else { "" }, page.text)?;
        page.notes.iter().for_each(|note| output::note(note));
    }
    stdout.flush()
}
