//! The report for a pull request, in GitHub's Markdown.

use super::prose::{self, CHECK_COLUMNS, LIST_COLUMNS, Section};
use super::report::CanaryReport;
use crate::cli::output::printable;

pub fn document(reports: &[CanaryReport]) -> String {
    let overview = match reports.len() {
        0 => Some("There is no CanaryPolicy.\n".into()),
        1 => None,
        _ => Some(table(LIST_COLUMNS, reports.iter().map(prose::list_cells))),
    };
    overview.into_iter().chain(reports.iter().map(report)).collect::<Vec<_>>().join("\n")
}

fn report(report: &CanaryReport) -> String {
    let mut text = format!(
        "## CanaryPolicy {}\n\n**{}:** {}\n\n{}\n",
        escape(&report.key.to_string()),
        prose::verdict(report),
        escape(&report.message),
        escape(&prose::subject(report)),
    );
    if report.checks().next().is_some() {
        text += &format!("\n{}", table(CHECK_COLUMNS, report.checks().map(prose::check_cells)));
    }
    for Section { title, rows } in prose::sections(report) {
        text += &format!("\n### {title}\n\n");
        text.extend(rows.iter().map(|(label, value)| format!("- **{}:** {}\n", escape(label), escape(value))));
    }
    text + &format!("\n**Next step:** {}\n", escape(&report.next_step))
}

fn table<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.map(|cell| escape(&cell)).join(" | "))).collect();
    format!("| {} |\n{}|\n{rows}", columns.join(" | "), "|---".repeat(N))
}

/// Enough for text inside a line. Text from the cluster never starts a line.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).chars() {
        if r"\`*_[]<>|&~#$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
