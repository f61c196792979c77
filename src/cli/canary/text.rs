//! The report for a terminal.

use super::prose::{self, CHECK_COLUMNS, LIST_COLUMNS, Section, Tone};
use super::report::Report;
use crate::cli::manifest::printable;
use crate::cli::output;

pub fn report(report: &Report, colour: bool) -> String {
    let paint = |tone: Tone, text: &str| {
        let code = match tone {
            Tone::Good => "1;32",
            Tone::Bad => "1;31",
            Tone::Doubtful => "1;33",
            Tone::Plain => "1",
        };
        if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    };
    let mut text = format!(
        "CanaryPolicy {}\n{}\n\n{}: {}\n",
        printable(&report.key.to_string()),
        printable(&prose::subject(report)),
        paint(report.standing.into(), &prose::verdict(report)),
        printable(&report.message),
    );
    if report.checks().next().is_some() {
        // Colour comes after the layout, since it has no width.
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

pub fn list(reports: &[Report]) -> String {
    if reports.is_empty() { String::new() } else { table(LIST_COLUMNS, reports.iter().map(prose::list_cells)) }
}

fn table<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    output::table(columns.map(str::to_uppercase).each_ref().map(String::as_str), rows)
}
