//! Runs the trials of one target, on a worker that is started whenever there is none.

mod recovery;

use std::cell::Cell;
use std::time::Instant;

pub use self::recovery::RESETS_ALLOWED;
use super::budget::{Backing, Bound, Budget};
use super::guard::Guard;
use super::inventory::Inventory;
use super::select::Selected;
use super::{Context, TrialEvent};
use crate::adapter::Adapter;
use crate::backend::Failure;
use crate::bytes::Bytes;
use crate::report::{Results, Stop, StopKind, VersionGate};
use crate::terms::{Checker, HostMemory, Kind, Op, Outcome, Proof, Reach};
use crate::trial::{Finished, Need, Phase, Timing, Trial};
use crate::worker::{Death, Holding, Lost, Reply, Request, Worker};

/// Why a trial did not pass.
#[derive(Clone, Debug)]
pub struct Halt {
    pub stop: Stop,
    /// Whether it failed in getting usable buffers, before the operation under test.
    pub in_setup: bool,
}

impl Halt {
    pub fn new(kind: StopKind, detail: impl Into<String>) -> Self {
        Self { stop: Stop::new(kind, None, detail), in_setup: false }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome::from_name(self.stop.kind.name()).unwrap_or(Outcome::Skipped)
    }
}

/// How one try at a request went wrong.
pub enum Mishap {
    Failed(Failure, Phase),
    /// Something outside the driver got in the way; another try may work.
    Disturbed(String),
    /// The request was not sent.
    Held(Halt),
}

impl From<Lost> for Mishap {
    fn from(lost: Lost) -> Self {
        match lost.death {
            Death::Disturbed => Self::Disturbed(lost.detail),
            Death::Interrupted => Self::Held(Halt::new(StopKind::Skipped, lost.detail)),
            death => Self::Failed(Failure::new(death.outcome(), lost.detail), lost.phase),
        }
    }
}

pub fn unexpected(reply: &Reply) -> Mishap {
    Mishap::Disturbed(format!("unexpected reply {reply:?}"))
}

/// Takes the answer out of a reply that should be of the given variant.
macro_rules! answer {
    ($reply:expr, $variant:path) => {
        match $reply {
            $variant(answer) => {
                answer.map_err(|(failure, phase)| $crate::measure::session::Mishap::Failed(failure, phase))
            }
            other => Err($crate::measure::session::unexpected(&other)),
        }
    };
}
pub(super) use answer;

pub struct Session<'a> {
    pub context: &'a Context<'a>,
    pub target: Selected<'a>,
    pub id: String,
    pub gates: &'a [VersionGate],
    pub results: Results,
    pub guard: Guard,
    inventory: &'a Inventory,
    worker: Option<Worker>,
    /// The host side of the trial in hand, to name in a fault.
    host_memory: Option<HostMemory>,
    /// Shared by all targets of the device.
    resets: &'a Cell<u32>,
    pub check_by_kernel: bool,
    /// Variables to set or unset for the workers to come.
    pub environment: Vec<(&'static str, Option<&'static str>)>,
}

impl<'a> Session<'a> {
    /// Opens the target. If that fails, `results.not_measured` says why, and every trial is skipped.
    pub fn open(
        context: &'a Context<'a>,
        inventory: &'a Inventory,
        target: Selected<'a>,
        gates: &'a [VersionGate],
        resets: &'a Cell<u32>,
        earlier: Results,
    ) -> Self {
        let (adapter, settings) = (&target.found.adapter, context.settings);
        let reach =
            settings.reach.unwrap_or(if adapter.kind == Kind::Cpu { Reach::Any } else { Reach::Legal });
        let mut session = Self {
            context,
            target,
            id: target.id(),
            gates,
            results: Results { reach: Some(reach), ..earlier },
            guard: Guard::new(context, adapter, target.choice.memory),
            inventory,
            worker: None,
            host_memory: None,
            environment: Vec::new(),
            resets,
            check_by_kernel: adapter.abilities.no_kernels.is_none()
                && (settings.checker == Checker::Kernel
                    || settings.checker == Checker::Auto && !adapter.abilities.slow_kernels),
        };
        if session.results.not_measured.is_none()
            && let Err(halt) = session.start()
        {
            session.results.not_measured = Some(halt.stop);
        }
        session
    }

