//! The faults that a target has shown, wherever in its results they are recorded.

use crate::bytes::Bytes;
use crate::report::{Fault, Target};
use crate::terms::{Op, Outcome, Strategy};

/// Smallest first. A crash that did not repeat is left out; corruption never is.
pub fn on(target: &Target) -> Vec<Fault> {
    let results = &target.results;
    let lasting = results.faults.iter().filter(|fault| !fault.transient || fault.outcome != Outcome::Crashed);
    let stops = results.limits.iter().filter_map(|(op, limit)| {
        let stop = limit.stop.as_ref()?;
        let outcome = stop.kind.outcome().filter(|outcome| outcome.is_fault())?;
        let size = stop.at.unwrap_or(limit.verified.unwrap_or_default() + Bytes(1));
        Some(Fault { op: *op, size, outcome, detail: stop.detail.clone(), transient: false })
    });
    let rows = results.bench.iter().filter(|row| row.outcome.is_fault()).map(|row| Fault {
        op: if row.strategy == Strategy::Kernel { Op::Kernel } else { row.direction.op() },
        size: row.chunk.unwrap_or(row.size).min(row.size),
        outcome: row.outcome,
        detail: row.detail.clone().unwrap_or_default(),
        transient: false,
    });
    let mut faults: Vec<_> = stops.chain(rows).chain(lasting.cloned()).collect();
    faults.sort_by_key(|fault| fault.size);
    faults
}

pub fn account(fault: &Fault) -> String {
    let what = match fault.size.0 {
        0 => "opening the device".to_owned(),
        _ => format!("one {} of {}", crate::judge::noun(fault.op), fault.size),
    };
    format!("{what} ended as {}: {}", fault.outcome, fault.detail)
}
