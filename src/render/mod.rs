//! Turns a report into text. `view` says what to show; each other file is one format.

pub mod document;
mod table;
pub mod text;
pub mod view;

use crate::report::Report;
use crate::terms::named_enum;

named_enum! {
    Format {
        Table = "table",
        Json = "json",
    }
}

impl Format {
    /// The format that a file's extension suggests.
    pub fn for_extension(extension: &str) -> Self {
        if extension.eq_ignore_ascii_case("txt") { Self::Table } else { Self::Json }
    }
}

/// A table is at most `width` columns wide, and holds colour codes for the caller to keep or strip.
pub fn render(report: &Report, format: Format, width: u16) -> String {
    match format {
        Format::Json => serde_json::to_string_pretty(report).unwrap_or_default() + "\n",
        Format::Table | Format::Unknown => table::render(&view::of(report), width),
    }
}
