//! The table of faults, and how errors are told.

use super::stand_ins::{CUDA, HIP};
use crate::binary::target;
use crate::faulty::table;

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn every_fault_is_found_through_cuda() {
    table::run(&CUDA);
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn every_fault_is_found_through_hip() {
    table::run(&HIP);
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn an_error_is_told_by_call_name_and_number() {
    for (stand_in, faults, told) in [
        (CUDA, "refuse alloc 1M", "cuMemAlloc_v2: CUDA_ERROR_OUT_OF_MEMORY (2)"),
        (CUDA, "lose alloc 1M", "CUDA_ERROR_ILLEGAL_ADDRESS (700)"),
        (HIP, "refuse alloc 1M", "hipMalloc: hipErrorOutOfMemory (2)"),
        (HIP, "lose alloc 1M", "hipErrorIllegalAddress (700)"),
    ] {
        let report = stand_in.gpumem("probe --op alloc --max-memory 4M").faults(faults).report();
        let stop = &target(&report, &stand_in.target())["limits"]["alloc"]["stop"];
        assert!(stop["detail"].as_str().unwrap().contains(told), "{stop}");
    }
}
