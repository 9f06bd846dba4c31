//! Tests that drive the real binary, as a user would.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod binary;
mod check;
mod faulty;
mod gates;
mod gpu_runtimes;
mod reports;
mod vulkan_kernels;
