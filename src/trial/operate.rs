//! Carries out a trial: put known data in place, run the operation, and verify what it left.

use std::time::{Duration, Instant};

use super::checker::launch;
use super::marks::{self, MARK};
use super::pattern::Pattern;
use super::pool::Held;
use super::{Action, Finished, Phase, Rig, Timing, Trial, window};
use crate::backend::{Buffer, Command, Failure, Kernel, Place, Result};
use crate::bytes::{Bytes, Span};
use crate::terms::{Kind, Outcome, Proof, Strategy};

/// The most commands that are submitted at once, which bounds the memory that they take.
const BATCH: usize = 4096;

/// One allocation's share of a trial.
struct Part<'a> {
    to: &'a Held,
    other: Option<&'a Held>,
    len: Bytes,
    /// What `to` must hold afterwards.
    expected: Pattern,
    /// The byte of a fill.
    byte: u8,
}

impl Part<'_> {
    /// The bytes just past the range, which must stay as they are.
    fn guard(&self) -> Span {
        Span::new(self.len, MARK.min(self.to.buffer.size() - self.len))
    }

    fn source(&self) -> Option<&Buffer> {
        self.other.map(|held| &held.buffer).filter(|buffer| buffer.place() != Place::Array)
    }
}

fn touch(held: &Held, len: Bytes) {
    held.touched.set(held.touched.get().max(len));
}

fn corrupt(detail: impl Into<String>) -> Failure {
    Failure::new(Outcome::Corrupt, detail)
}

impl Rig {
    pub fn run(&mut self, trial: &Trial) -> Finished {
        self.kernels.trusted.set(trial.check_by_kernel);
        self.enter(Phase::Setup);
        let result = self.pool.provide(&*self.device, &trial.needs()).and_then(|()| self.carry_out(trial));
        Finished { result, phase: self.phase.get(), doubt: self.kernels.doubt.take() }
    }

    /// Runs a small trial without giving up the buffers that are held.
    pub fn run_aside(&mut self, trial: &Trial) -> Finished {
        let held = std::mem::take(&mut self.pool);
        let finished = self.run(trial);
        self.pool = held;
        finished
    }

