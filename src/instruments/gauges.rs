//! One family of gauges, written straight in Prometheus's text format.
//!
//! The library's own types take ten times the memory of the text, so a scrape would set the process's peak.

use std::fmt::Write;

pub struct Gauges {
    name: &'static str,
    help: &'static str,
    text: String,
}

impl Gauges {
    pub fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, text: String::new() }
    }

    pub fn add<'a>(&mut self, labels: impl IntoIterator<Item = (&'a str, &'a str)>, value: f64) {
        let Self { name, help, text } = self;
        if text.is_empty() {
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge");
        }
        text.push_str(name);
        let mut has_labels = false;
        for (label, value) in labels {
            text.extend([if has_labels { "," } else { "{" }, label, "=\""]);
            has_labels = true;
            if value.contains(['\\', '"', '\n']) {
                text.push_str(&value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"));
            } else {
                text.push_str(value);
            }
            text.push('"');
        }
        let _ = writeln!(text, "{} {value}", if has_labels { "}" } else { "" });
    }

    /// Empty if it has no series.
    pub fn into_text(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use prometheus::core::Collector;
    use prometheus::{GaugeVec, Opts, TextEncoder};

    use super::*;

    #[test]
    fn the_text_is_what_the_library_would_write() {
        for labels in [&[][..], &[("a", "plain")], &[("a", "q\"b\\n\nü"), ("b", "")]] {
            let (names, values): (Vec<_>, Vec<_>) = labels.iter().copied().unzip();
            let theirs = GaugeVec::new(Opts::new("depth", "Items."), &names).unwrap();
            theirs.with_label_values(&values).set(1e20);
            let mut ours = Gauges::new("depth", "Items.");
            ours.add(labels.iter().copied(), 1e20);
            assert_eq!(ours.into_text(), TextEncoder::new().encode_to_string(&theirs.collect()).unwrap());
        }
        assert_eq!(Gauges::new("depth", "Items.").into_text(), "");
    }
}
