//! Where the time of each wake went.

use super::svg::{Axis, Drawing, LEFT, RIGHT};
use crate::api::{WakeOutcome, WakeRecord};
use crate::cli::canary::report::total_wakes;
use crate::runtime::canary::Run;
use crate::runtime::canary::figures::time;

const TOP: f64 = 22.0;
const ROW: f64 = 42.0;
const BAR: f64 = 16.0;

/// A phase of a few milliseconds still shows.
const THINNEST: f64 = 1.0;

/// About what fits on a line. The tooltip has the rest.
const LONGEST_CAPTION: usize = 140;

pub fn figure(run: &Run, limit: f64) -> String {
    if run.wakes.is_empty() {
        return "<h2>Wakes</h2>\n<p class=\"note\">Work has not woken the workload in this run.</p>\n".into();
    }
    let phases: Vec<_> = run.wakes.iter().flat_map(WakeRecord::phases).collect();
    let first = phases.iter().map(|(_, start, _)| *start).fold(0.0, f64::min);
    let last = phases.iter().map(|(_, start, seconds)| start + seconds).fold(0.01, f64::max);
    // A limit that is far away would squeeze the phases.
    let shows_limit = limit <= 3.0 * last;
    let x = Axis { values: (first, 1.1 * if shows_limit { last.max(limit) } else { last }), pixels: (LEFT, RIGHT) };
    let bottom = TOP + ROW * run.wakes.len() as f64;

    let mut drawing = Drawing::default();
    for (x, label) in x.ticks(10) {
        drawing.line("grid", (x, x), (TOP - 4.0, bottom));
        drawing.text("middle", x, bottom + 14.0, &label);
    }
    if shows_limit {
        drawing.line("limit", (x.at(limit), x.at(limit)), (TOP - 6.0, bottom));
        drawing.text("limit middle", x.at(limit), TOP - 10.0, &format!("cold-start limit {}", time(limit)));
    }
    for (index, wake) in run.wakes.iter().enumerate() {
        let top = TOP + ROW * index as f64;
        let into_the_run = wake.raised_at.0.duration_since(run.started_at);
        // Hours, minutes and seconds together do not fit in the margin.
        let unit = if into_the_run.as_hours() > 0 { 60.0 } else { 1.0 };
        let when = time((into_the_run.as_secs_f64() / unit).round() * unit);
        drawing.text("end", LEFT - 8.0, top + 12.0, &format!("at {when}"));
        row(&mut drawing, wake, x, top);
    }

    let mut legend = Vec::new();
    let drawn = phases.iter().filter(|(.., seconds)| *seconds > 0.0);
    for entry in drawn.map(|(name, ..)| (*name, *name)).chain(run.wakes.iter().filter_map(unfinished)) {
        if !legend.contains(&entry) {
            legend.push(entry);
        }
    }
    let mut note = format!("Time since the replicas were raised. A pod should be Ready within {}.", time(limit));
    let kept = run.wakes.len() as u64;
    let all = total_wakes(run);
    if kept < all {
        note += &format!(
            " Only {kept} of the {all} wakes were kept: the latest and the slowest. The checks count them all."
        );
    }
    drawing.into_figure(bottom + 18.0, "Wakes", &legend, &note)
}

/// The class and the meaning of the open end of a wake that did not complete.
fn unfinished(wake: &WakeRecord) -> Option<(&'static str, &'static str)> {
    match wake.outcome {
        WakeOutcome::Completed => None,
        WakeOutcome::Abandoned | WakeOutcome::TimedOut => Some(("failed", "failed")),
        WakeOutcome::InProgress | WakeOutcome::Unobserved => Some(("blind", "end not seen")),
    }
}

fn row(drawing: &mut Drawing, wake: &WakeRecord, x: Axis, top: f64) {
    let phases = wake.phases();
    let y = (top, top + BAR);
    let mut words = Vec::new();
    if let Some((class, _)) = unfinished(wake) {
        let reached = phases.iter().map(|(_, start, seconds)| start + seconds).fold(0.0, f64::max);
        let stuck = wake.stuck.as_ref().map(|stuck| format!(" ({}: {})", stuck.reason, stuck.message));
        let failed = if wake.outcome.is_failure() { "Failed: " } else { "" };
        let outcome = format!("{failed}{}{}", wake.outcome.name(), stuck.unwrap_or_default());
        drawing.rect(class, (x.at(reached), RIGHT), y, &outcome);
        words.push(outcome);
    }
    words.extend(wake.cold_start_seconds.map(|seconds| format!("Ready in {}", time(seconds))));
    let mut edge = LEFT;
    for (name, start, seconds) in phases.into_iter().filter(|(.., seconds)| *seconds > 0.0) {
        let left = x.at(start).max(edge);
        let title = format!("{name} {}", time(seconds));
        edge = x.at(start + seconds).max(left + THINNEST);
        drawing.rect(name, (left, edge), y, &title);
        words.push(title);
    }
    let mut caption = words.join(" · ");
    if let Some((end, _)) = caption.char_indices().nth(LONGEST_CAPTION) {
        caption.replace_range(end.., "…");
    }
    drawing.text(if wake.outcome.is_failure() { "caption bad" } else { "caption" }, LEFT, top + BAR + 14.0, &caption);
}
