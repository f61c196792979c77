//! When a CA or a serving certificate is replaced, and which CA signs.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// Whether two thirds have passed of a certificate's life, or of a shorter `lifetime` that applies now.
pub fn is_due(made_at: Timestamp, expiry: Timestamp, lifetime: Duration, now: Timestamp) -> bool {
    let life = expiry.duration_since(made_at).min(lifetime.try_into().unwrap_or(SignedDuration::MAX));
    now >= expiry || now.duration_since(made_at) >= life / 3 * 2
}

/// A CA that could sign.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub expiry: Timestamp,
    /// Since when it has been in the `caBundle` of all our APIServices.
    pub published: Option<Timestamp>,
    pub signs_now: bool,
}

/// The index of the CA to sign with, among candidates from oldest to newest.
///
/// A new CA waits for `settle` after it was published, as each kube-apiserver learns of a bundle in its own time.
pub fn choose(candidates: &[Candidate], settle: Duration, now: Timestamp) -> Option<usize> {
    let valid = || candidates.iter().enumerate().filter(|(_, it)| it.expiry > now);
    let lasting = || valid().filter(|(_, it)| it.expiry > now + settle);
    let settled = lasting().rfind(|(_, it)| it.published.is_some_and(|since| since + settle <= now));
    let chosen = settled
        .or_else(|| lasting().find(|(_, it)| it.signs_now))
        .or_else(|| lasting().find(|(_, it)| it.published.is_some()))
        .or_else(|| valid().find(|(_, it)| it.signs_now))
        .or_else(|| lasting().next())
        .or_else(|| valid().next_back());
    chosen.map(|(index, _)| index)
}
