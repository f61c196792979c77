//! One requirement of a selector, and the errors in reading one.

/// The longest selector, in bytes.
pub const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    pub key: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// Why a selector was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("the selector is {0} bytes long, and the limit is {MAX_LENGTH}")]
    TooLong(usize),
    #[error("expected {expected}, found {found}")]
    Syntax { expected: &'static str, found: String },
    #[error(
        "{0:?} is not a label key: use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each \
         end, after an optional DNS name and '/'"
    )]
    Key(String),
    #[error(
        "{0:?} is not a label value: use at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each \
         end"
    )]
    Value(String),
    #[error("operator {operator:?} with {values} values: In and NotIn need values, Exists and DoesNotExist take none")]
    Operator { operator: String, values: usize },
}

impl Test {
    pub fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| value.is_some_and(|value| values.iter().any(|listed| listed == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}
