//! What is wrong with the input, in words that are safe to print.

use std::fmt;

/// More than this would scroll the first, and most telling, out of sight.
const MAX_SHOWN: usize = 50;

/// All problems of one run. Each names its file, object and field.
#[derive(Debug, Default)]
pub struct Problems {
    shown: Vec<String>,
    count: usize,
}

impl Problems {
    pub fn add(&mut self, problem: impl AsRef<str>) {
        self.count += 1;
        if self.shown.len() < MAX_SHOWN {
            self.shown.push(printable(problem.as_ref()));
        }
    }

    pub fn into_result(self) -> Result<(), Self> {
        if self.count == 0 { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [only] = self.shown.as_slice() {
            return f.write_str(only);
        }
        write!(f, "{} problems in the input:", self.count)?;
        self.shown.iter().try_for_each(|problem| write!(f, "\n  {problem}"))?;
        match self.count - self.shown.len() {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl std::error::Error for Problems {}

/// A problem with one field of an object.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Fault {
    /// Such as `spec.source.redisList.keys[0]`, or empty for the whole object.
    pub field: String,
    pub fix: String,
}

impl Fault {
    pub fn new(field: &str, fix: impl Into<String>) -> Self {
        Self { field: field.into(), fix: fix.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.fix) } else { write!(f, "{}: {}", self.field, self.fix) }
    }
}

/// Whether a terminal would act on this character, hide it, or reorder text for it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Text from a file or a broker, as one line that a terminal only shows.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// The part of a key or name that may be shown. In `{url:redis://…}` a lost space has made the value part of the key.
pub(super) fn name_part(text: &str) -> String {
    let mut shown = String::new();
    for (index, c) in text.chars().enumerate() {
        if index == 253 || matches!(c, ':' | '=' | '@' | '：') || c.is_whitespace() {
            return shown + "…";
        }
        shown.push(c);
    }
    shown
}

/// The path of a field of the object at `parent`.
pub(super) fn child(parent: &str, key: &str) -> String {
    if parent.is_empty() { name_part(key) } else { format!("{parent}.{}", name_part(key)) }
}

/// The name that was probably meant.
pub(super) fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let names = names.into_iter().map(|name| (likeness(name), name)).filter(|(likeness, _)| *likeness >= 0.6);
    names.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
