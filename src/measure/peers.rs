//! Copies from one target to each of the others of its API.

use super::select::Selected;
use super::session::{Halt, Session, answer};
use crate::bytes::Bytes;
use crate::report::{Link, Peers, RateSample, Stop, StopKind};
use crate::terms::{Op, Outcome, Proof};
use crate::trial::Need;
use crate::worker::{Reply, Request};

pub const USUAL_SIZE: Bytes = Bytes::gib(1);

/// The targets that `from` can copy to, or why there are none.
pub fn partners<'a>(from: &Selected<'_>, all: &[Selected<'a>]) -> Result<Vec<Selected<'a>>, Stop> {
    let backend = from.found.backend;
    let alike = |other: &&Selected<'_>| {
        other.found.backend.name == backend.name
            && other.choice.index != from.choice.index
            && (other.choice.variant, other.choice.memory) == (from.choice.variant, from.choice.memory)
    };
    let partners: Vec<_> = all.iter().filter(alike).copied().collect();
    let why = match (backend.has_peers, partners.is_empty()) {
        (false, _) => "peer copies exist in CUDA, HIP and Level Zero only".to_owned(),
        (true, true) => {
            format!("there is only one device for {}, so there is no pair to copy between", backend.api)
        }
        (true, false) => return Ok(partners),
    };
    Err(Stop::new(StopKind::Unsupported, None, why))
}

/// `partners` each come with the size to copy, which fits on both sides.
pub fn links(session: &mut Session<'_>, partners: &[(Selected<'_>, Bytes)]) -> Peers {
    let link = |(done, (to, size)): (usize, &(Selected<'_>, Bytes))| {
        session.context.observer.progress(&session.id, done, partners.len());
        let (size, mut direct) = (*size, None);
        let faults = session.results.faults.clone();
        let timed = session.observed(&format!("copy to {}", to.id()), size, None, Proof::Full, |session| {
            if size == Bytes::ZERO {
                return Err(Halt::new(
                    StopKind::Skipped,
                    "one of the two devices has no memory to spare, does not open, or hung twice",
                ));
            }
            session.persist(Op::Copy, size, |session| {
                session.make_room(&[Need { place: crate::backend::Place::Device, size }])?;
                direct =
                    Some(answer!(session.call(&Request::Connect(to.opening()), size)?, Reply::Connected)?);
                answer!(session.call(&Request::CopyToPeer(size), size)?, Reply::CopiedToPeer)
            })
        });
        // A buffer that cannot hold the data says nothing about the link, and may be either device's.
        if timed.as_ref().is_err_and(|halt| halt.in_setup) {
            session.results.faults = faults;
        }
        let outcome = |halt: &Halt| if halt.in_setup { Outcome::Skipped } else { halt.outcome() };
        Link {
            to: to.id(),
            direct,
            size,
            outcome: timed.as_ref().err().map_or(Outcome::Ok, outcome),
            bytes_per_second: timed.as_ref().ok().map(|time| RateSample::new(size, *time).bytes_per_second),
            detail: timed.err().map(|halt| halt.stop.detail),
        }
    };
    Peers { not_measured: None, links: partners.iter().enumerate().map(link).collect() }
}
