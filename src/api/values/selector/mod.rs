//! Kubernetes label selectors, from a request's query or from an object's spec.

pub mod index;
mod parse;
mod requirement;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use self::requirement::{MAX_LENGTH, Requirement, SelectorError, Test};
use super::names::{is_label_key, is_label_value};

/// A label selector. The default one matches everything.
///
/// Order, repeats and spelling (`a=b`, `a==b`, `a in (b)`) do not count, so the selector in an HPA's request equals
/// the one in its spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    fn new(requirements: impl IntoIterator<Item = (String, Test)>) -> Result<Self, SelectorError> {
        let mut all = Vec::new();
        for (key, mut test) in requirements {
            if !is_label_key(&key) {
                return Err(SelectorError::Key(key));
            }
            if let Test::In(values) | Test::NotIn(values) = &mut test {
                if let Some(bad) = values.iter().find(|value| !is_label_value(value)) {
                    return Err(SelectorError::Value(bad.clone()));
                }
                values.sort_unstable();
                values.dedup();
            }
            all.push(Requirement { key, test });
        }
        all.sort_unstable();
        all.dedup();
        Ok(Self(all))
    }

    /// Whether it has no requirement, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an object matches, given a way to look up its labels.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, test }| test.passes(label(key)))
    }

    /// The only values that `key` may have, if `=` or `in` restricts it. Other requirements may rule out some of them.
    pub fn values_of(&self, key: &str) -> Option<&[String]> {
        let lists = self.0.iter().filter_map(|requirement| match &requirement.test {
            Test::In(values) if requirement.key == key => Some(values.as_slice()),
            _ => None,
        });
        lists.min_by_key(|values| values.len())
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.len() > MAX_LENGTH {
            return Err(SelectorError::TooLong(text.len()));
        }
        Self::new(parse::requirements(text)?)
    }
}

impl TryFrom<&LabelSelector> for Selector {
    type Error = SelectorError;

    fn try_from(spec: &LabelSelector) -> Result<Self, SelectorError> {
        let labels = spec.match_labels.iter().flatten();
        let mut all: Vec<_> = labels.map(|(key, value)| (key.clone(), Test::In(vec![value.clone()]))).collect();
        for expression in spec.match_expressions.iter().flatten() {
            let values = expression.values.clone().unwrap_or_default();
            let test = match (expression.operator.as_str(), values.len()) {
                ("In", 1..) => Test::In(values),
                ("NotIn", 1..) => Test::NotIn(values),
                ("Exists", 0) => Test::Exists,
                ("DoesNotExist", 0) => Test::Absent,
                (operator, values) => return Err(SelectorError::Operator { operator: operator.to_owned(), values }),
            };
            all.push((expression.key.clone(), test));
        }
        Self::new(all)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Requirement { key, test }) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
                Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
                Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
                Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
                Test::Exists => write!(f, "{key}"),
                Test::Absent => write!(f, "!{key}"),
                Test::Above(bound) => write!(f, "{key}>{bound}"),
                Test::Below(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}
