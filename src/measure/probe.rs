//! The limits of one target: which searches run, in what order, and on which buffers.

use std::collections::BTreeMap;

use super::budget::Bound;
use super::search::{Plan, Setback};
use super::session::{Halt, Session};
use super::subject::{Subject, held, holder, label, places};
use crate::backend::Place;
use crate::bytes::Bytes;
use crate::report::{Limit, RateSample, SafeChunk, Stop, StopKind};
use crate::terms::{HostMemory, Kind, Op, Outcome, Proof, Strategy};
use crate::trial::{Action, Need, Trial};

/// Every operation is proven up to this size before any is taken further.
const SAFE: Bytes = Bytes::mib(32);
/// Vulkan promises 4096 allocations.
const MOST_ALLOCATIONS: u64 = 2048;
/// The size at which variants' kernels are compared.
const KERNEL_RATE_SIZE: Bytes = Bytes::gib(1);

#[derive(Clone, Debug)]
pub struct ProbeRequest {
    /// Empty for all that the target has.
    pub ops: Vec<Op>,
    pub proof: Proof,
    /// For a gate: the size that each operation must reach. Nothing is searched for then; the
    /// cliffs below the size are tried, and the size itself is proven.
    pub goals: BTreeMap<Op, Bytes>,
    /// Whether to prove in full what lies below a goal that was missed.
    pub prove_misses: bool,
}

struct Prober<'s, 'a> {
    session: &'s mut Session<'a>,
    request: &'s ProbeRequest,
    limits: BTreeMap<Subject, Limit>,
    /// How large a buffer was found to hold data, when another operation needed to know.
    buffers: BTreeMap<Op, Limit>,
    /// How large the current round lets anything get.
    ceiling: Bytes,
}

pub fn probe(session: &mut Session<'_>, request: &ProbeRequest) {
    let mut prober =
        Prober { session, request, limits: BTreeMap::new(), buffers: BTreeMap::new(), ceiling: SAFE };
    let subjects = prober.subjects();
    let rounds: &[Bytes] = if request.goals.is_empty() { &[SAFE, Bytes::MAX] } else { &[Bytes::MAX] };
    for ceiling in rounds {
        prober.ceiling = *ceiling;
        for (done, subject) in subjects.iter().enumerate() {
            if *ceiling == Bytes::MAX {
                prober.session.context.observer.progress(&prober.session.id, done, subjects.len());
            }
            prober.measure(*subject);
        }
    }
    prober.publish();
}

impl Prober<'_, '_> {
    /// What to measure, in order. Neighbours share buffers; on a GPU, what may lose it comes last.
    fn subjects(&self) -> Vec<Subject> {
        let adapter = self.session.adapter();
        let plain = |ops: &[Op]| ops.iter().map(|op| (*op, None)).collect::<Vec<_>>();
        let (early, late): (&[Op], &[Op]) = match adapter.kind {
            Kind::Cpu => {
                (&[Op::Pinned, Op::Alloc, Op::Fill, Op::Kernel, Op::Copy], &[Op::Total, Op::NdArray])
            }
            _ => (&[Op::Alloc, Op::Copy, Op::Fill, Op::Pinned], &[Op::Total, Op::Kernel, Op::NdArray]),
        };
        let transfers = adapter
            .abilities
            .host_memories
            .iter()
            .flat_map(|host| [Op::Upload, Op::Download].map(|op| (op, Some(*host))));
        let wanted = |(op, _): &Subject| match &self.request.ops[..] {
            [] => *op != Op::NdArray || adapter.abilities.arrays,
            ops => ops.contains(op),
        };
        plain(early).into_iter().chain(transfers).chain(plain(late)).filter(wanted).collect()
    }

    fn unsupported(&self, op: Op) -> Option<String> {
        let abilities = &self.session.adapter().abilities;
        match op {
            Op::Kernel => abilities.no_kernels.clone(),
            Op::Pinned if !abilities.host_memories.contains(&HostMemory::Pinned) => {
                Some("this API has no pinned memory".to_owned())
            }
            Op::NdArray if !abilities.arrays => Some("only Metal has MPSNDArray".to_owned()),
            _ => None,
        }
    }

