//! Limits that are known to hold for an OS or driver version.

use crate::adapter::Adapter;
use crate::report::{System, VersionGate};
use crate::terms::Variant;

/// The gates that apply to an adapter of the backend named `backend`.
pub fn applying(_system: &System, _backend: &str, _adapter: &Adapter, _variant: Variant) -> Vec<VersionGate> {
    Vec::new()
}