    fn start(&mut self) -> Result<(), Halt> {
        let (found, choice) = (self.target.found, self.target.choice);
        if choice.variant != crate::terms::Variant::Default && !found.backend.has_variants {
            return Err(Halt::new(
                StopKind::Unsupported,
                format!("{} has no way to pass Intel's switches", found.backend.api),
            ));
        }
        if !found.adapter.abilities.memories.contains(&choice.memory) {
            return Err(Halt::new(
                StopKind::Unsupported,
                format!("this device has no {} memory through {}", choice.memory, found.backend.api),
            ));
        }
        self.guard.reserve_ram(self.context, Bytes::ZERO)?;
        let holding = self.persist(Op::Alloc, Bytes::ZERO, |session| session.keep(&[]))?;
        let borrow = || self.inventory.free_elsewhere(self.context, found);
        self.results.notes.extend(self.guard.settle(&found.adapter, &holding, borrow));
        Ok(())
    }

    pub fn adapter(&self) -> &'a Adapter {
        &self.target.found.adapter
    }

    pub fn budget(&self) -> &Budget {
        &self.guard.budget
    }

    /// Whether first touch of the device's buffers is so slow that they are best reused.
    pub fn is_plain_ram(&self) -> bool {
        self.budget().backing == Backing::Ram
    }

    /// Where the reach and the version gates end for `op`.
    pub fn bound(&self, op: Op) -> Option<Bound> {
        let (adapter, reach) = (self.adapter(), self.results.reach);
        let invalid =
            adapter.abilities.invalid_above.get(&op).filter(|_| reach != Some(Reach::Any)).map(|size| {
                Bound::new(
                    *size,
                    StopKind::Advertised,
                    format!("the API calls more than {size} invalid; --reach any tries it"),
                )
            });
        let advertised = adapter.claims.advertised.get(&op).filter(|_| reach == Some(Reach::Advertised));
        let advertised = advertised.map(|size| Bound::new(*size, StopKind::Advertised, "--reach advertised"));
        let aborting = |gate: &&VersionGate| {
            gate.ops.contains(&op)
                && gate.outcome == Some(Outcome::Crashed)
                && !self.context.settings.ignore_version_gates
        };
        let gates = self.gates.iter().filter(aborting).filter_map(|gate| {
            let detail = format!(
                "{}: {}; --ignore-version-gates tries it",
                gate.id,
                gate.summary.trim_end_matches('.')
            );
            Some(Bound {
                size: gate.from? - Bytes(1),
                stop: Stop::new(StopKind::VersionGate, gate.from, detail),
            })
        });
        advertised.into_iter().chain(invalid).chain(gates).reduce(Bound::min)
    }

    /// A new worker with the target open.
    pub fn launch(&self) -> Result<Worker, Mishap> {
        let mut worker = Worker::spawn(&self.environment)?;
        answer!(self.ask(&mut worker, &Request::Open(self.target.opening()), Bytes::ZERO)?, Reply::Opened)?;
        Ok(worker)
    }

    fn ask(&self, worker: &mut Worker, request: &Request, size: Bytes) -> Result<Reply, Lost> {
        let overhear = |line: &str| self.context.observer.driver_output(&self.id, line);
        worker.call(request, self.context.patience(size), &overhear)
    }

    /// Sends a request, to a fresh worker if there is none. `size` scales the time-out.
    pub fn call(&mut self, request: &Request, size: Bytes) -> Result<Reply, Mishap> {
        let mut worker = self.worker.take().map_or_else(|| self.launch(), Ok)?;
        let reply = self.ask(&mut worker, request, size)?;
        self.worker = Some(worker);
        Ok(reply)
    }

    /// Ends the worker, and with it everything that it holds.
    pub fn dismiss_worker(&mut self) {
        self.worker = None;
    }

    pub fn keep(&mut self, needs: &[Need]) -> Result<Holding, Mishap> {
        match self.call(&Request::Keep(needs.to_vec()), self.guard.held)? {
            Reply::Holding(holding) => Ok(holding),
            other => Err(unexpected(&other)),
        }
    }

    /// Frees what `needs` has no use for, and makes sure that the rest of it fits now.
    pub fn make_room(&mut self, needs: &[Need]) -> Result<(), Mishap> {
        let host = self.budget().shares(needs).1;
        if self.guard.must_wait_for(host) {
            self.keep(&[])?;
        }
        let holding = self.keep(needs)?;
        self.guard.reserve_ram(self.context, host).map_err(Mishap::Held)?;
        if self.guard.admit(needs, &holding).is_ok() {
            return Ok(());
        }
        // A driver may hold on to what was freed, until its process ends.
        self.dismiss_worker();
        let holding = self.keep(needs)?;
        self.guard.admit(needs, &holding).map_err(Mishap::Held)
    }

    fn finish(&mut self, request: &Request, size: Bytes) -> Result<Timing, Mishap> {
        let Finished { result, phase, doubt } = match self.call(request, size)? {
            Reply::Finished(finished) => finished,
            other => return Err(unexpected(&other)),
        };
        if let Some(doubt) = doubt {
            self.stop_checking_by_kernel(&doubt.detail);
            if doubt.corrupt {
                self.record(Op::Kernel, size, &Failure::new(Outcome::Corrupt, doubt.detail), false);
            }
        }
        result.map_err(|failure| Mishap::Failed(failure, phase))
    }

    fn stop_checking_by_kernel(&mut self, why: &str) {
        self.check_by_kernel = false;
        self.results.notes.push(format!("The host checked the data in place of a kernel: {why}"));
    }

    /// Runs a trial of `op`. `what` names it to the user.
    pub fn run(&mut self, op: Op, what: &str, trial: Trial) -> Result<Timing, Halt> {
        let needs = trial.needs();
        self.observed(what, trial.size, trial.chunk, trial.proof, |session| {
            let trial = session.guard.fit_to_watchdog(op, trial)?;
            session.host_memory = trial.host_memory();
            let result =
                session.persist(op, if op == Op::Total { trial.size } else { trial.longest() }, |session| {
                    session.make_room(&needs)?;
                    let trial = Trial { check_by_kernel: session.check_by_kernel, ..trial };
                    session.finish(&Request::Trial(trial), trial.size)
                });
            session.host_memory = None;
            let timing = result.map_err(|halt| session.crowded_out(&halt, &needs).unwrap_or(halt))?;
            session.guard.note_pace(op, &trial, timing);
            Ok(timing)
        })
    }

    /// Memory that another process has taken is no limit of the driver's.
    fn crowded_out(&mut self, halt: &Halt, needs: &[Need]) -> Option<Halt> {
        if !halt.in_setup
            || halt.stop.kind != StopKind::Refused
            || !self.guard.may_be_crowded(needs, self.adapter())
        {
            return None;
        }
        let borrow =
            |session: &Self| Some(session.inventory.free_elsewhere(session.context, session.target.found)?.0);
        let free = self.keep(&[]).ok()?.free.or_else(|| self.guard.free_reported.and_then(|_| borrow(self)));
        let budget = self.budget();
        budget
            .objection((budget.shares(needs).0, Bytes::ZERO), free, budget.ram)
            .map(|why| Halt::new(StopKind::Budget, why))
    }

    /// Tells the observer of `work` as one trial.
    pub fn observed<T>(
        &mut self,
        what: &str,
        size: Bytes,
        chunk: Option<Bytes>,
        proof: Proof,
        work: impl FnOnce(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.may_go_on()?;
        let (observer, started) = (self.context.observer, Instant::now());
        observer.trial_begins(&self.id, what, size);
        let result = work(self);
        let halt = result.as_ref().err();
        let (outcome, detail) =
            (halt.map_or(Outcome::Ok, Halt::outcome).name(), halt.map(|halt| halt.stop.detail.as_str()));
        observer.trial_ends(&TrialEvent {
            target: &self.id,
            what,
            size,
            chunk,
            proof,
            outcome,
            detail,
            started,
        });
        result
    }
}
