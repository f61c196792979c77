//! A wake's phases as bars on one time axis.

use anstyle::AnsiColor;

use super::cells::Renderer;
use crate::api::WakeRecord;
use crate::cli::output::printable;
use crate::runtime::canary::figures;

/// With the labels it fits in 80 columns.
const WIDTH: usize = 48;

pub fn draw(wake: &WakeRecord, renderer: Renderer) -> String {
    let head =
        format!("{}, HPA {}, {}: {}", renderer.ago(wake.raised_at.0), wake.hpa, wake.outcome.name(), wake.summary);
    let mut text = format!("  {}\n", printable(&head));
    let phases = wake.phases();
    let start = phases.iter().map(|(_, from, _)| *from).fold(0.0, f64::min);
    let end = phases.iter().map(|(_, from, seconds)| from + seconds).fold(0.0, f64::max);
    let column = |at: f64| ((at - start) / (end - start).max(f64::EPSILON) * WIDTH as f64).round() as usize;
    for (name, from, seconds) in phases {
        let left = column(from).min(WIDTH - 1);
        let bar = match column(from + seconds).min(WIDTH).saturating_sub(column(from)) {
            0 => "▏".into(),
            cells => "█".repeat(cells),
        };
        let name = name.replace('_', " ");
        let took = figures::time(seconds);
        text += &format!("    {name:<10} {took:>7}  {}{}\n", " ".repeat(left), renderer.paint(AnsiColor::Cyan, &bar));
    }
    if let Some(stuck) = &wake.stuck {
        text += &format!("    {} {}\n", renderer.paint(AnsiColor::Red, "stuck:"), printable(&stuck.message));
    }
    text
}
