//! Settings that all brokers share.

use secrecy::{ExposeSecret, SecretString};

use crate::{ErrorKind, ReadError};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Trims the line breaks and the byte order mark that `echo` and editors add. Spaces stay: a password may have them.
pub fn trim_line_breaks(value: &str) -> &str {
    value.trim_matches(['\r', '\n', BYTE_ORDER_MARK])
}

/// For a URL or a name: trims spaces too, and the pair of quotes that `kubectl create secret --from-env-file` keeps.
pub fn trim_and_unquote(value: &str) -> &str {
    let value = value.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK);
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    unquoted.map_or(value, str::trim)
}

/// A user and password given beside a URL. Each one wins over the URL's own.
#[derive(Clone, Debug, Default)]
pub struct Login {
    /// Sent as typed.
    pub username: Option<SecretString>,
    /// Sent as typed.
    pub password: Option<SecretString>,
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        fn exposed(secret: &Option<SecretString>) -> Option<&str> {
            secret.as_ref().map(ExposeSecret::expose_secret)
        }
        exposed(&self.username) == exposed(&other.username) && exposed(&self.password) == exposed(&other.password)
    }
}

impl Eq for Login {}

/// A setting that cannot be used. It never quotes the value, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SettingsError {
    /// The field, as a QueueBroker spells it under `redis` or `rabbitmq`.
    pub field: &'static str,
    /// The cause and the fix.
    pub problem: String,
    /// [`ErrorKind::Settings`], unless a Secret is at fault.
    pub kind: ErrorKind,
}

impl SettingsError {
    /// A problem with the given field.
    pub fn new(field: &'static str, problem: impl Into<String>) -> Self {
        Self { field, problem: problem.into(), kind: ErrorKind::Settings }
    }
}

impl From<SettingsError> for ReadError {
    fn from(error: SettingsError) -> Self {
        Self::new(error.kind, error.to_string())
    }
}
