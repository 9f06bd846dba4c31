//! Which buffers each operation works on.

use crate::backend::{Flow, Place};
use crate::terms::{HostMemory, Op};

/// An operation, with the host memory of an upload or download.
pub type Subject = (Op, Option<HostMemory>);

/// The buffer that a copy reads, if `op` is one, and the buffer that `op` writes.
pub fn places((op, host): Subject) -> (Option<Place>, Place) {
    let host = |flow| if host == Some(HostMemory::Pinned) { Place::Pinned(flow) } else { Place::Pageable };
    match op {
        Op::Copy => (Some(Place::Device), Place::Device),
        Op::Upload => (Some(host(Flow::Up)), Place::Device),
        Op::Download => (Some(Place::Device), host(Flow::Down)),
        Op::NdArray => (Some(Place::Array), Place::Device),
        Op::Pinned => (None, Place::Pinned(Flow::Both)),
        _ => (None, Place::Device),
    }
}

/// The limit on the size of one buffer in `place`.
pub fn holder(place: Place) -> Option<Op> {
    match place {
        Place::Device => Some(Op::Alloc),
        Place::Pinned(_) => Some(Op::Pinned),
        Place::Pageable | Place::Array => None,
    }
}

pub fn held(subject: Subject) -> Vec<Place> {
    let (from, to) = places(subject);
    from.into_iter().chain([to]).collect()
}

pub fn label((op, host): Subject) -> String {
    host.map_or(op.to_string(), |host| format!("{op} ({host})"))
}
