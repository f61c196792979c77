//! Why a read failed.

/// The kind of a failed read. Its name is the `reason` of a condition and a label of a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The host name does not resolve.
    Dns,
    /// The connection was refused, or broke.
    Connection,
    /// No answer came in time.
    Timeout,
    /// The TLS handshake failed.
    Tls,
    /// The broker refused the user or the password.
    Login,
    /// The user lacks a permission that the read needs.
    Permission,
    /// A queue does not exist.
    MissingQueue,
    /// A key or queue is not of the kind that the source reads.
    WrongType,
    /// The broker answers, but cannot give true counts now.
    Unavailable,
    /// The answer could not be understood, or lacks a count.
    BadReply,
    /// The broker's settings cannot be used.
    Settings,
    /// A Secret that the settings name is absent, lacks its key, or may not be read.
    Secret,
}

impl ErrorKind {
    /// The stable name of this kind.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Dns => "DnsFailed",
            Self::Connection => "ConnectionFailed",
            Self::Timeout => "TimedOut",
            Self::Tls => "TlsFailed",
            Self::Login => "LoginRefused",
            Self::Permission => "PermissionDenied",
            Self::MissingQueue => "QueueMissing",
            Self::WrongType => "WrongType",
            Self::Unavailable => "BrokerUnavailable",
            Self::BadReply => "BadReply",
            Self::Settings => "InvalidSettings",
            Self::Secret => "SecretUnreadable",
        }
    }
}

/// A failed read.
///
/// The message reaches the HPA's condition, where each new wording is a new Event. So it is the same
/// for as long as the cause is, and it holds no secret, no payload and no reply body.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    /// What went wrong, for programs.
    pub kind: ErrorKind,
    /// The cause and the fix, for people.
    pub message: String,
}

impl ReadError {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}
