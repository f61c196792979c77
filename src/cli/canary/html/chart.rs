//! The oldest age against the SLO, and below it the replicas, over the run.

use super::svg::{Axis, Drawing, LEFT, RIGHT};
use crate::runtime::canary::figures::{range, time};
use crate::runtime::canary::{Bounds, Point, Run, UNBOUNDED};

/// The bottom and the top of each panel.
const AGE_PANEL: (f64, f64) = (160.0, 20.0);
const REPLICA_PANEL: (f64, f64) = (252.0, 192.0);
const HEIGHT: f64 = 274.0;

/// A time over which the series does not change. It has no point where nothing was observed.
struct Segment {
    from: f64,
    to: f64,
    point: Option<Point>,
}

fn segments(run: &Run) -> Vec<Segment> {
    let step = f64::from(run.series.step_seconds);
    let mut segments = Vec::new();
    let mut from = 0.0;
    for equal in run.series.points.chunk_by(|a, b| a == b) {
        let to = from + step * equal.len() as f64;
        segments.push(Segment { from, to, point: equal[0] });
        from = to;
    }
    // The series ends with the last reading, and the run may have gone on without one.
    if from < run.elapsed() {
        segments.push(Segment { from, to: run.elapsed(), point: None });
    }
    segments
}

pub fn figure(run: &Run, slo: f64) -> String {
    let segments = segments(run);
    let points = || segments.iter().filter_map(|segment| segment.point);
    let is_unbounded = |age: Bounds| age.high >= UNBOUNDED;
    let oldest = points().map(|it| if is_unbounded(it.age) { it.age.low } else { it.age.high }).fold(slo, f64::max);
    let most_replicas = points().map(|point| point.replicas.1).fold(1, u32::max);
    let x = Axis { values: (0.0, segments.last().map_or(1.0, |last| last.to)), pixels: (LEFT, RIGHT) };
    let age = Axis { values: (0.0, oldest * 1.15), pixels: AGE_PANEL };
    let replicas = Axis { values: (0.0, most_replicas.into()), pixels: REPLICA_PANEL };

    let mut drawing = Drawing::default();
    axes(&mut drawing, x, age, replicas);
    for Segment { from, to, point } in &segments {
        let span = (x.at(*from), x.at(*to));
        let when = format!("{} to {}", time(*from), time(*to));
        let Some(point) = point else {
            for panel in [AGE_PANEL, REPLICA_PANEL] {
                drawing.rect("blind", span, panel, &format!("{when}: no fresh reading"));
            }
            continue;
        };
        let is_unknown = point.age.low == 0.0 && is_unbounded(point.age);
        let title = format!("{when}: {}", if is_unknown { "unknown".into() } else { range(point.age) });
        let low = age.at(point.age.low);
        let upper = if is_unbounded(point.age) { "unbounded" } else { "age-high" };
        drawing.rect(upper, span, (low, age.at(point.age.high)), &title);
        drawing.rect("age-low", span, (AGE_PANEL.0, low), &title);
        let (fewest, most) = point.replicas;
        let title = if fewest == most { format!("{when}: {most}") } else { format!("{when}: {fewest} to {most}") };
        drawing.rect("replicas-most", span, (replicas.at(fewest.into()), replicas.at(most.into())), &title);
        drawing.rect("replicas", span, (REPLICA_PANEL.0, replicas.at(fewest.into())), &title);
    }
    drawing.line("limit", (LEFT, RIGHT), (age.at(slo), age.at(slo)));
    drawing.text("limit end", RIGHT, age.at(slo) - 5.0, &format!("SLO {}", time(slo)));

    let mut legend = vec![("age-low", "age, at least"), ("age-high", "age, at most")];
    if points().any(|point| is_unbounded(point.age)) {
        legend.push(("unbounded", "no upper bound"));
    }
    legend.extend([("replicas", "fewest replicas"), ("replicas-most", "most replicas")]);
    if segments.iter().any(|segment| segment.point.is_none()) {
        legend.push(("blind", "no fresh reading"));
    }
    let step = time(run.series.step_seconds.into());
    let note = format!("Time since the run began, in steps of {step}. Each step shows its greatest age.");
    drawing.into_figure(HEIGHT, "Oldest age and replicas", &legend, &note)
}

fn axes(drawing: &mut Drawing, x: Axis, age: Axis, replicas: Axis) {
    drawing.text("title", LEFT, AGE_PANEL.1 - 8.0, "Oldest age");
    drawing.text("title", LEFT, REPLICA_PANEL.1 - 8.0, "Replicas");
    let counts = [0.0, replicas.values.1].map(|count| (replicas.at(count), count.to_string()));
    for (y, label) in age.ticks(5).chain(counts) {
        drawing.line("grid", (LEFT, RIGHT), (y, y));
        drawing.text("end", LEFT - 8.0, y + 4.0, &label);
    }
    for (x, label) in x.ticks(10) {
        drawing.line("grid", (x, x), (REPLICA_PANEL.0, REPLICA_PANEL.0 + 5.0));
        drawing.text("middle", x, HEIGHT - 4.0, &label);
    }
}
