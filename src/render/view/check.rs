//! The verdict of a gate.

pub fn of(_check: &crate::report::Check) -> crate::render::document::Document {
    Vec::new()
}
