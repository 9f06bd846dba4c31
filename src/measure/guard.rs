//! The checks that stand between a planned trial and the machine: memory as it is now, other
//! runs' claims on RAM, and the display's watchdog.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Context;
use super::budget::{Backing, Bound, Budget};
use super::lock::{Lock, RAM_PARTS};
use super::session::Halt;
use crate::adapter::Adapter;
use crate::backend::Place;
use crate::bytes::Bytes;
use crate::machine::{Ram, display};
use crate::report::StopKind;
use crate::terms::{HostMemory, Kind, Memory, Op};
use crate::trial::{Action, Need, Timing, Trial};
use crate::worker::Holding;

/// Below this, a trial endangers nothing and its time says nothing.
const LARGE: Bytes = Bytes::mib(64);
/// Windows resets a GPU after 2 s.
const LONGEST_SUBMISSION: Duration = Duration::from_millis(1500);

pub struct Guard {
    pub budget: Budget,
    /// The free device memory that an API reported, as opposed to an assumption.
    pub free_reported: Option<Bytes>,
    /// How much the last trial held.
    pub held: Bytes,
    /// Whether to keep other runs away from host RAM altogether, not only from the part in use.
    pub exclusive: bool,
    ram_lock: Lock,
    ram_parts: usize,
    /// The worker's resident size with no buffers.
    idle_resident: Bytes,
    watchdog: bool,
    /// The latest rate of each operation, in bytes per second.
    pace: BTreeMap<Op, f64>,
}

impl Guard {
    pub fn new(context: &Context<'_>, adapter: &Adapter, memory: Memory) -> Self {
        let gpu = adapter.kind != Kind::Cpu;
        let backing = match memory {
            _ if !gpu => Backing::Ram,
            Memory::Pinned => Backing::Ram,
            Memory::Managed | Memory::Shared => Backing::Shared,
            _ if adapter.abilities.shares_host_ram => Backing::Shared,
            _ => Backing::Own,
        };
        let watchdog = gpu
            && adapter
                .abilities
                .watchdog
                .unwrap_or_else(|| display::is_driven_by(adapter.identity.pci.as_deref()));
        let max_memory = context.settings.max_memory;
        Self {
            budget: Budget {
                backing,
                free: Bytes::ZERO,
                drives_display: watchdog,
                ram: Ram::default(),
                max_memory,
            },
            free_reported: None,
            held: Bytes::ZERO,
            exclusive: false,
            ram_lock: Lock::default(),
            ram_parts: 0,
            idle_resident: Bytes::ZERO,
            watchdog,
            pace: BTreeMap::new(),
        }
    }

