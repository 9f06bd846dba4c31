//! The vulkan backend.

use super::{Backend, Failure};
use crate::{adapter::Absence, terms::Api};
pub const BACKEND: Backend = Backend {
    name: "vulkan",
    api: Api::Vulkan,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
