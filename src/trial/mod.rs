//! One operation at one size, written once for all APIs. This file describes a trial and its
//! result; the rest of the folder carries it out inside a worker.

mod checker;
mod contend;
mod marks;
mod operate;
mod pattern;
mod peer;
mod pool;
mod rig;
mod vector;
mod window;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::contend::{Contended, Contention, ROW};
pub use self::rig::Rig;
use crate::backend::{Failure, Place};
use crate::bytes::{Bytes, Span};
use crate::terms::{HostMemory, Proof, Strategy};

/// A buffer that a trial holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Need {
    pub place: Place,
    pub size: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Only keep data.
    Hold,
    Copy {
        from: Need,
        strategy: Strategy,
    },
    Fill,
    /// Write the pattern with one launch.
    Kernel,
    /// Pass the data through an array and back.
    Array,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    pub action: Action,
    /// The buffer that is written. It may be larger than `size`.
    pub to: Need,
    /// How many bytes the action covers. If that is more than a buffer holds, several share it.
    pub size: Bytes,
    /// The most that one command covers; `None` for all of a buffer.
    pub chunk: Option<Bytes>,
    /// A submission ends once it covers this much, to stay clear of a watchdog.
    pub submission: Bytes,
    pub proof: Proof,
    /// Whether a kernel may write and compare the pattern.
    pub check_by_kernel: bool,
    /// Whether to follow with a small command at the far end, since offsets fail as well as lengths.
    pub far_end: bool,
    /// How often to run the action again, once it is verified, for the best time.
    pub repeats: u32,
}

impl Trial {
    /// A trial of one command, on buffers no larger than it.
    pub fn new(action: Action, place: Place, size: Bytes, proof: Proof) -> Self {
        let to = Need { place, size };
        Self {
            action,
            to,
            size,
            chunk: None,
            submission: Bytes::MAX,
            proof,
            check_by_kernel: false,
            far_end: false,
            repeats: 0,
        }
    }

    /// The host side of an upload or download.
    pub fn host_memory(&self) -> Option<HostMemory> {
        let Action::Copy { from, .. } = self.action else { return None };
        [from.place, self.to.place].into_iter().find_map(|place| match place {
            Place::Pinned(_) => Some(HostMemory::Pinned),
            Place::Pageable => Some(HostMemory::Pageable),
            Place::Device | Place::Array => None,
        })
    }

    /// The length of the longest command.
    pub fn longest(&self) -> Bytes {
        self.size.min(self.to.size).min(self.chunk.unwrap_or(Bytes::MAX))
    }

    /// How much of each allocation the action covers.
    pub fn parts(&self) -> impl Iterator<Item = Bytes> + use<> {
        Span::first(self.size).chunks(self.to.size).map(|part| part.len)
    }

    /// For each part: the buffer that is written, then the other one if there is one.
    pub fn needs(&self) -> Vec<Need> {
        let other = match self.action {
            Action::Copy { from, .. } => Some(from),
            Action::Array => Some(Need { place: Place::Array, size: self.size }),
            Action::Hold | Action::Fill | Action::Kernel => None,
        };
        let split = self.size > self.to.size;
        let sized = |need: Need, len| if split { Need { size: len, ..need } } else { need };
        self.parts()
            .flat_map(|len| [Some(self.to), other].into_iter().flatten().map(move |need| sized(need, len)))
            .collect()
    }
}

/// What a worker is doing, which decides what a failure is blamed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Open,
    /// Creating buffers and putting data in them.
    Setup,
    /// The operation under test, and reading its result.
    Operate,
    /// Compiling a kernel.
    Build,
    /// A kernel that writes or compares the pattern.
    Checker,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    /// From the first submission to the last completion.
    pub wall: Duration,
    /// By the device's timestamps.
    pub device: Option<Duration>,
    /// Whether all the memory had been written before, so that first touch is not in the time.
    pub warm: bool,
}

/// Why the checker's kernel lost its trust.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    /// Whether it gave a wrong result, as opposed to an error.
    pub corrupt: bool,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub result: Result<Timing, Failure>,
    /// The phase that a failure is blamed on.
    pub phase: Phase,
    pub doubt: Option<Doubt>,
}
