//! The report as one page that needs no script and loads nothing.

mod chart;
mod escape;
mod svg;
mod waterfall;

use self::escape::escape;
use super::prose::{self, CHECK_COLUMNS, LIST_COLUMNS, Section, Tone};
use super::report::CanaryReport;
use crate::runtime::canary::cold_start_limit;

const STYLE: &str = include_str!("style.css");

pub fn page(reports: &[CanaryReport]) -> String {
    let (title, overview) = match reports {
        [] => ("Canary policies".into(), "<p>There is no CanaryPolicy.</p>\n".into()),
        [only] => (format!("{}: {}", only.key, prose::verdict(only)), String::new()),
        _ => {
            let rows = reports.iter().map(|report| (prose::list_cells(report), report.state.into()));
            ("Canary policies".into(), table(LIST_COLUMNS, "Phase", rows))
        }
    };
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
{overview}{articles}<footer>queuewake {version}</footer>
</body>
</html>
"#,
        title = escape(&title),
        articles = reports.iter().map(article).collect::<String>(),
        version = env!("CARGO_PKG_VERSION"),
    )
}

fn article(report: &CanaryReport) -> String {
    let mut html = format!(
        r#"<article>
<h1><span>CanaryPolicy</span> {key}</h1>
<p class="note">{subject}</p>
<div class="verdict {tone}"><p><strong>{verdict}:</strong> {message}</p><p><b>Next step:</b> {next_step}</p></div>
"#,
        key = escape(&report.key.to_string()),
        subject = escape(&prose::subject(report)),
        tone = class(report.state.into()),
        verdict = prose::verdict(report),
        message = escape(&report.message),
        next_step = escape(&report.next_step),
    );
    if report.checks().next().is_some() {
        html += &table(CHECK_COLUMNS, "Result", report.checks().map(|it| (prose::check_cells(it), it.result.into())));
    }
    if let Some((spec, run)) = report.spec.as_ref().zip(report.run.as_ref()) {
        html += &chart::figure(run, spec.slo.0.as_secs_f64());
        html += &waterfall::figure(run, cold_start_limit(spec));
    }
    let facts: String = prose::sections(report).iter().map(section).collect();
    format!("{html}<div class=\"facts\">\n{facts}</div>\n</article>\n")
}

fn section(Section { title, rows }: &Section) -> String {
    let rows = rows.iter().map(|(label, value)| format!("<dt>{}</dt><dd>{}</dd>", escape(label), escape(value)));
    format!("<section><h2>{title}</h2><dl>{}</dl></section>\n", rows.collect::<String>())
}

/// Each row's tone colours its cell in `coloured_column`.
fn table<const N: usize>(
    columns: [&str; N],
    coloured_column: &str,
    rows: impl Iterator<Item = ([String; N], Tone)>,
) -> String {
    let row = |(cells, tone): ([String; N], Tone)| {
        let cells = cells.iter().zip(columns).map(|(cell, column)| {
            if column == coloured_column {
                format!(r#"<td class="result {}">{}</td>"#, class(tone), escape(cell))
            } else {
                format!("<td>{}</td>", escape(cell))
            }
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let head = columns.map(|column| format!("<th>{column}</th>")).concat();
    let body: String = rows.map(row).collect();
    format!("<div class=\"wide\"><table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody></table></div>\n")
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Doubtful => "doubtful",
        Tone::Plain => "plain",
    }
}
