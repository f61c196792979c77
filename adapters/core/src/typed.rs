//! Rules for URLs as people type and paste them.

use percent_encoding::percent_decode_str;

/// Without one pair of quotes. `kubectl create secret --from-env-file` keeps those of a value.
pub fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

/// Undoes percent-encoding. Text with no escape at all, such as `100%`, means itself.
///
/// `None` if only some of its `%` are escapes, or if they do not spell UTF-8.
pub fn percent_decoded(text: &str) -> Option<String> {
    let is_escape = |after: &str| after.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    let signs = || text.split('%').skip(1);
    let mixed = signs().any(is_escape) && !signs().all(is_escape);
    percent_decode_str(text).decode_utf8().ok().filter(|_| !mixed).map(String::from)
}
