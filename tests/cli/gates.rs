//! Version gates.
