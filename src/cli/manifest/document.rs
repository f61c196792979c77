//! Turns YAML or JSON text into values, within fixed limits.
//!
//! It builds on the parser's events, not on serde: scalars and merges must mean what they do to kubectl,
//! and no error may quote the text.

use std::collections::{BTreeSet, HashMap};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, ParseResult, Parser, ScalarStyle, Tag};

use super::files::MAX_BYTES;
use super::problem::child;
use super::{scalar, secret};

const MAX_DEPTH: usize = 64;
/// Twice what a full file of kubectl's output holds. A value takes far more memory than its text.
const MAX_VALUES: usize = 2_000_000;
/// Enough for thousands of objects that share a block.
const MAX_COPIED_VALUES: usize = 250_000;
/// The path of each is kept, and can be far longer than the key.
const MAX_REPEATS: usize = 1000;

pub struct Document {
    pub line: usize,
    pub value: Value,
    /// The paths of keys that were written twice. The later value is kept.
    pub repeated: Vec<String>,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

pub fn parse(text: &str) -> Result<Vec<Document>, SyntaxError> {
    let mut usage = Usage::default();
    let mut documents = Vec::new();
    let mut lines_before = 0;
    for part in json_values(text)?.unwrap_or_else(|| vec![text]) {
        let parser = Parser::new_from_str(part);
        let (anchors, repeated) = Default::default();
        let mut builder = Builder {
            text: part,
            parser,
            usage: &mut usage,
            lines_before,
            at: (1, 1),
            anchors,
            repeated,
            path: vec![],
        };
        builder.documents(&mut documents)?;
        lines_before += part.matches('\n').count();
    }
    Ok(documents)
}

/// Splits JSON values that follow each other, which YAML does not allow. Each one alone is YAML.
fn json_values(text: &str) -> Result<Option<Vec<&str>>, SyntaxError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts = Vec::new();
    loop {
        let start = stream.byte_offset();
        match text[start..].trim_start().chars().next() {
            None => return Ok(Some(parts)),
            Some('{' | '[') => {}
            Some(_) => return Ok(None),
        }
        match stream.next() {
            Some(Err(error)) if !parts.is_empty() => {
                let problem = "not valid JSON: look for a missing or extra comma, quote or bracket".into();
                return Err(SyntaxError { line: error.line(), column: error.column(), problem });
            }
            Some(Ok(_)) => parts.push(&text[start..stream.byte_offset()]),
            _ => return Ok(None),
        }
    }
}

/// What copying from a web page leaves behind, on the line of a syntax error or the two above it.
fn paste_damage(text: &str, error_line: usize) -> Option<(usize, &'static str)> {
    (1..).zip(text.lines()).take(error_line).skip(error_line.saturating_sub(3)).find_map(|(number, line)| {
        let problem = match line.trim_start() {
            start if start.starts_with("```") => "a Markdown fence is no part of a manifest: remove this line",
            start if start.starts_with("//") => "neither JSON nor YAML has // comments: remove this line",
            _ if line.contains('\u{a0}') => "this line has a no-break space: type a plain space in its place",
            _ => return None,
        };
        Some((number, problem))
    })
}

/// What one file has used of its limits.
#[derive(Default)]
struct Usage {
    values: usize,
    repeats: usize,
    copied: Size,
}

#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let hold = |outer: Self, (key, inner): (usize, Self)| Self {
            values: outer.values + inner.values,
            bytes: outer.bytes + key + inner.bytes,
            depth: outer.depth.max(inner.depth + 1),
        };
        let empty = Self { values: 1, bytes: 0, depth: 1 };
        match value {
            Value::Array(items) => items.iter().map(|item| (0, Self::of(item))).fold(empty, hold),
            Value::Object(map) => map.iter().map(|(key, item)| (key.len(), Self::of(item))).fold(empty, hold),
            _ => Self { values: 1, bytes: value.as_str().map_or(0, str::len), depth: 0 },
        }
    }
}

enum Step {
    Key(String),
    Index(usize),
}

struct Builder<'a, P> {
    text: &'a str,
    parser: P,
    usage: &'a mut Usage,
    lines_before: usize,
    /// The line and column of the latest event.
    at: (usize, usize),
    anchors: HashMap<usize, (Value, Size)>,
    repeated: Vec<String>,
    path: Vec<Step>,
}

