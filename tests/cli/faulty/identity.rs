//! What gpumem makes of the names and identities that drivers give.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::drivers::{LEVEL_ZERO, OPENCL, VULKAN};
use crate::binary::gpumem;

#[test]
#[ignore = "needs all three stand-in drivers: run tests/run"]
fn three_apis_that_reach_one_gpu_list_it_once() {
    let list = gpumem("list --api level-zero,vulkan,opencl").env("STAND_IN_DEVICES", "2");
    let report =
        [OPENCL, VULKAN, LEVEL_ZERO].iter().fold(list, |list, stand_in| (stand_in.attach)(list)).report();
    let targets = report["targets"].as_array().unwrap().iter();
    let first: Vec<_> = targets.filter(|target| target["device"] == 0).map(|target| &target["id"]).collect();
    assert_eq!(first, ["level-zero:0", "vulkan:0", "opencl:0"], "{report:#}");
    assert_eq!(report["devices"].as_array().unwrap().len(), 2, "{report:#}");
}

#[test]
#[ignore = "needs all three stand-in drivers: run tests/run"]
fn a_name_of_arbitrary_bytes_cannot_steer_the_terminal() {
    for stand_in in [OPENCL, VULKAN, LEVEL_ZERO] {
        let list =
            stand_in.gpumem("list").env("STAND_IN_NAME", OsStr::from_bytes(b"Odd \xff\x1b[2J\r\x07GPU"));
        let table = list.run().exits(0).stdout;
        assert!(table.contains("Odd \u{FFFD}") && !table.contains(['\x1b', '\r', '\x07']), "{table:?}");
    }
}
