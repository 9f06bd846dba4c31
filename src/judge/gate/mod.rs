//! CI gates.
