//! One verified copy from a device to another.

use std::time::{Duration, Instant};

use super::pattern::Pattern;
use super::{Need, Phase, Rig, window};
use crate::backend::{Failure, Place, Result};
use crate::bytes::{Bytes, Span};
use crate::terms::{Outcome, Proof};

impl Rig {
    /// Whether direct access to `peer` is offered. If it is, it is turned on.
    pub fn connect(&self, peer: &Self) -> Result<bool> {
        self.enter(Phase::Operate);
        self.device.connect(&*peer.device)
    }

    /// The best time of a few copies of `size` bytes, after one that was checked in full.
    pub fn copy_to_peer(&mut self, peer: &mut Self, size: Bytes) -> Result<Duration> {
        self.enter(Phase::Setup);
        for rig in [&mut *self, &mut *peer] {
            // No kernel checks here, so that a wrong result can only be the link's.
            rig.kernels.trusted.set(false);
            rig.pool.provide(&*rig.device, &[Need { place: Place::Device, size }])?;
        }
        let (from, to) = (&self.pool.buffers()[0].buffer, &peer.pool.buffers()[0].buffer);
        let mut best = Duration::MAX;
        for proof in [Proof::Full, Proof::Sparse, Proof::Sparse, Proof::Sparse] {
            let pattern = Pattern::fresh();
            self.enter(Phase::Setup);
            self.lay(from, size, pattern, proof)?;
            peer.lay(to, size, pattern.complement(), Proof::Sparse)?;
            if self
                .inspect(from, size, pattern, Proof::Sparse)?
                .or(peer.inspect(to, size, pattern.complement(), Proof::Sparse)?)
                .is_some()
            {
                return Err(Failure::new(
                    Outcome::Corrupt,
                    "a buffer does not hold data, even before the copy",
                ));
            }
            self.enter(Phase::Operate);
            let start = Instant::now();
            self.device.copy_to_peer(
                from.slice(Span::first(size)),
                &*peer.device,
                to.slice(Span::first(size)),
            )?;
            best = best.min(start.elapsed());
            if let Some(bad) = peer.inspect(to, size, pattern, proof)? {
                return Err(Failure::new(
                    Outcome::Corrupt,
                    window::diagnose(&*peer.device, to, size, pattern, bad)?,
                ));
            }
        }
        Ok(best)
    }
}
