//! The level_zero backend.

use super::{Backend, Failure};
use crate::{adapter::Absence, terms::Api};
pub const BACKEND: Backend = Backend {
    name: "level-zero",
    api: Api::LevelZero,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
