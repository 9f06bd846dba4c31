//! An open device with all that trials keep on it.

use std::cell::Cell;

use super::checker::Kernels;
use super::pool::Pool;
use super::{Need, Phase};
use crate::adapter::Adapter;
use crate::backend::Device;
use crate::bytes::Bytes;

pub struct Rig {
    // Buffers are dropped before their device.
    pub(super) pool: Pool,
    pub(super) kernels: Kernels,
    pub(super) device: Box<dyn Device>,
    pub(super) adapter: Adapter,
    pub(super) phase: Cell<Phase>,
    announce: fn(Phase),
}

impl Rig {
    /// `announce` hears of each phase before it begins, so that a crash can be placed.
    pub fn new(device: Box<dyn Device>, adapter: Adapter, announce: fn(Phase)) -> Self {
        Self {
            pool: Pool::default(),
            kernels: Kernels::default(),
            device,
            adapter,
            phase: Cell::new(Phase::Open),
            announce,
        }
    }

    /// Returns the phase that this one follows.
    pub(super) fn enter(&self, phase: Phase) -> Phase {
        (self.announce)(phase);
        self.phase.replace(phase)
    }

    /// Frees every buffer that `needs` has no use for, and returns the needs that are still open.
    pub fn keep(&mut self, needs: &[Need]) -> Vec<Need> {
        self.pool.keep(needs)
    }

    /// The phase that a failure just now is blamed on.
    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub fn blas_overhead(&self, explicit_workspace: bool) -> crate::backend::Result<crate::blas::BlasSample> {
        self.enter(Phase::Operate);
        self.device.blas_overhead(explicit_workspace)
    }

    pub fn free_memory(&self) -> Option<Bytes> {
        self.device.free_memory()
    }
}
