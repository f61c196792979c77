//! Renders a snapshot in the chosen format.

use jiff::Timestamp;

use super::cells::Renderer;
use super::fetch::{StatusReader, StatusSnapshot};
use super::{detail, json, table, view};
use crate::cli::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

pub struct StatusPage {
    pub text: String,
    /// For standard error, so that a pipe gets only the table.
    pub notes: Vec<String>,
    pub is_fine: bool,
}

impl StatusPage {
    pub fn new(
        reader: &StatusReader,
        snapshot: &StatusSnapshot,
        format: Format,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let signals = view::signals(snapshot, now);
        let renderer = Renderer { colour: output::has_colour(), now };
        let mut notes: Vec<_> = snapshot.warnings().map(|warning| format!("warning: {warning}")).collect();
        let text = match (format, signals.as_slice()) {
            (Format::Json, _) => output::json(&json::document(snapshot, &signals))?,
            (Format::Table, []) => {
                notes.push(format!("There is no QueueSignal in {}.", reader.scope()));
                String::new()
            }
            (Format::Table, [signal]) if reader.name.is_some() => detail::page(signal, renderer),
            (Format::Table, _) => {
                notes.extend(table::footnotes(&signals));
                table::list(&signals, reader.namespace.is_none(), renderer)
            }
        };
        Ok(Self { text, notes, is_fine: signals.iter().all(view::SignalView::is_fine) })
    }
}