    fn measure(&mut self, subject: Subject) {
        let op = subject.0;
        let unsupported = self.unsupported(op).map(|why| Stop::new(StopKind::Unsupported, None, why));
        if let Some(stop) = unsupported.or(self.session.may_go_on().err().map(|halt| halt.stop)) {
            let limit = self.limits.entry(subject).or_default();
            if limit.is_lower_bound() {
                limit.stop = Some(stop);
            }
            return;
        }
        let room = self.room(subject);
        let earlier = self.limits.remove(&subject).unwrap_or_default();
        let limit = self.search(subject, earlier, &room, self.request.proof);
        let worth_chunking = op == Op::Copy || limit.stop.as_ref().is_some_and(|stop| stop.kind.is_failure());
        let chunkable = matches!(op, Op::Copy | Op::Fill | Op::Upload | Op::Download);
        if self.ceiling == Bytes::MAX && self.request.goals.is_empty() {
            if chunkable && worth_chunking {
                self.find_safe_chunk(subject, &limit, room.size);
            }
            if op == Op::Kernel && self.session.target.found.backend.has_variants {
                self.time_kernel(&limit, room.size);
            }
        }
        self.limits.insert(subject, limit);
    }

    /// The largest buffers that `subject` can be tried on.
    fn room(&mut self, subject: Subject) -> Bound {
        let (op, goal) = (subject.0, self.request.goals.get(&subject.0));
        let step = self.session.adapter().abilities.step(op);
        let budget = self.session.budget().largest(&held(subject), goal.is_none());
        let mut room = match goal {
            Some(goal) => {
                Bound::new(goal.round_up(step), StopKind::Required, "no more was required").min(budget)
            }
            None => budget,
        };
        room = room.min(Bound::new(self.ceiling, StopKind::Skipped, "not taken further"));
        if op == Op::Total {
            let piece = self.piece(room.size);
            let why = format!("{MOST_ALLOCATIONS} allocations of {piece}, the largest that works");
            return Bound::new(piece * MOST_ALLOCATIONS, StopKind::Alloc, why).min(room);
        }
        for holder in held(subject).into_iter().filter_map(holder).filter(|holder| *holder != op) {
            if let Some(largest) = self.largest_buffer(holder, room.size) {
                room = largest.min(room);
            }
        }
        room
    }

    /// The size of each allocation of `total`.
    fn piece(&mut self, total: Bytes) -> Bytes {
        let wanted = (total / 4).clamp(Bytes::PAGE, Bytes::gib(1)).power_of_two_below();
        self.largest_buffer(Op::Alloc, wanted)
            .map_or(wanted, |largest| largest.size.power_of_two_below().min(wanted))
    }

    /// What keeps a buffer under the limit `holder` from being larger than `wanted`, if anything.
    fn largest_buffer(&mut self, holder: Op, wanted: Bytes) -> Option<Bound> {
        let (subject, step) = ((holder, None), self.session.adapter().abilities.step(holder));
        let bound = self.session.bound(holder).filter(|bound| bound.size < wanted);
        let allowed = bound.as_ref().map_or(wanted, |bound| bound.size).round_down(step);
        let known = self.limits.get(&subject).into_iter().chain(self.buffers.get(&holder));
        let mut limit =
            known.max_by_key(|limit| (!limit.is_lower_bound(), limit.verified)).cloned().unwrap_or_default();
        if limit.is_lower_bound() && limit.verified.unwrap_or_default() < allowed {
            let direct = Trial::new(Action::Hold, places(subject).1, allowed, Proof::Sparse);
            limit = match self.session.run(holder, holder.name(), direct) {
                Ok(_) => Limit { verified: Some(allowed), proof: Some(Proof::Sparse), ..Limit::default() },
                Err(halt) => {
                    let below = if halt.outcome().is_reset() {
                        (allowed - Bytes(1)).power_of_two_below()
                    } else {
                        allowed
                    };
                    self.search(subject, limit, &Bound { size: below, stop: halt.stop }, Proof::Sparse)
                }
            };
            self.buffers.insert(holder, limit.clone());
        }
        let size = limit.verified.unwrap_or_default();
        match limit.stop {
            Some(stop) if stop.kind.is_failure() => {
                let kind = if holder == Op::Pinned { "pinned buffer" } else { "buffer" };
                Some(Bound::new(size, StopKind::Alloc, format!("no larger {kind} exists to try it on")))
            }
            Some(stop) if size < allowed => Some(Bound { size, stop }),
            _ => bound,
        }
    }

