//! Settings that all brokers share.

use secrecy::{ExposeSecret, SecretString};

use crate::{ErrorKind, ReadError};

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
