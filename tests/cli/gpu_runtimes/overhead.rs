//! `overhead`, against the amounts that the stand-ins are known to take.

use serde_json::{Value, json};

use super::stand_ins::{BOTH, CUDA, cublas, cuda, nvml};
use crate::binary::{MIB, shared_machine, target};

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn the_context_and_the_granularity_are_found_and_nothing_leaks() {
    let contexts = tempfile::NamedTempFile::new().unwrap();
    for stand_in in BOTH {
        let report = stand_in
            .gpumem("overhead --max-memory 16M")
            .env("STAND_IN_GRANULE", "2M")
            .env("STAND_IN_CONTEXTS_FILE", contexts.path())
            .report();
        let overhead = &target(&report, &stand_in.target())["overhead"];
        assert_eq!((&overhead["granularity"], &overhead["leak_per_cycle"]), (&json!(2 * MIB), &json!(0)));
        assert_eq!(overhead["context"], 300 * MIB, "{overhead:#}");
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn a_missing_cublas_is_explained() {
    let report = CUDA.gpumem("overhead --max-memory 16M").report();
    let overhead = &target(&report, "cuda:0")["overhead"];
    assert_eq!(overhead["cublas"], Value::Null);
    assert!(overhead["cublas_absent"].as_str().unwrap().contains("libcublas.so.12"), "{overhead:#}");
}

fn with_cublas(version: &str) -> Value {
    let _machine = shared_machine();
    let run = CUDA.gpumem("overhead --max-memory 256M").loading(&[cuda(), nvml(), cublas()]);
    target(&run.env("STAND_IN_CUBLAS", version).report(), "cuda:0")["overhead"]["cublas"].clone()
}

fn sample(version: &str, workspace: u64, per_capture: u64, alloc_nodes: u64) -> Value {
    json!({
        "version": version, "noise": 0, "first_handle": 32 * MIB, "handle": 8 * MIB, "workspace": workspace,
        "captures": 32, "per_capture": per_capture, "alloc_nodes": alloc_nodes, "not_returned": 24 * MIB,
    })
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn cublas_before_12_2_grows_with_each_capture_unless_it_is_given_a_workspace() {
    let blas = with_cublas("12.1.3");
    assert_eq!(blas["default"], sample("12.1.3", 4 * MIB, 4 * MIB, 0));
    assert_eq!(blas["explicit_workspace"], sample("12.1.3", 32 * MIB, 0, 0));
    assert_eq!(blas["config_matters"], true);
    assert_eq!(blas["version_gates"][0]["id"], "cublas-capture-workspace");
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn cublas_from_12_2_puts_allocation_nodes_in_graphs_instead() {
    let blas = with_cublas("12.2.0");
    // One for each of the three products in each graph.
    assert_eq!(blas["default"], sample("12.2.0", 4 * MIB, 0, 3 * 32));
    assert_eq!(blas["explicit_workspace"], sample("12.2.0", 32 * MIB, 0, 0));
    assert_eq!(blas["version_gates"][0]["id"], "cublas-stream-ordered-workspace");
}
