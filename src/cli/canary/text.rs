//! The report for a terminal.

use anstyle::{AnsiColor, Style};

use super::prose::{self, CHECK_COLUMNS, LIST_COLUMNS, Section, Tone};
use super::report::CanaryReport;
use crate::cli::output;
use crate::cli::output::printable;

pub fn report(report: &CanaryReport, colour: bool) -> String {
    let paint = |tone: Tone, text: &str| {
        let style = match tone {
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
            Tone::Doubtful => AnsiColor::Yellow.on_default(),
            Tone::Plain => Style::new(),
        };
        output::paint(colour, style.bold(), text)
    };
    let mut text = format!(
        "CanaryPolicy {}\n{}\n\n{}: {}\n",
        printable(&report.key.to_string()),
        printable(&prose::subject(report)),
        paint(report.state.into(), &prose::verdict(report)),
        printable(&report.message),
    );
    if report.checks().next().is_some() {
        // Colour is added after the layout, because escape codes would count towards the column widths.
        let table = table(CHECK_COLUMNS, report.checks().map(prose::check_cells));
        let mut lines = table.lines();
        text += &format!("\n{}\n", lines.next().unwrap_or_default());
        for (line, check) in lines.zip(report.checks()) {
            let result = check.result.name();
            let painted = format!("   {}", paint(check.result.into(), result));
            text += &format!("{}\n", line.replacen(&format!("   {result}"), &painted, 1));
        }
    }
    for Section { title, rows } in prose::sections(report) {
        text += &format!("\n{}\n", paint(Tone::Plain, title));
        let width = rows.iter().map(|(label, _)| printable(label).chars().count()).max().unwrap_or(0);
        for (label, value) in rows {
            let label = printable(&label);
            text += &format!("  {label}{}   {}\n", " ".repeat(width - label.chars().count()), printable(&value));
        }
    }
    text + &format!("\n{} {}\n", paint(Tone::Plain, "Next step:"), printable(&report.next_step))
}

pub fn list(reports: &[CanaryReport]) -> String {
    if reports.is_empty() { String::new() } else { table(LIST_COLUMNS, reports.iter().map(prose::list_cells)) }
}

fn table<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    output::table(columns.map(str::to_uppercase).each_ref().map(String::as_str), rows)
}
