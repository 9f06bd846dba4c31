//! Judges a required size against a limit, and tells too small from faulty from busy.

use super::Subject;
use super::reading::{Reading, account};
use crate::bytes::Bytes;
use crate::report::{Limit, Stop, StopKind, Verdict};
use crate::terms::{Kind, Memory, Op, Proof};

/// The size that `op` could not reach even with all memory free.
pub struct Capacity {
    pub size: Bytes,
    /// The memory that sets it, as a phrase.
    pub cause: String,
}

pub fn capacity(subject: Subject<'_>, op: Op) -> Option<Capacity> {
    let (device, host) = match op {
        Op::Copy | Op::NdArray => (2, 0),
        Op::Upload | Op::Download => (1, 1),
        Op::Pinned => (0, 1),
        _ => (1, 0),
    };
    let (on_device, in_ram) = match (subject.kind(), subject.target.memory) {
        (Kind::Cpu, _) | (_, Memory::Pinned) => (0, device + host),
        (Kind::Integrated, _) => (device, device + host),
        _ => (device, host),
    };
    let share = |total: Option<Bytes>, buffers: u64, whose: &str| {
        let total = total.filter(|total| total.0 > 0 && buffers > 0)?;
        let pair = if buffers > 1 { format!(", and one {op} needs two buffers") } else { String::new() };
        Some(Capacity { size: total / buffers, cause: format!("{whose} has {total} in all{pair}") })
    };
    [share(subject.memory(), on_device, "the device"), share(subject.report.system.ram, in_ram, "RAM")]
        .into_iter()
        .flatten()
        .min_by_key(|capacity| capacity.size)
}

/// Why the proof of `limit` will not do, if it will not.
pub fn weak_proof(limit: &Limit, quick: bool) -> Option<Reading> {
    match limit.proof {
        Some(Proof::Full) => None,
        Some(Proof::Sparse) if quick => None,
        Some(Proof::Sparse) => {
            Some(Reading::unmeasured("it was checked at sparse marks only; --quick accepts that"))
        }
        _ => Some(Reading::unmeasured("the report does not say how the data was checked")),
    }
}

pub fn judge(subject: Subject<'_>, op: Op, size: Bytes, quick: bool) -> Reading {
    let untried = Limit::default();
    let limit = subject.target.results.limits.get(&op).unwrap_or(&untried);
    let verified = limit.verified.unwrap_or_default();
    let bound = if limit.is_lower_bound() { "≥ " } else { "" };
    let measured = limit.verified.map(|verified| format!("{bound}{verified}"));
    let failed =
        |reading: Reading| Reading { measured: measured.clone(), ..reading }.short_by(size - verified);

    // A failure counts if it struck the trial for this size, which is rounded up to a whole step.
    let ending = limit.stop.as_ref().filter(|stop| match stop.at {
        Some(at) if verified >= size => at <= size,
        Some(at) => at <= size + Bytes::PAGE,
        None => verified < size,
    });
    let mut faults = super::faults::on(subject.target).into_iter();
    if let Some(fault) = faults.find(|fault| [op, Op::Alloc].contains(&fault.op) && fault.size <= size) {
        return failed(Reading::because(Verdict::Faulty, super::faults::account(&fault)));
    }
    if let Some(stop) = ending.filter(|stop| stop.kind.is_fault()) {
        return failed(Reading::stopped(stop));
    }
    if verified >= size && !ending.is_some_and(|stop| stop.kind.is_failure()) {
        return Reading { measured, ..weak_proof(limit, quick).unwrap_or(Reading::of(true, "")) };
    }

    let lacking = capacity(subject, op).filter(|capacity| capacity.size <= size);
    let capped =
        |stop: &&Stop| matches!(stop.kind, StopKind::Refused | StopKind::Alloc | StopKind::Advertised);
    if let Some(stop) = ending.filter(capped) {
        if limit.verified == Some(Bytes::ZERO) && stop.kind != StopKind::Advertised {
            return failed(Reading::because(Verdict::Faulty, format!("no size works: {}", account(stop))));
        }
        // A software driver's total is nominal, and may be less than it holds.
        let blame = match (lacking, subject.memory().filter(|total| *total > size)) {
            (Some(Capacity { cause, .. }), _) => format!("total memory is to blame: {cause}; also "),
            (None, Some(total)) if op == Op::Alloc => {
                format!("the cap on one buffer is to blame, not total memory ({total}): ")
            }
            (None, None) if op == Op::Alloc => "the cap on one buffer is to blame: ".to_owned(),
            _ => String::new(),
        };
        return failed(Reading::because(Verdict::TooSmall, blame + &account(stop)));
    }

    let open = match &limit.stop {
        Some(stop) if stop.kind.is_failure() => {
            Reading::unmeasured(format!("this size was not tried; a larger one was {}", account(stop)))
        }
        Some(stop) => Reading::stopped(stop),
        None => Reading::absent(subject.target, op),
    };
    let Some(capacity) = lacking else { return Reading { measured, ..open } };
    let too_small =
        Reading::because(Verdict::TooSmall, format!("total memory is to blame: {}", capacity.cause));
    if open.verdict == Verdict::Busy && measured.is_some() {
        Reading { measured: Some(verified.to_string()), ..too_small }.short_by(size - verified)
    } else {
        Reading { measured: Some(format!("< {}", capacity.size)), ..too_small }.short_by(size - capacity.size)
    }
}

/// For a size that a program was refused, a pass needs an explanation too.
pub fn explain_refusal(subject: Subject<'_>, size: Bytes, quick: bool) -> Reading {
    let reading = judge(subject, Op::Alloc, size, quick);
    let total = subject.memory().map(|total| format!(" ({total})")).unwrap_or_default();
    match (reading.verdict, &reading.detail) {
        (Verdict::Pass, _) => reading.noting(format!(
            "the cap on one buffer is not to blame, since a buffer of this size works by itself; \
             total memory{total} was used up, or the program has a cap of its own"
        )),
        (Verdict::Busy, Some(detail)) => {
            let detail = format!("it would fit in total memory{total}, but not now: {detail}");
            reading.noting(detail)
        }
        _ => reading,
    }
}
