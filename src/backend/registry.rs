//! The one list of backends.

use super::{Choice, Device, Result, cuda, host, level_zero, metal, opencl, vulkan, wgpu};
use crate::adapter::{Absence, Adapter};
use crate::terms::Api;

/// One way to list and open devices. Its functions load drivers, so only workers call them.
pub struct Backend {
    /// How target ids begin.
    pub name: &'static str,
    pub api: Api,
    /// Whether the API has a way to pass Intel's switches.
    pub has_variants: bool,
    /// Whether its devices implement [`Device::copy_to_peer`].
    pub has_peers: bool,
    /// Lists at least one adapter, in an order that is the same in every process, or says why
    /// there is none. Allocates nothing on the devices.
    pub enumerate: fn() -> std::result::Result<Vec<Adapter>, Absence>,
    pub open: fn(Choice) -> Result<Box<dyn Device>>,
}

/// Vendors' own APIs come first.
pub const BACKENDS: &[Backend] = &[
    cuda::CUDA,
    cuda::HIP,
    metal::BACKEND,
    level_zero::BACKEND,
    vulkan::BACKEND,
    opencl::BACKEND,
    #[cfg(not(target_os = "macos"))]
    wgpu::VULKAN,
    #[cfg(target_os = "macos")]
    wgpu::METAL,
    #[cfg(windows)]
    wgpu::DX12,
    #[cfg(not(target_os = "macos"))]
    wgpu::GL,
    host::BACKEND,
];

impl Backend {
    pub fn named(name: &str) -> Option<&'static Self> {
        BACKENDS.iter().find(|backend| backend.name == name)
    }
}
