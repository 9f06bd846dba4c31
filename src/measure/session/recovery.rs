//! What follows a failure: retry what was not the driver's fault, record what was, and leave a
//! device alone that keeps needing resets.

use super::{Halt, Mishap, Session};
use crate::backend::{Failure, Place};
use crate::bytes::Bytes;
use crate::report::{Fault, Stop, StopKind};
use crate::terms::{Kind, Op, Outcome, Proof};
use crate::trial::{Action, Phase, Trial};
use crate::worker::Request;

/// Windows crashes after a few resets in a row.
pub const RESETS_ALLOWED: u32 = 2;

impl Session<'_> {
    pub fn may_go_on(&mut self) -> Result<(), Halt> {
        if self.resets.get() >= RESETS_ALLOWED {
            let why = "the GPU hung or was lost twice, so it was left alone";
            self.results.not_measured.get_or_insert(Stop::new(StopKind::Skipped, None, why));
        }
        match &self.results.not_measured {
            _ if self.context.is_interrupted() => Err(Halt::new(StopKind::Skipped, "interrupted")),
            Some(stop) if stop.kind == StopKind::Unsupported => Err(Halt::new(stop.kind, &stop.detail)),
            Some(stop) => Err(Halt::new(StopKind::Skipped, &stop.detail)),
            None => Ok(()),
        }
    }

    /// Tries until the result is the driver's own: a crash must repeat, and a disturbance gets one
    /// more try. Faults are recorded against `op`.
    pub fn persist<T>(
        &mut self,
        op: Op,
        size: Bytes,
        mut attempt: impl FnMut(&mut Self) -> Result<T, Mishap>,
    ) -> Result<T, Halt> {
        let (mut disturbed, mut first_crash) = (false, None);
        loop {
            self.may_go_on()?;
            let result = attempt(self);
            let crashed =
                matches!(&result, Err(Mishap::Failed(failure, _)) if failure.outcome == Outcome::Crashed);
            if !matches!(result, Err(Mishap::Disturbed(_)))
                && !crashed
                && let Some(crash) = first_crash.take()
            {
                self.record(op, size, &crash, true);
            }
            let (failure, phase) = match result {
                Ok(value) => return Ok(value),
                Err(Mishap::Held(halt)) => return Err(halt),
                Err(Mishap::Disturbed(why)) if disturbed => {
                    return Err(Halt::new(StopKind::Skipped, format!("inconclusive after two tries: {why}")));
                }
                Err(Mishap::Disturbed(why)) => {
                    self.context.observer.notice(&format!("{}: {why}; trying again", self.id));
                    disturbed = true;
                    continue;
                }
                Err(Mishap::Failed(failure, _)) if crashed && first_crash.is_none() => {
                    first_crash = Some(failure);
                    continue;
                }
                Err(Mishap::Failed(failure, phase)) => (failure, phase),
            };
            first_crash = None;
            let checking = phase == Phase::Checker || phase == Phase::Build && op != Op::Kernel;
            let blamed = match phase {
                Phase::Checker | Phase::Build => Op::Kernel,
                Phase::Open | Phase::Setup if !matches!(op, Op::Pinned | Op::Total | Op::NdArray) => {
                    Op::Alloc
                }
                _ => op,
            };
            self.record(blamed, size, &failure, false);
            self.recover(&failure, phase);
            if checking && self.check_by_kernel && failure.outcome.is_fault() {
                self.stop_checking_by_kernel(&format!("{}: {}", failure.outcome, failure.detail));
            } else if phase == Phase::Open && size > Bytes::ZERO {
                self.may_go_on()?;
            } else {
                return Err(Halt {
                    stop: Stop::new(failure.outcome.into(), None, failure.detail),
                    in_setup: phase == Phase::Setup,
                });
            }
        }
    }

    /// Leaves a sound worker or none, and gives the target up if even a fresh one is not sound.
    fn recover(&mut self, failure: &Failure, phase: Phase) {
        self.absorb(failure);
        let give_up = if phase == Phase::Open {
            Some(format!("the device could not be opened again: {}", failure.detail))
        } else if failure.outcome.is_reset() && self.may_go_on().is_ok() && !self.passes_small_trial() {
            Some(format!("a small trial failed after the outcome {}", failure.outcome))
        } else {
            // Some errors poison the context.
            if failure.outcome == Outcome::Refused && !self.passes_small_trial() {
                self.dismiss_worker();
            }
            None
        };
        if let Some(why) = give_up {
            self.results.not_measured.get_or_insert(Stop::new(StopKind::Skipped, None, why));
        }
    }

    fn passes_small_trial(&mut self) -> bool {
        let small = Trial::new(Action::Hold, Place::Device, Bytes::PAGE, Proof::Full);
        let result = self.finish(&Request::Aside(small), Bytes::PAGE);
        if let Err(Mishap::Failed(failure, _)) = &result {
            self.absorb(failure);
        }
        result.is_ok()
    }

    /// Counts a reset, and ends a worker whose driver has misbehaved.
    fn absorb(&mut self, failure: &Failure) {
        if failure.outcome.is_reset() && self.adapter().kind != Kind::Cpu {
            self.resets.set(self.resets.get() + 1);
        }
        if failure.outcome.is_fault() {
            self.dismiss_worker();
        }
    }

    /// Keeps the smallest size of each kind of fault.
    pub(super) fn record(&mut self, op: Op, size: Bytes, failure: &Failure, transient: bool) {
        let (outcome, faults) = (failure.outcome, &mut self.results.faults);
        let same = |fault: &Fault| (fault.op, fault.outcome, fault.transient) == (op, outcome, transient);
        if outcome.is_fault() && !faults.iter().any(|fault| same(fault) && fault.size < size) {
            faults.retain(|fault| !same(fault));
            let host_memory = self.host_memory.filter(|_| matches!(op, Op::Upload | Op::Download));
            faults.push(Fault { op, size, host_memory, outcome, detail: failure.detail.clone(), transient });
        }
    }
}
