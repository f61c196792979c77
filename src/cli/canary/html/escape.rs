//! Makes text from the cluster safe to put in a page.

use crate::cli::output::printable;

/// For an element's text or a quoted attribute.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(printable(text), |text, (c, entity)| text.replace(*c, entity))
}
