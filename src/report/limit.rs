//! Limits, and the trials that bound them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bytes::Bytes;
use crate::terms::{HostMemory, Op, Outcome, Proof, named_enum};

/// The largest size at which one operation works.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limit {
    pub advertised: Option<Bytes>,
    /// The largest size that passed below the lowest failure. 0 if every size failed, and `null`
    /// if none could be tried.
    pub verified: Option<Bytes>,
    pub proof: Option<Proof>,
    /// Why `verified` is not larger.
    pub stop: Option<Stop>,
    /// For `upload` and `download`: the kind of host memory that gave this, the lower, result.
    pub host_memory: Option<HostMemory>,
}

impl Limit {
    /// Whether the real limit may be higher, because nothing failed.
    pub fn is_lower_bound(&self) -> bool {
        self.stop.as_ref().is_none_or(|stop| !stop.kind.is_failure() && stop.kind != StopKind::Alloc)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub kind: StopKind,
    /// The smallest size that failed or was held back.
    #[serde(default)]
    pub at: Option<Bytes>,
    #[serde(default)]
    pub detail: String,
}

impl Stop {
    pub fn new(kind: StopKind, at: impl Into<Option<Bytes>>, detail: impl Into<String>) -> Self {
        Self { kind, at: at.into(), detail: detail.into() }
    }
}

named_enum! {
    StopKind {
        Refused = "refused",
        Corrupt = "corrupt",
        Crashed = "crashed",
        Hung = "hung",
        DeviceLost = "device_lost",
        Unsupported = "unsupported",
        /// Inconclusive: interrupted, disturbed from outside, or not safe to try.
        Skipped = "skipped",
        /// A larger trial does not fit in the memory that gpumem may use.
        Budget = "budget",
        /// The reach ended.
        Advertised = "advertised",
        /// A version gate says that a larger trial aborts.
        VersionGate = "version_gate",
        /// No larger buffer exists to try it on.
        Alloc = "alloc",
        /// `check` asked for no more.
        Required = "required",
    }
}

impl StopKind {
    /// The outcome of the trial that failed, if one did.
    pub fn outcome(self) -> Option<Outcome> {
        Outcome::from_name(self.name()).filter(|outcome| *outcome == Outcome::Refused || outcome.is_fault())
    }

    /// Whether the driver refused or misbehaved.
    pub fn is_failure(self) -> bool {
        self.outcome().is_some()
    }

    pub fn is_fault(self) -> bool {
        self.outcome().is_some_and(Outcome::is_fault)
    }
}

impl From<Outcome> for StopKind {
    fn from(outcome: Outcome) -> Self {
        Self::from_name(outcome.name()).unwrap_or(Self::Unknown)
    }
}

/// A chunk size, and the length of the buffers that it was proven on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SafeChunk {
    pub chunk: Bytes,
    pub over: Bytes,
}

/// The rate of a verified operation at one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RateSample {
    pub size: Bytes,
    pub bytes_per_second: u64,
}

impl RateSample {
    pub fn new(size: Bytes, time: std::time::Duration) -> Self {
        let rate = u128::from(size.0) * 1_000_000_000 / time.as_nanos().max(1);
        Self { size, bytes_per_second: u64::try_from(rate).unwrap_or(u64::MAX) }
    }
}

/// A trial in which the driver misbehaved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// The operation that is to blame.
    pub op: Op,
    pub size: Bytes,
    /// The host side of an upload or download.
    #[serde(default)]
    pub host_memory: Option<HostMemory>,
    pub outcome: Outcome,
    pub detail: String,
    /// Whether the trial passed when it was tried again.
    #[serde(default)]
    pub transient: bool,
}

/// A limit that is known to hold for an OS or driver version. It never stands in for a measurement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VersionGate {
    pub id: String,
    /// The operations that it strikes; none if it is not about a size.
    pub ops: Vec<Op>,
    /// The smallest size that it strikes.
    pub from: Option<Bytes>,
    /// What happens from that size on. Trials that would end as `crashed` are skipped.
    pub outcome: Option<Outcome>,
    pub summary: String,
    /// Where it was reported in public.
    pub sources: Vec<String>,
}
