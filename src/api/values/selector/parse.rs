//! The grammar of a selector. Keys and values are checked later, where specs are checked too.

use super::requirement::{SelectorError, Test};

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

pub(super) fn requirements(text: &str) -> Result<Vec<(String, Test)>, SelectorError> {
    let mut rest = Parser(text);
    let mut all = Vec::new();
    while !rest.is_at_end() {
        if !all.is_empty() {
            rest.require(",", "',' or the end")?;
        }
        all.push(rest.requirement()?);
    }
    Ok(all)
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn requirement(&mut self) -> Result<(String, Test), SelectorError> {
        let is_negated = self.take("!");
        let key = self.word();
        if key.is_empty() {
            return Err(self.unexpected("a label key"));
        }
        let test = if is_negated { Test::Absent } else { self.test()? };
        Ok((key.to_owned(), test))
    }

    fn test(&mut self) -> Result<Test, SelectorError> {
        if self.is_at_end() || self.0.starts_with(',') {
            Ok(Test::Exists)
        } else if self.take("==") || self.take("=") {
            Ok(Test::In(vec![self.word().to_owned()]))
        } else if self.take("!=") {
            Ok(Test::NotIn(vec![self.word().to_owned()]))
        } else if self.take(">") {
            self.number().map(Test::Above)
        } else if self.take("<") {
            self.number().map(Test::Below)
        } else {
            let start = *self;
            match self.word() {
                "in" => self.list().map(Test::In),
                "notin" => self.list().map(Test::NotIn),
                _ => Err(start.unexpected("one of =, ==, !=, in, notin, > and <")),
            }
        }
    }

    /// A value may be empty, so `()` is a list of one.
    fn list(&mut self) -> Result<Vec<String>, SelectorError> {
        self.require("(", "'('")?;
        let mut values = vec![self.word().to_owned()];
        while self.take(",") {
            values.push(self.word().to_owned());
        }
        self.require(")", "',' or ')'")?;
        Ok(values)
    }

    /// The bound is also a label value, so it has no sign.
    fn number(&mut self) -> Result<i64, SelectorError> {
        let start = *self;
        let word = self.word();
        match word.parse() {
            Ok(number) if !word.starts_with(['+', '-']) => Ok(number),
            _ => Err(start.unexpected("a whole number")),
        }
    }

    fn word(&mut self) -> &'a str {
        self.skip_spaces();
        let end = self.0.find(|c| SPACES.contains(&c) || SYMBOLS.contains(&c)).unwrap_or(self.0.len());
        let (word, rest) = self.0.split_at(end);
        self.0 = rest;
        word
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.skip_spaces();
        let Some(rest) = self.0.strip_prefix(symbol) else { return false };
        self.0 = rest;
        true
    }

    fn require(&mut self, symbol: &str, expected: &'static str) -> Result<(), SelectorError> {
        if self.take(symbol) { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn is_at_end(&mut self) -> bool {
        self.skip_spaces();
        self.0.is_empty()
    }

    fn skip_spaces(&mut self) {
        self.0 = self.0.trim_start_matches(SPACES);
    }

    fn unexpected(mut self, expected: &'static str) -> SelectorError {
        let found = if self.is_at_end() {
            "the end".to_owned()
        } else {
            format!("{:?}", self.0.chars().take(20).collect::<String>())
        };
        SelectorError::Syntax { expected, found }
    }
}
