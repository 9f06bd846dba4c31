//! The CUDA and HIP backends, on the stand-ins of `tests/drivers/gpu_runtime`.
#![cfg(target_os = "linux")]

mod faults;
mod listing;
mod measuring;
mod ptx;
mod stand_ins;
