//! Axes and shapes for the charts. Colours are classes of the style sheet.

use super::escape::escape;
use crate::runtime::canary::figures::time;

const WIDTH: f64 = 920.0;

/// The plot's edges, with room for labels outside them.
pub const LEFT: f64 = 72.0;
pub const RIGHT: f64 = WIDTH - 20.0;

/// Round times, in seconds.
const TICK_STEPS: [f64; 23] = [
    0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0,
    7200.0, 10_800.0, 21_600.0, 43_200.0,
];
const DAY: f64 = 86_400.0;

/// From values to pixels.
#[derive(Clone, Copy)]
pub struct Axis {
    pub values: (f64, f64),
    pub pixels: (f64, f64),
}

impl Axis {
    /// A value beyond either end lies on it.
    pub fn at(self, value: f64) -> f64 {
        let share = (value - self.values.0) / (self.values.1 - self.values.0);
        self.pixels.0 + if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) } * (self.pixels.1 - self.pixels.0)
    }

    /// The pixel and the label of each tick, at round times that cut the axis into at most `most` steps.
    pub fn ticks(self, most: u32) -> impl Iterator<Item = (f64, String)> {
        let least = (self.values.1 - self.values.0) / f64::from(most);
        let step = TICK_STEPS.into_iter().find(|step| *step >= least).unwrap_or((least / DAY).ceil() * DAY);
        let values = (0..=most).map(move |n| ((self.values.0 / step).ceil() + f64::from(n)) * step);
        let label = |value: f64| format!("{}{}", if value < 0.0 { "-" } else { "" }, time(value.abs()));
        values.take_while(move |value| *value <= self.values.1).map(move |value| (self.at(value), label(value)))
    }
}

#[derive(Default)]
pub struct Drawing(String);

impl Drawing {
    /// Between two corners, with a tooltip.
    pub fn rect(&mut self, class: &str, x: (f64, f64), y: (f64, f64), title: &str) {
        // Whole pixels, so that neighbours meet without a seam.
        let left = x.0.min(x.1).round();
        let top = y.0.min(y.1).round();
        let width = x.0.max(x.1).round() - left;
        let height = y.0.max(y.1).round() - top;
        let shape = format!(r#"x="{left}" y="{top}" width="{width}" height="{height}""#);
        if width > 0.0 && height > 0.0 {
            self.0 += &format!("<rect class=\"{class}\" {shape}><title>{}</title></rect>\n", escape(title));
        }
    }

    pub fn line(&mut self, class: &str, x: (f64, f64), y: (f64, f64)) {
        self.0 += &format!("<path class=\"{class}\" d=\"M{:.1} {:.1}L{:.1} {:.1}\"/>\n", x.0, y.0, x.1, y.1);
    }

    pub fn text(&mut self, class: &str, x: f64, y: f64, text: &str) {
        self.0 += &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{}</text>\n", escape(text));
    }

    /// With a title, a legend of classes and their meanings, and a note.
    pub fn into_figure(self, height: f64, title: &str, legend: &[(&str, &str)], note: &str) -> String {
        let legend = legend.iter().map(|(class, meaning)| format!(r#"<li><i class="{class}"></i>{meaning}</li>"#));
        format!(
            r#"<figure>
<h2>{title}</h2>
<ul class="legend">{legend}</ul>
<div class="wide"><svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{title}">
{shapes}</svg></div>
<figcaption class="note">{note}</figcaption>
</figure>
"#,
            legend = legend.collect::<String>(),
            shapes = self.0,
            note = escape(note),
        )
    }
}
