//! Text inside XML, HTML and SVG.

use super::text::printable;

/// Safe between tags and in a quoted attribute.
pub fn escape(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")].into_iter().fold(
        printable(text),
        |text, (raw, entity)| if text.contains(raw) { text.replace(raw, entity) } else { text },
    )
}
