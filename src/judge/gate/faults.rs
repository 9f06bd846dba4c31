//! The faults that a target has shown, wherever in its results they are recorded.

use crate::report::{Fault, Target};
use crate::terms::Outcome;

/// Smallest first. A crash that did not repeat is left out; corruption never is.
pub fn on(target: &Target) -> Vec<Fault> {
    let mut faults = target.results.all_faults();
    faults.retain(|fault| !fault.transient || fault.outcome != Outcome::Crashed);
    faults
}

pub fn account(fault: &Fault) -> String {
    let what = match fault.size.0 {
        0 => "opening the device".to_owned(),
        _ => format!("one {} of {}", crate::judge::noun(fault.op), fault.size),
    };
    format!("{what} ended as {}: {}", fault.outcome, fault.detail)
}