impl<'t, P: Iterator<Item = ParseResult<'t>>> Builder<'_, P> {
    fn documents(&mut self, documents: &mut Vec<Document>) -> Result<(), SyntaxError> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                first => {
                    let line = self.lines_before + self.at.0;
                    let value = self.value(first, 0)?;
                    let repeated = std::mem::take(&mut self.repeated);
                    documents.extend((!value.is_null()).then_some(Document { line, value, repeated }));
                }
            }
        }
    }

    fn next(&mut self) -> Result<Event<'t>, SyntaxError> {
        loop {
            match self.parser.next() {
                Some(Ok((Event::Comment(..), _))) => {}
                Some(Ok((event, span))) => {
                    self.at = (span.start.line(), span.start.col() + 1);
                    return Ok(event);
                }
                Some(Err(error)) => {
                    self.at = (error.marker().line(), error.marker().col() + 1);
                    return Err(match error.kind() {
                        ErrorKind::RecursionLimitExceeded => self.too_deep(),
                        _ if let Some((line, problem)) = paste_damage(self.text, self.at.0) => {
                            self.at = (line, 1);
                            self.error(problem)
                        }
                        ErrorKind::UnexpectedCharacter { .. } | ErrorKind::UnknownAnchor => {
                            self.error("an unknown alias or a stray character: if this is text, put quotes around it")
                        }
                        kind => self.error(format!("not valid YAML or JSON: {kind}")),
                    });
                }
                None => return Ok(Event::StreamEnd),
            }
        }
    }

    fn value(&mut self, event: Event<'t>, depth: usize) -> Result<Value, SyntaxError> {
        self.usage.values += 1;
        if self.usage.values > MAX_VALUES {
            return Err(self.error(format!("more than the limit of {MAX_VALUES} values: split the file")));
        }
        let (value, anchor) = match event {
            Event::Alias(anchor) => return self.alias(anchor, depth),
            Event::Scalar(text, style, anchor, tag) => (self.scalar(&text, style, tag.as_deref())?, anchor),
            _ if depth == MAX_DEPTH => return Err(self.too_deep()),
            Event::SequenceStart(_, anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(depth + 1)?, anchor),
            _ => return Err(self.error("not valid YAML or JSON: a value is missing")),
        };
        if anchor != 0 {
            let size = Size::of(&value);
            self.copy(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, SyntaxError> {
        let not_text = || self.error("this is not UTF-8 text: save the file as UTF-8");
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(not_text());
        }
        let resolved = || scalar::resolve(text).map_err(|problem| self.error(problem));
        match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")).as_ref().map(Option::as_deref) {
            None if style == ScalarStyle::Plain => resolved(),
            Some(Some("null" | "bool" | "int" | "float")) => resolved(),
            Some(Some("binary")) => {
                let bytes = secret::from_base64(text).ok_or_else(|| self.error("!!binary needs base64"))?;
                Ok(String::from_utf8_lossy(&bytes).into())
            }
            _ => Ok(text.into()),
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => {
                    self.path.push(Step::Index(items.len()));
                    items.push(self.value(event, depth)?);
                    self.path.pop();
                }
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, SyntaxError> {
        let (mut map, mut written) = (Map::new(), BTreeSet::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => return Ok(map.into()),
                Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => {
                    self.merge(&mut map, depth)?;
                    continue;
                }
                event => match self.value(event, depth)? {
                    Value::String(key) => key,
                    Value::Array(_) | Value::Object(_) => {
                        return Err(self.error("a key must be text: if this is a template, render it first"));
                    }
                    other => other.to_string(),
                },
            };
            self.path.push(Step::Key(key.clone()));
            if !written.insert(key.clone()) {
                self.note_repeat()?;
            }
            let event = self.next()?;
            map.insert(key, self.value(event, depth)?);
            self.path.pop();
        }
    }

    fn note_repeat(&mut self) -> Result<(), SyntaxError> {
        self.usage.repeats += 1;
        if self.usage.repeats > MAX_REPEATS {
            return Err(
                self.error(format!("past the limit of {MAX_REPEATS} keys that are written twice: keep one of each"))
            );
        }
        self.repeated.push(self.path.iter().fold(String::new(), |path, step| match step {
            Step::Key(key) => child(&path, key),
            Step::Index(index) => format!("{path}[{index}]"),
        }));
        Ok(())
    }

    /// As in kubectl, a merge replaces the keys above it, and the first of several merged mappings wins.
    fn merge(&mut self, map: &mut Map<String, Value>, depth: usize) -> Result<(), SyntaxError> {
        let event = self.next()?;
        let sources = match self.value(event, depth)? {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else { return Err(self.error("<< merges only mappings")) };
            map.extend(source);
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, SyntaxError> {
        let Some(&(_, size)) = self.anchors.get(&anchor) else {
            return Err(self.error("an alias cannot stand inside its own anchor"));
        };
        if depth + size.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        self.copy(size)?;
        Ok(self.anchors[&anchor].0.clone())
    }

    fn copy(&mut self, size: Size) -> Result<(), SyntaxError> {
        let copied = &mut self.usage.copied;
        copied.values += size.values;
        copied.bytes += size.bytes;
        if copied.values > MAX_COPIED_VALUES || copied.bytes > MAX_BYTES {
            let limit = format!("{MAX_COPIED_VALUES} values or {} MiB", MAX_BYTES >> 20);
            return Err(self.error(format!("anchors and aliases expand past the limit of {limit}: use fewer")));
        }
        Ok(())
    }

    fn too_deep(&self) -> SyntaxError {
        self.error(format!("nested deeper than the limit of {MAX_DEPTH} levels"))
    }

    fn error(&self, problem: impl Into<String>) -> SyntaxError {
        SyntaxError { line: self.lines_before + self.at.0, column: self.at.1, problem: problem.into() }
    }
}
