//! The cuda backend.

use super::{Backend, Failure};
use crate::{adapter::Absence, terms::Api};
pub const CUDA: Backend = Backend {
    name: "cuda",
    api: Api::Cuda,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
pub const HIP: Backend = Backend {
    name: "hip",
    api: Api::Hip,
    has_variants: false,
    has_peers: false,
    enumerate: || Err(Absence { reason: "not in this build".into(), hint: None }),
    open: |_| Err(Failure::unsupported("not in this build")),
};