    fn parts(&self, trial: &Trial) -> Vec<Part<'_>> {
        let buffers = self.pool.buffers();
        let each = buffers.len() / trial.parts().count().max(1);
        let part = |(held, len): (&[_], _)| {
            let byte = if self.adapter.abilities.fills_zero_only { 0 } else { fastrand::u8(1..) };
            let expected =
                if trial.action == Action::Fill { Pattern::constant(byte) } else { Pattern::fresh() };
            Part { to: held[0], other: held.get(1).copied(), len, expected, byte }
        };
        buffers.chunks(each.max(1)).zip(trial.parts()).map(part).collect()
    }

    fn carry_out(&self, trial: &Trial) -> Result<Timing> {
        match trial.action {
            Action::Kernel => drop(self.ready(Kernel::Write)?),
            Action::Copy { strategy: Strategy::Kernel, .. } => drop(self.ready(Kernel::Copy)?),
            _ => {}
        }
        // All writes finish before any read, so that allocations which alias each other show.
        let parts = self.parts(trial);
        let mut kernel_wrote = false;
        for part in &parts {
            kernel_wrote |= self.prepare(trial, part)?;
        }
        let warm = parts
            .iter()
            .all(|part| part.other.into_iter().chain([part.to]).all(|held| held.touched.get() >= part.len));
        self.enter(Phase::Operate);
        let mut timing = Timing { warm, ..self.operate(trial, &parts)? };

        for (index, part) in parts.iter().enumerate() {
            let Some(bad) = self.inspect(&part.to.buffer, part.len, part.expected, trial.proof)? else {
                continue;
            };
            let mut detail = window::diagnose(&*self.device, &part.to.buffer, part.len, part.expected, bad)?;
            if parts.len() > 1 {
                detail += &format!(" (allocation {} of {})", index + 1, parts.len());
            }
            if !self.arrived_intact(trial, part, bad)? {
                if kernel_wrote {
                    // The kernel is to blame only if the same memory keeps what the host writes.
                    self.kernels.trusted.set(false);
                    self.enter(Phase::Setup);
                    let timing = self.carry_out(trial)?;
                    self.distrust(true, format!("data that a kernel wrote was wrong; {detail}"));
                    return Ok(timing);
                }
                if trial.action != Action::Hold {
                    self.enter(Phase::Setup);
                }
            }
            return Err(corrupt(detail));
        }
        parts.iter().try_for_each(|part| self.check_edges(trial, part))?;
        for _ in 0..trial.repeats {
            let again = self.operate(trial, &parts)?;
            timing = std::cmp::min_by_key(timing, Timing { warm, ..again }, |timing| timing.wall);
        }
        Ok(timing)
    }

    /// Puts the input in place and makes the destination differ from what is expected. Says
    /// whether a kernel wrote the input.
    fn prepare(&self, trial: &Trial, part: &Part<'_>) -> Result<bool> {
        let (device, to) = (&*self.device, &part.to.buffer);
        let lay = |held: &Held, pattern| {
            if trial.proof == Proof::Full {
                touch(held, part.len);
            }
            self.lay(&held.buffer, part.len, pattern, trial.proof)
        };

        let in_ram = self.adapter.kind == Kind::Cpu || to.place() == Place::Pageable;
        if (trial.action, trial.proof) == (Action::Fill, Proof::Full) {
            // A fresh pattern cannot be there already, but the byte of an earlier fill can.
            lay(part.to, Pattern::fresh())?;
        } else if in_ram
            && matches!(trial.action, Action::Copy { .. } | Action::Fill)
            && self.touch_up(to, part.to.touched.get(), part.len)?
        {
            touch(part.to, part.len);
        }
        let kernel_wrote = match (trial.action, part.other) {
            (Action::Hold | Action::Array, _) => return lay(part.to, part.expected),
            (Action::Copy { .. }, Some(from)) => {
                // A copy that runs on brings these, which differ from the destination's guard.
                let past = Span::new(part.len, MARK.min(from.buffer.size() - part.len));
                window::put(device, &from.buffer, &[past], part.expected)?;
                lay(from, part.expected)?
            }
            _ => false,
        };
        let mut spans = marks::within(part.len);
        spans.push(part.guard());
        window::put(device, to, &spans, part.expected.complement())?;
        Ok(kernel_wrote)
    }

    /// Whether the input at `bad` is right, so that the operation is to blame.
    fn arrived_intact(&self, trial: &Trial, part: &Part<'_>, bad: Bytes) -> Result<bool> {
        let Some(source) = part.source() else { return Ok(trial.action != Action::Hold) };
        let start = bad.round_down(Bytes(4));
        let word = Span::new(start, Bytes(4).min(part.len - start));
        Ok(window::mismatch(&*self.device, source, &[word], part.expected)?.is_none())
    }

    fn command<'a>(trial: &Trial, part: &Part<'a>, span: Span) -> Option<Command<'a>> {
        let to = part.to.buffer.slice(span);
        let from = part.other.map(|held| held.buffer.slice(span));
        Some(match trial.action {
            Action::Hold => return None,
            Action::Fill => Command::Fill { to, byte: part.byte },
            Action::Kernel => Command::Launch(launch(Kernel::Write, [to; 3], part.expected.params())),
            Action::Copy { strategy: Strategy::Kernel, .. } => {
                Command::Launch(launch(Kernel::Copy, [from?, to, to], [0; 3]))
            }
            Action::Copy { .. } | Action::Array => Command::Copy { from: from?, to },
        })
    }

    fn operate(&self, trial: &Trial, parts: &[Part<'_>]) -> Result<Timing> {
        for part in parts.iter().filter(|_| trial.action == Action::Array) {
            let (whole, buffer) = (Span::first(part.len), &part.to.buffer);
            let import = part
                .other
                .map(|array| Command::Copy { from: buffer.slice(whole), to: array.buffer.slice(whole) });
            self.device.run(&[import.as_slice()])?;
            self.lay(buffer, part.len, part.expected.complement(), trial.proof)?;
        }
        let mut commands = parts
            .iter()
            .flat_map(|part| {
                let chunks = Span::first(part.len).chunks(trial.chunk.unwrap_or(part.len));
                chunks.filter_map(move |span| Self::command(trial, part, span))
            })
            .peekable();
        let at_once = Bytes(trial.submission.0 / trial.longest().0.max(1)).usize().clamp(1, BATCH);
        let mut device = Some(Duration::ZERO);
        let start = Instant::now();
        while commands.peek().is_some() {
            let batch: Vec<_> = commands.by_ref().take(at_once).collect();
            let stamps =
                self.device.run(&[&batch])?.pop().flatten().filter(|stamps| stamps.end > stamps.start);
            device = device.zip(stamps).map(|(sum, stamps)| sum + (stamps.end - stamps.start));
            if batch.len() == BATCH {
                self.enter(Phase::Operate);
            }
        }
        let wall = start.elapsed();
        if trial.action != Action::Hold {
            parts.iter().for_each(|part| touch(part.to, part.len));
        }
        Ok(Timing { wall, device: device.filter(|time| !time.is_zero()), warm: false })
    }

    /// Checks the guard, and that a small command works at the far end of the range.
    fn check_edges(&self, trial: &Trial, part: &Part<'_>) -> Result<()> {
        let (device, to) = (&*self.device, &part.to.buffer);
        if matches!(trial.action, Action::Hold | Action::Array) {
            return Ok(());
        }
        if let Some(bad) = window::mismatch(device, to, &[part.guard()], part.expected.complement())? {
            return Err(corrupt(format!("scattered: wrote past the end of its range, at {}", bad.0)));
        }
        let start = (part.len - MARK).round_down(MARK);
        if trial.far_end && start >= MARK {
            let (before, tail) = (Span::new(start - MARK, MARK), Span::new(start, part.len - start));
            let expected = if trial.action == Action::Fill { part.expected } else { Pattern::fresh() };
            part.source().map_or(Ok(()), |source| window::put(device, source, &[before, tail], expected))?;
            window::put(device, to, &[before, tail], expected.complement())?;
            device.run(&[Self::command(trial, &Part { expected, ..*part }, tail).as_slice()])?;
            let missed = window::mismatch(device, to, &[tail], expected)?;
            if let Some(bad) = missed.or(window::mismatch(device, to, &[before], expected.complement())?) {
                return Err(corrupt(format!(
                    "wrapped: a small command at offset {} went astray; first bad byte at {}",
                    start.0, bad.0
                )));
            }
        }
        // Reading host memory calls no driver, and an error may be waiting for the next call.
        match part.source().filter(|_| to.is_mapped()) {
            Some(source) => window::get(device, source, Span::first(Bytes(4).min(part.len))).map(drop),
            None => Ok(()),
        }
    }
}