    /// Fixes the budget once the device is open, and returns any assumption that it rests on.
    pub fn settle(
        &mut self,
        adapter: &Adapter,
        idle: &Holding,
        borrow: impl FnOnce() -> Option<(Bytes, &'static str)>,
    ) -> Option<String> {
        self.budget.ram = Ram::read();
        self.idle_resident = idle.resident.unwrap_or_default();
        if self.budget.backing == Backing::Ram {
            return None;
        }
        let total = adapter.claims.memory_total;
        let borrowed = if idle.free.is_none() { borrow() } else { None };
        // Some drivers report more free memory than there is.
        self.free_reported =
            idle.free.or(borrowed.map(|(free, _)| free)).map(|free| free.min(total.unwrap_or(free)));
        let (free, note) = match (self.free_reported, total) {
            (Some(free), _) => {
                (free, borrowed.map(|(_, api)| format!("Free memory was read through {api}.")))
            }
            (None, Some(total)) => (
                total / 4 * 3,
                Some("No API tells what is free, so 75% of the total was assumed.".to_owned()),
            ),
            (None, None) => {
                let assumed = Bytes::gib(2);
                (
                    assumed,
                    Some(format!(
                        "No API tells how much memory there is, so {assumed} was assumed to be free."
                    )),
                )
            }
        };
        self.budget.free = free;
        note
    }

    fn parts_for(&self, host: Bytes) -> usize {
        if self.budget.backing != Backing::Own || self.exclusive {
            return RAM_PARTS;
        }
        let part = (self.budget.ram_ceiling() / RAM_PARTS as u64).max(Bytes(1));
        if host < LARGE { 0 } else { Bytes(host.0.div_ceil(part.0)).usize().min(RAM_PARTS) }
    }

    /// Whether holding `host` bytes means letting go of the present claim and queueing for more.
    pub fn must_wait_for(&self, host: Bytes) -> bool {
        self.ram_parts > 0 && self.parts_for(host) > self.ram_parts
    }

    /// Claims the share of host RAM that `host` bytes are, against other runs and other GPUs.
    pub fn reserve_ram(&mut self, context: &Context<'_>, host: Bytes) -> Result<(), Halt> {
        let parts = self.parts_for(host);
        if parts == 0 || parts > self.ram_parts {
            (self.ram_lock, self.ram_parts) = (Lock::default(), 0);
            if parts > 0 {
                self.ram_lock = Lock::ram(context, parts).map_err(|why| Halt::new(StopKind::Skipped, why))?;
                self.ram_parts = parts;
            }
        }
        Ok(())
    }

    /// Reads memory again, since other processes take it too.
    pub fn admit(&mut self, needs: &[Need], holding: &Holding) -> Result<(), Halt> {
        self.held = needs.iter().map(|need| need.size).sum();
        if self.held < LARGE {
            return Ok(());
        }
        let (device, mut host) = self.budget.shares(&holding.missing);
        // Plain RAM is taken when it is touched, so buffers that exist may not count yet. Other
        // systems compress memory, which makes the resident size useless for this.
        if let Some(resident) = holding.resident.filter(|_| cfg!(target_os = "linux")) {
            let lazy = needs
                .iter()
                .filter(|need| self.budget.backing == Backing::Ram || need.place == Place::Pageable);
            host = host.max(lazy.map(|need| need.size).sum::<Bytes>() - (resident - self.idle_resident));
        }
        self.budget
            .objection((device, host), holding.free, Ram::read())
            .map_or(Ok(()), |why| Err(Halt::new(StopKind::Budget, why)))
    }

    /// The most that one command may move when nothing is known of its pace.
    pub fn unpaced_bound(&self) -> Option<Bound> {
        self.watchdog
            .then(|| Bound::new(Bytes::mib(512), StopKind::Skipped, "more might trip the display's watchdog"))
    }

    /// Whether a refusal of `needs` is worth a second look at what other processes hold.
    pub fn may_be_crowded(&self, needs: &[Need], adapter: &Adapter) -> bool {
        let cap = adapter.claims.advertised.get(&Op::Alloc).copied().unwrap_or(Bytes::MAX);
        self.budget.shares(needs).0 >= LARGE && needs.iter().all(|need| need.size <= cap)
    }

    /// Keeps submissions short, or says why one command cannot be.
    pub fn fit_to_watchdog(&self, op: Op, trial: Trial) -> Result<Trial, Halt> {
        // Drivers move pageable memory in pieces of their own.
        if !self.watchdog || trial.host_memory() == Some(HostMemory::Pageable) {
            return Ok(trial);
        }
        match self.pace.get(&op).map(|rate| trial.longest().f64() / rate) {
            Some(seconds) if seconds > LONGEST_SUBMISSION.as_secs_f64() => Err(Halt::new(
                StopKind::Skipped,
                format!("one command would take about {seconds:.1} s, which may trip the display's watchdog"),
            )),
            _ => Ok(Trial { submission: Bytes::gib(1), ..trial }),
        }
    }

    pub fn note_pace(&mut self, op: Op, trial: &Trial, timing: Timing) {
        if trial.size >= LARGE && trial.action != Action::Hold {
            self.pace.insert(op, trial.size.f64() / timing.device.unwrap_or(timing.wall).as_secs_f64());
        }
    }
}
