//! Reads the documents of a YAML or JSON file with serde-saphyr, within fixed limits.

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{DuplicateKeyPolicy, Error, ExternalMessageSource, MergeKeyPolicy, Options, Spanned};

use super::files::MAX_BYTES;
use super::node::YamlNode;

const MAX_DEPTH: usize = 64;
/// Twice what a full file of kubectl's output holds. A value takes far more memory than its text.
const MAX_VALUES: usize = 2_000_000;
/// Enough for thousands of objects that share a block.
const MAX_COPIED_VALUES: usize = 250_000;
/// The path of each is kept, and can be far longer than the key.
const MAX_DUPLICATE_KEYS: usize = 1000;

const NEEDS_QUOTES: &str = "an unknown alias or a stray character: remove it or, if it is text, put quotes around it";

pub struct Document {
    pub line: usize,
    pub value: Value,
    /// The paths of keys that were written twice. The later value is kept.
    pub duplicate_keys: Vec<String>,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

pub fn parse(text: &str) -> Result<Vec<Document>, SyntaxError> {
    let mut documents = Vec::new();
    let mut lines_before = 0;
    let mut values_left = MAX_VALUES;
    let mut duplicates_left = MAX_DUPLICATE_KEYS;
    for part in split_json_stream(text)? {
        let nodes: Vec<Spanned<YamlNode>> =
            serde_saphyr::from_str_multiple_with_options(part, options(part, values_left))
                .map_err(|error| syntax_error(&error, lines_before))?;
        for Spanned { value: node, referenced: start, .. } in nodes {
            let line = lines_before + start.line() as usize;
            values_left = values_left.saturating_sub(node.count());
            let Some(duplicate_keys) = node.duplicate_keys(duplicates_left) else {
                let problem =
                    format!("past the limit of {MAX_DUPLICATE_KEYS} keys that are written twice: keep one of each");
                return Err(SyntaxError { line, column: 1, problem });
            };
            duplicates_left -= duplicate_keys.len();
            documents.push(Document { line, value: node.into_value(), duplicate_keys });
        }
        lines_before += part.matches('\n').count();
    }
    Ok(documents)
}

fn options(text: &str, max_values: usize) -> Options {
    serde_saphyr::options! {
        // A snippet would quote the file, and any value may be a password.
        with_snippet: false,
        emit_comments: false,
        // kubectl follows YAML 1.1, where `010` is 8.
        legacy_octal_numbers: true,
        // `YamlNode` treats these two as kubectl does.
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_COPIED_VALUES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: max_values,
            max_total_scalar_bytes: text.len() + MAX_BYTES,
            max_recorded_anchor_events: MAX_COPIED_VALUES,
            max_recorded_anchor_bytes: MAX_BYTES,
            // The limits above, and the size of a file, bound these too.
            max_events: usize::MAX,
            max_documents: usize::MAX,
            max_anchors: usize::MAX,
            max_aliases: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// kubectl takes JSON values that follow each other, which YAML does not. Any other text is returned whole.
fn split_json_stream(text: &str) -> Result<Vec<&str>, SyntaxError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts = Vec::new();
    loop {
        let start = stream.byte_offset();
        match text[start..].trim_start().chars().next() {
            None => return Ok(parts),
            Some('{' | '[') => {}
            Some(_) => return Ok(vec![text]),
        }
        match stream.next() {
            Some(Ok(_)) => parts.push(&text[start..stream.byte_offset()]),
            Some(Err(error)) if !parts.is_empty() => {
                let problem = "not valid JSON: look for a missing or extra comma, quote or bracket".into();
                return Err(SyntaxError { line: error.line(), column: error.column(), problem });
            }
            _ => return Ok(vec![text]),
        }
    }
}

fn syntax_error(error: &Error, lines_before: usize) -> SyntaxError {
    let (line, column) = error.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
    SyntaxError { line: lines_before + line, column, problem: describe(error) }
}

/// The cause and its fix. Some of the library's own messages quote a value, so they are not passed on.
fn describe(error: &Error) -> String {
    let too_deep = || format!("nested deeper than the limit of {MAX_DEPTH} levels");
    match error {
        Error::AliasError { error, .. } => describe(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::Budget { breach: BudgetBreach::Nodes { .. }, .. } => {
            format!("more than the limit of {MAX_VALUES} values: split the file")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => format!(
            "anchors and aliases expand past the limit of {MAX_COPIED_VALUES} values or {} MiB: use fewer",
            MAX_BYTES >> 20
        ),
        Error::RecursiveReferencesRequireWeakTypes { .. } => "an alias cannot stand inside its own anchor".into(),
        Error::UnknownAnchor { .. } => NEEDS_QUOTES.into(),
        Error::NonFiniteFloat { .. } => "Kubernetes takes only finite numbers: put quotes around this value".into(),
        // Raised by `YamlNode`.
        Error::Message { msg, .. } => msg.clone(),
        Error::ExternalMessage { source, .. } if let ExternalMessageSource::Parser(error) = &**source => {
            match error.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(),
                ErrorKind::UnexpectedCharacter { .. } => NEEDS_QUOTES.into(),
                kind => format!("not valid YAML or JSON: {kind}"),
            }
        }
        _ => "not valid YAML or JSON: check this value, and its tag if it has one".into(),
    }
}