    /// A trial of `size`. Buffers are as large as `room` where that lets trials share them.
    fn trial(&self, subject: Subject, size: Bytes, room: Bytes, proof: Proof) -> Trial {
        let (op, (from, to)) = (subject.0, places(subject));
        // A driver may treat a buffer differently once it is past a cliff, so the guard stops short.
        let cliff = Bytes::CLIFFS
            .into_iter()
            .find(|cliff| size < *cliff)
            .map_or(Bytes::MAX, |cliff| cliff - Bytes(4));
        let snug = (size + Bytes::PAGE).min(room).min(cliff).max(size);
        let need = |place| Need {
            place,
            size: if place == Place::Device && !self.session.is_plain_ram() { snug } else { room },
        };
        let (action, to) = match (op, from) {
            (Op::Alloc | Op::Pinned, _) => (Action::Hold, Need { place: to, size }),
            (Op::Total, _) => (Action::Hold, Need { place: to, size: room.min(size) }),
            (Op::NdArray, _) => (Action::Array, Need { place: to, size }),
            (_, Some(from)) => (Action::Copy { from: need(from), strategy: Strategy::Engine }, need(to)),
            (Op::Kernel, _) => (Action::Kernel, need(to)),
            _ => (Action::Fill, need(to)),
        };
        Trial { to, far_end: op != Op::Kernel, ..Trial::new(action, to.place, size, proof) }
    }

    /// Goes on from `earlier`, unless that has already met a failure.
    fn search(&mut self, subject: Subject, earlier: Limit, room: &Bound, proof: Proof) -> Limit {
        let (op, adapter) = (subject.0, self.session.adapter());

        if !earlier.is_lower_bound() && earlier.stop.as_ref().is_some_and(|stop| stop.at.is_some()) {
            return earlier;
        }
        let mut top = room.clone().min(self.session.bound(op));
        // A fault found with one kind of host memory bounds the other, so that it strikes only once.
        let sibling = self
            .limits
            .get(&(op, Some(HostMemory::Pinned)))
            .filter(|_| subject.1 == Some(HostMemory::Pageable));
        if let Some(Limit { verified: Some(size), stop: Some(stop), .. }) = sibling
            && stop.kind.is_fault()
        {
            top = top.min(Bound::new(*size, StopKind::Skipped, "bounded by pinned memory"));
        }
        let searching = self.request.goals.is_empty() || !self.request.goals.contains_key(&op);
        let advertised = [op, Op::Alloc]
            .into_iter()
            .filter(|_| op != Op::Total)
            .filter_map(|op| adapter.claims.advertised.get(&op));
        let plan = Plan {
            floor: earlier
                .verified
                .filter(|_| earlier.proof >= Some(proof))
                .unwrap_or_default()
                .min(top.size),
            top,
            step: adapter.abilities.step(op),
            landmarks: advertised
                .copied()
                .chain(
                    self.session
                        .gates
                        .iter()
                        .filter(|gate| gate.ops.contains(&op))
                        .filter_map(|gate| gate.from),
                )
                .collect(),
            surround: searching && proof == Proof::Full && op != Op::Total,
            bisect: searching,
            prove_misses: searching || self.request.prove_misses,
            proof,
        };
        let mut roomy = Some(if op == Op::Total {
            self.piece(room.size)
        } else {
            room.size.round_down(adapter.abilities.copy_align)
        });
        let mut limit = plan.search(&mut |size, proof| self.attempt(subject, size, &mut roomy, proof));
        // The marks only bracket the first bad byte.
        if let Some(Stop { kind: StopKind::Corrupt, at: Some(at), detail }) = &mut limit.stop
            && proof == Proof::Full
            && let Err(exact) = self.attempt(subject, *at, &mut roomy, Proof::Full)
            && exact.stop.kind == StopKind::Corrupt
        {
            *detail = exact.stop.detail;
        }
        limit
    }

