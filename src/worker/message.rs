//! What crosses the pipes: one line of JSON for each message.

use serde::{Deserialize, Serialize};

use crate::adapter::{Absence, Adapter};
use crate::backend::{Choice, Failure};
use crate::bytes::Bytes;
use crate::trial::{Finished, Need, Phase, Trial};

/// Begins each message of a worker. Any other line is a driver's noise.
pub const PREFIX: &str = "\u{1e}gpumem ";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Enumerate {
        backend: String,
    },
    Open {
        backend: String,
        choice: Choice,
        adapter: Box<Adapter>,
    },
    /// Free all buffers but those that serve these needs.
    Keep(Vec<Need>),
    Trial(Trial),
    /// A small trial that leaves the held buffers alone.
    Aside(Trial),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    /// Not an answer yet: the worker is about to begin this phase.
    Entering(Phase),
    Adapters(Result<Vec<Adapter>, Absence>),
    Opened(Result<(), Failure>),
    Holding(Holding),
    Finished(Finished),
    /// gpumem itself failed, through no fault of the driver.
    Broken(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holding {
    /// The needs that the worker has no buffer for yet.
    pub missing: Vec<Need>,
    /// What is free on the device, if the API can tell.
    pub free: Option<Bytes>,
    /// The worker's resident size.
    pub resident: Option<Bytes>,
}
