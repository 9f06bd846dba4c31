//! `peers` on several devices, with one link broken.

use serde_json::Value;

use super::stand_ins::BOTH;
use crate::binary::{findings, shared_machine, target};
use crate::faulty::StandIn;

fn peers(stand_in: &StandIn, faults: &str) -> Value {
    let _machine = shared_machine();
    stand_in.gpumem("peers --max-memory 16M --timeout 2").env("STAND_IN_DEVICES", "3").faults(faults).report()
}

/// All six links, each with whether it joins devices 1 and 2.
fn links<'a>(stand_in: &StandIn, report: &'a Value) -> Vec<(bool, &'a Value)> {
    let id = |device| format!("{}:{device}", stand_in.api);
    let link = |(from, to)| {
        let links = target(report, &id(from))["peers"]["links"].as_array().unwrap();
        let found = links.iter().find(|link| link["to"] == id(to));
        (from + to == 3, found.unwrap_or_else(|| panic!("no link from {from} to {to} in {report:#}")))
    };
    [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)].map(link).to_vec()
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn a_pair_without_direct_access_still_copies() {
    for stand_in in BOTH {
        let report = peers(&stand_in, "unlink peer-1-2");
        for (unlinked, link) in links(&stand_in, &report) {
            assert_eq!((&link["outcome"], &link["direct"]), (&"ok".into(), &(!unlinked).into()), "{link}");
            assert!(link["bytes_per_second"].as_u64().unwrap() > 0);
        }
        assert_eq!(findings(&report, "error"), [""; 0]);
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn a_broken_link_is_a_finding_and_the_others_are_not_blamed() {
    for stand_in in BOTH {
        for (faults, outcome) in
            [("garbage peer-1-2", "corrupt"), ("flip peer-1-2 1M", "corrupt"), ("hang peer-1-2", "hung")]
        {
            let report = peers(&stand_in, faults);
            for (broken, link) in links(&stand_in, &report) {
                assert_eq!(link["outcome"], if broken { outcome } else { "ok" }, "{faults}: {link}");
                assert_eq!(link["bytes_per_second"].is_null(), broken, "{faults}: {link}");
            }
            assert!(findings(&report, "error").iter().any(|code| code.contains("peer")), "{report:#}");
        }
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn with_one_device_peers_says_so() {
    for stand_in in BOTH {
        let finished = stand_in.gpumem("peers").run().exits(0);
        assert!(finished.stdout.contains("one device"), "{finished:?}");
    }
}