    /// `roomy` is the size of shared buffers, until those turn out not to be had.
    fn attempt(
        &mut self,
        subject: Subject,
        size: Bytes,
        roomy: &mut Option<Bytes>,
        proof: Proof,
    ) -> Result<(), Setback> {
        let op = subject.0;
        let mut trial = self.trial(subject, size, roomy.unwrap_or(size), proof);
        let rung = size.0.is_power_of_two() || Some(size) == *roomy && self.ceiling == Bytes::MAX;
        let climbing = self.session.results.copy_rates.last().is_none_or(|last| last.size < size);
        let sampled =
            op == Op::Copy && self.request.goals.is_empty() && size >= Bytes::mib(1) && rung && climbing;
        trial.repeats = u32::from(sampled);
        let holds = matches!(trial.action, Action::Hold | Action::Array);
        let halt = match self.session.run(op, &label(subject), trial) {
            Ok(timing) => {
                self.session.results.copy_rates.extend(sampled.then(|| RateSample::new(size, timing.wall)));
                return Ok(());
            }
            Err(halt) => halt,
        };
        let (Halt { stop, in_setup }, outcome) = (halt.clone(), halt.outcome());
        let oversized = !holds && trial.needs().iter().any(|need| need.size > size);
        if oversized && (in_setup && !outcome.is_reset() || stop.kind == StopKind::Budget) {
            *roomy = None;
            return self.attempt(subject, size, roomy, proof);
        }
        let approachable = matches!(outcome, Outcome::Refused | Outcome::Corrupt | Outcome::Crashed);
        let stop = if in_setup && !holds && stop.kind.is_failure() {
            Stop::new(
                StopKind::Alloc,
                None,
                format!("its buffers could not be had ({outcome}: {})", stop.detail),
            )
        } else {
            stop
        };
        Err(Setback { stop, approachable })
    }

    /// A chunk size counts only once it has covered the whole of the largest buffers.
    fn find_safe_chunk(&mut self, subject: Subject, limit: &Limit, room: Bytes) {
        let op = subject.0;
        let whole = room.round_down(self.session.adapter().abilities.step(op));
        let verified = limit.verified.unwrap_or_default();
        let largest = verified.min(whole - Bytes(1)).min(Bytes::gib(2)).power_of_two_below();
        let candidates = [largest, largest / 2]
            .into_iter()
            .filter(|chunk| *chunk >= Bytes::PAGE && whole.0 / chunk.0 <= 1 << 16);
        let mut found = None;
        for chunk in candidates {
            let trial = Trial { chunk: Some(chunk), ..self.trial(subject, whole, whole, self.request.proof) };
            match self.session.run(op, &label(subject), trial) {
                Ok(_) => found = Some(SafeChunk { chunk, over: whole }),
                Err(halt) if halt.stop.kind.is_failure() && !halt.in_setup && !halt.outcome().is_reset() => {
                    continue;
                }
                Err(_) => {}
            }
            break;
        }
        let chunks = &mut self.session.results.safe_chunks;
        let earlier = chunks.remove(&op);
        chunks.extend(
            found.map(|found| (op, earlier.filter(|earlier| earlier.chunk < found.chunk).unwrap_or(found))),
        );
    }

    /// Times a kernel at a size that needs no special switch, to show what the switches cost.
    fn time_kernel(&mut self, limit: &Limit, room: Bytes) {
        let cap = self.session.adapter().claims.advertised.get(&Op::Alloc).copied().unwrap_or(Bytes::MAX);
        let size = KERNEL_RATE_SIZE
            .min(cap.power_of_two_below())
            .min(limit.verified.unwrap_or_default().power_of_two_below());
        let compared = self.session.adapter().abilities.variants.len() > 1
            || self.session.target.choice.variant != crate::terms::Variant::Default;
        if compared && size >= Bytes::PAGE {
            let trial = Trial {
                repeats: 5,
                ..self.trial((Op::Kernel, None), size, room.min(cap).round_down(Bytes(4)), self.request.proof)
            };
            let timing = self.session.run(Op::Kernel, "kernel rate", trial).ok();
            self.session.results.kernel_rate =
                timing.map(|timing| RateSample::new(size, timing.device.unwrap_or(timing.wall)));
        }
    }

    /// Uploads and downloads give the lower result of the two kinds of host memory.
    fn publish(self) {
        let advertised = &self.session.adapter().claims.advertised;
        let rank =
            |limit: &Limit| (limit.verified, !limit.stop.as_ref().is_some_and(|stop| stop.kind.is_failure()));
        for ((op, host_memory), limit) in self.limits {
            let limit = Limit { advertised: advertised.get(&op).copied(), host_memory, ..limit };
            let limits = &mut self.session.results.limits;
            if limits.get(&op).is_none_or(|other| rank(&limit) < rank(other)) {
                limits.insert(op, limit);
            }
        }
    }
}
