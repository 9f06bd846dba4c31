//! The wgpu backend.

use super::{Backend, Failure};
use crate::{adapter::Absence, terms::Api};
pub const VULKAN: Backend = Backend {
    name: "wgpu-vulkan",
    api: Api::Wgpu,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
pub const GL: Backend = Backend {
    name: "wgpu-gl",
    api: Api::Wgpu,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
