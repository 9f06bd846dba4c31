//! The table of faults: for each, the limit and the outcome that `probe` must report on any API.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::StandIn;
use crate::binary::{KIB, MIB, findings, shared_machine, target};

/// Where most faults begin. It is above the windows that gpumem checks data through.
const AT: u64 = 8 * MIB;
const PAGE: u64 = 4 * KIB;
const JUST_BELOW: RangeInclusive<u64> = AT - PAGE..=AT - 1;
/// Hangs and lost devices are not bisected.
const BRACKETED: RangeInclusive<u64> = AT / 2..=AT - 1;
const OPS: [&str; 8] = ["alloc", "copy", "fill", "upload", "download", "kernel", "pinned", "total"];

struct Case {
    faults: &'static str,
    /// The one limit that the fault sets.
    op: &'static str,
    stop: &'static str,
    verified: RangeInclusive<u64>,
}

const fn case(faults: &'static str, op: &'static str, stop: &'static str) -> Case {
    Case { faults, op, stop, verified: JUST_BELOW }
}

const fn within(verified: RangeInclusive<u64>, case: Case) -> Case {
    Case { verified, ..case }
}

const CASES: &[Case] = &[
    case("refuse alloc 8M", "alloc", "refused"),
    case("late alloc 8M", "alloc", "refused"),
    case("poison alloc 8M", "alloc", "refused"),
    case("truncate alloc 8M", "alloc", "corrupt"),
    within(AT - PAGE..=AT, case("wrap alloc 8M", "alloc", "corrupt")),
    case("flip alloc 8M", "alloc", "corrupt"),
    case("abort alloc 8M", "alloc", "crashed"),
    case("refuse copy 8M", "copy", "refused"),
    case("defer copy 8M", "copy", "refused"),
    case("delay copy 8M", "copy", "refused"),
    case("poison copy 8M", "copy", "refused"),
    case("truncate copy 8M", "copy", "corrupt"),
    case("signed copy 8M", "copy", "corrupt"),
    case("head copy 8M", "copy", "corrupt"),
    case("tail copy 8M", "copy", "corrupt"),
    case("nothing copy 8M", "copy", "corrupt"),
    case("flip copy 8M", "copy", "corrupt"),
    case("abort copy 8M", "copy", "crashed"),
    within(BRACKETED, case("lose copy 8M", "copy", "device_lost")),
    within(BRACKETED, case("hang fill 8M", "fill", "hung")),
    case("truncate fill 8M", "fill", "corrupt"),
    case("nothing upload 8M", "upload", "corrupt"),
    case("truncate download-pinned 8M", "download", "corrupt"),
    case("truncate kernel 8M", "kernel", "corrupt"),
    case("refuse pinned 8M", "pinned", "refused"),
];

/// Runs every case, then fails with all that went wrong.
pub fn run(stand_in: &StandIn) {
    let mut wrong = Vec::new();
    for case in CASES.iter().filter(|case| !stand_in.lacks.contains(&case.faults)) {
        let _machine = shared_machine();
        let report = stand_in.gpumem("probe --max-memory 64M --timeout 5").faults(case.faults).report();
        let problems = case.problems(&report, &stand_in.target());
        wrong.extend(problems.into_iter().map(|problem| format!("{}: {problem}", case.faults)));
    }
    assert!(wrong.is_empty(), "on {}:\n{}", stand_in.api, wrong.join("\n"));
}

impl Case {
    fn problems(&self, report: &Value, id: &str) -> Vec<String> {
        let (limits, mut problems) = (&target(report, id)["limits"], Vec::new());
        let limit = &limits[self.op];
        let verified = limit["verified"].as_u64().is_some_and(|size| self.verified.contains(&size));
        if limit["stop"]["kind"] != self.stop || !verified {
            problems.push(format!("{} should be {} after {:?}: {limit}", self.op, self.stop, self.verified));
        }
        for op in OPS.into_iter().filter(|op| *op != self.op) {
            if !["budget", "alloc"].iter().any(|kind| limits[op]["stop"]["kind"] == *kind) {
                problems.push(format!("{op} is blamed: {}", limits[op]));
            }
        }
        let errors = findings(report, "error");
        if errors.is_empty() != (self.stop == "refused") {
            problems.push(format!("the error findings are {errors:?}"));
        }
        problems
    }
}
