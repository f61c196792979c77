//! A mapping whose fields are taken one by one. No message quotes a value: it may be a password.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::cli::manifest::KEY_WITHOUT_VALUE;

/// What has no equivalent or changes meaning.
pub type Notes = Vec<String>;

pub struct Mapping {
    pub path: String,
    rest: Map<String, Value>,
}

impl Mapping {
    pub fn new(path: String, value: Value) -> Result<Self> {
        match value {
            Value::Object(rest) => Ok(Self { path, rest }),
            Value::Null => Ok(Self { path, rest: Map::new() }),
            _ => bail!("{path}: write a mapping"),
        }
    }

    pub fn path_of(&self, key: &str) -> String {
        if self.path.is_empty() { safe_name(key) } else { format!("{}.{}", self.path, safe_name(key)) }
    }

    /// As in KEDA, an empty text is no value.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.rest.remove(key).filter(|value| !value.is_null() && value != "")
    }

    pub fn mapping(&mut self, key: &str) -> Result<Self> {
        Self::new(self.path_of(key), self.take(key).unwrap_or_default())
    }

    pub fn mappings(&mut self, key: &str) -> Result<Vec<Self>> {
        let path = self.path_of(key);
        let Value::Array(items) = self.take(key).unwrap_or(Value::Array(Vec::new())) else {
            bail!("{path}: write a list")
        };
        items.into_iter().enumerate().map(|(index, item)| Self::new(format!("{path}[{index}]"), item)).collect()
    }

    /// As in KEDA, without the white space around it.
    pub fn text(&mut self, key: &str) -> Result<Option<String>> {
        match self.take(key) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            Some(Value::Array(_) | Value::Object(_)) => bail!("{}: write text", self.path_of(key)),
            Some(other) => Ok(Some(other.to_string())),
        }
    }

    pub fn required(&mut self, key: &str) -> Result<String> {
        self.text(key)?.with_context(|| format!("{}: required", self.path_of(key)))
    }

    pub fn count(&mut self, key: &str) -> Result<Option<i32>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let count = text.parse().ok().filter(|count| *count >= 0);
        count.map(Some).with_context(|| format!("{}: write a whole number from 0 to {}", self.path_of(key), i32::MAX))
    }

    pub fn number(&mut self, key: &str) -> Result<Option<f64>> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let number = text.parse().ok().filter(|number| (0.0..=1e15).contains(number));
        number.map(Some).with_context(|| format!("{}: write a number from 0 to 1e15", self.path_of(key)))
    }

    pub fn flag(&mut self, key: &str) -> Result<bool> {
        match self.text(key)?.map(|text| text.to_lowercase()).as_deref() {
            None | Some("false" | "f" | "0") => Ok(false),
            Some("true" | "t" | "1") => Ok(true),
            _ => bail!("{}: write true or false", self.path_of(key)),
        }
    }

    pub fn note(&self, key: &str, text: &str, notes: &mut Notes) {
        notes.push(format!("{}: {text}", self.path_of(key)));
    }

    /// Takes a field that has no equivalent, and says what happens instead unless it was switched off.
    pub fn leave_out(&mut self, key: &str, instead: &str, notes: &mut Notes) {
        let off = |value: &Value| *value == false || *value == 0 || value == "false" || value == "0";
        if self.take(key).is_some_and(|value| !off(&value)) {
            self.note(key, &format!("left out: {instead}"), notes);
        }
    }

    /// Names every field that was not taken.
    pub fn finish(self, notes: &mut Notes) {
        for (key, value) in &self.rest {
            if value.is_null() {
                notes.push(format!("{}: {KEY_WITHOUT_VALUE}", self.path));
            } else {
                self.note(key, "left out: it is unknown, or has no effect here", notes);
            }
        }
    }
}

/// The part of a name that is safe to print. In `{host:amqp://…}` a lost space has made the value part of the key.
pub fn safe_name(name: &str) -> String {
    let start: String = name.chars().take(253).take_while(|c| c.is_alphanumeric() || "-_./".contains(*c)).collect();
    if start.len() < name.len() { start + "…" } else { start }
}

/// The items of a list, or none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
