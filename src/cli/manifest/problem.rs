//! What is wrong with the input, in words that are safe to print.

use std::fmt;

use crate::cli::output::printable;

/// More would scroll the first one, which is often the cause of the rest, off the screen.
const MAX_SHOWN: usize = 50;

/// In `{password: a,b}` YAML takes `b` for a key with no value, so such a key is never named.
pub const KEY_WITHOUT_VALUE: &str =
    "has an unknown key with no value: put a space after each colon, and quotes around a value with a comma or brace";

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
pub(super) struct FieldError {
    /// Such as `spec.source.redisList.keys[0]`, or empty for the whole object.
    pub field: String,
    pub fix: String,
}

impl FieldError {
    pub fn new(field: &str, fix: impl Into<String>) -> Self {
        Self { field: field.into(), fix: fix.into() }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.field.is_empty() { f.write_str(&self.fix) } else { write!(f, "{}: {}", self.field, self.fix) }
    }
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
pub(super) fn field_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { name_part(key) } else { format!("{parent}.{}", name_part(key)) }
}

/// The name that was probably meant.
pub(super) fn closest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let names = names.into_iter().map(|name| (likeness(name), name)).filter(|(likeness, _)| *likeness >= 0.6);
    names.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
