//! Decides which trials to run, and gathers their results into a report. No driver is called here.

mod bench;
mod bench_plan;
mod budget;
mod guard;
mod interference;
mod inventory;
mod lock;
mod overhead;
mod peers;
mod probe;
mod schedule;
mod search;
mod select;
mod session;
mod subject;
mod survey;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub use self::bench_plan::BenchRequest;
pub use self::probe::ProbeRequest;
pub use self::select::Selection;
pub use self::survey::{NoDevice, survey};
use crate::bytes::Bytes;
use crate::terms::{Checker, Proof, Reach};
use crate::worker::Patience;

/// What to measure on each selected target. With nothing set, targets are only listed.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub probe: Option<ProbeRequest>,
    pub bench: Option<BenchRequest>,
    pub interference: Option<Extent>,
    pub overhead: bool,
    pub peers: Option<Extent>,
    /// Whether to measure discrete GPUs at the same time.
    pub parallel: bool,
}

/// How much to copy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// `None` for the command's usual size, or what fits of it.
    pub size: Option<Bytes>,
}

impl Work {
    fn is_listing(&self) -> bool {
        !self.has_work_for_one_target() && self.peers.is_none()
    }

    fn has_work_for_one_target(&self) -> bool {
        self.probe.is_some() || self.bench.is_some() || self.interference.is_some() || self.overhead
    }
}

/// How far trials may go.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub max_memory: Option<Bytes>,
    pub timeout: Option<Duration>,
    /// `None` for the default of each kind of device.
    pub reach: Option<Reach>,
    pub checker: Checker,
    pub ignore_version_gates: bool,
    /// How long to wait for another run to release a device.
    pub lock_wait: Duration,
}

/// One trial, once it has ended.
pub struct TrialEvent<'a> {
    pub target: &'a str,
    /// Such as `copy` or `upload from pinned memory`.
    pub what: &'a str,
    pub size: Bytes,
    pub chunk: Option<Bytes>,
    pub proof: Proof,
    /// An outcome's name.
    pub outcome: &'a str,
    pub detail: Option<&'a str>,
    pub started: Instant,
}

/// Hears of progress, from several threads at once.
pub trait Observer: Sync {
    /// Something that the user should know now.
    fn notice(&self, text: &str);
    /// A target is `done` steps into `steps`.
    fn progress(&self, target: &str, done: usize, steps: usize);
    fn trial_begins(&self, target: &str, what: &str, size: Bytes);
    fn trial_ends(&self, event: &TrialEvent<'_>);
    fn target_ends(&self, target: &str);
    /// A line that a driver printed.
    fn driver_output(&self, target: &str, line: &str);
}

/// What every part of a run shares.
pub struct Context<'a> {
    pub settings: Settings,
    pub observer: &'a dyn Observer,
    pub interrupted: &'a AtomicBool,
}

impl Context<'_> {
    fn patience(&self, size: Bytes) -> Patience<'_> {
        Patience { fixed: self.settings.timeout, size, interrupted: self.interrupted }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

/// Applies `work` to each item on a thread of its own, and returns the results in order.
fn in_parallel<I: Send, T: Send>(items: impl IntoIterator<Item = I>, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(move || work(item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
