//! Version gates, as `list` and `probe` show them.
#![cfg(target_os = "linux")]

use serde_json::Value;

use crate::binary::{GIB, Gpumem, KIB, findings, gpumem, shared_machine, target};
use crate::faulty::drivers::{LEVEL_ZERO, OPENCL, pocl};

const GATE: &str = "intel-4gib-cap";

fn intel(gpumem: Gpumem, cap: u64) -> Gpumem {
    gpumem
        .env("STAND_IN_INTEL", "1")
        .env("STAND_IN_NAME", "Intel(R) Arc(TM) A770 Graphics")
        .env("STAND_IN_MEMORY", "16G")
        .env("STAND_IN_MAX_ALLOC", cap.to_string())
}

fn gates<'a>(report: &'a Value, id: &str) -> &'a [Value] {
    target(report, id)["version_gates"].as_array().unwrap()
}

#[test]
#[ignore = "needs PoCL, the Level Zero loader and the stand-ins' build tools: run tests/run"]
fn list_shows_the_cap_of_an_arc_through_both_apis() {
    let cap = 4 * GIB - 8 * KIB;
    for stand_in in [OPENCL, LEVEL_ZERO] {
        let id = stand_in.target();
        let report = intel(stand_in.gpumem("list"), cap).report();
        let [gate] = gates(&report, &id) else { panic!("{report:#}") };
        assert_eq!((&gate["id"], &gate["outcome"]), (&GATE.into(), &"refused".into()));
        assert_eq!(gate["from"], cap + 1);
        assert!(gate["sources"][0].as_str().unwrap().starts_with("https://github.com/intel/"));

        let table = intel(stand_in.gpumem("list"), cap).run().exits(0).stdout;
        assert!(table.contains(GATE), "{table}");
    }
}

#[test]
#[ignore = "needs PoCL and the OpenCL headers: run tests/run"]
fn list_shows_no_gate_on_pocl_or_on_an_intel_gpu_without_the_cap() {
    for invocation in [pocl(gpumem("list --api opencl")), intel(OPENCL.gpumem("list"), 16 * GIB)] {
        let report = invocation.report();
        assert!(gates(&report, "opencl:0").is_empty(), "{report:#}");
    }
}

#[test]
#[ignore = "needs PoCL and the OpenCL headers: run tests/run"]
fn probe_measures_past_the_cap_and_gives_the_gate_to_the_default_variant_only() {
    let _machine = shared_machine();
    let cap = 8192 * KIB;
    let report = intel(OPENCL.gpumem("probe --op alloc --max-memory 64M"), cap).report();
    assert_eq!(gates(&report, "opencl:0")[0]["id"], GATE);
    assert!(gates(&report, "opencl:0+unrestricted").is_empty());
    let limit = &target(&report, "opencl:0")["limits"]["alloc"];
    assert_eq!((&limit["verified"], &limit["stop"]["kind"]), (&cap.into(), &"refused".into()));
    let codes = ["error", "warning", "info"].map(|severity| findings(&report, severity)).concat();
    assert!(!codes.contains(&"gate-disagrees"), "{report:#}");
}
