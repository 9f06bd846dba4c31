//! What each format says of a report, and what it must not say.

use serde_json::{Value, json};

use super::saved::{fixture, gated, limit, machine, read, shown};
use crate::binary::GIB;

fn label(report: &Value, name: &str) -> Option<String> {
    let prefix = format!("gpumem.feature.node.kubernetes.io/{name}=");
    shown(report, "nfd").lines().find_map(|line| line.strip_prefix(&prefix).map(str::to_owned))
}

/// The element inside the test case of that name.
#[track_caller]
fn case(report: &Value, name: &str) -> String {
    let xml = shown(report, "junit");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let found = document
        .descendants()
        .find(|node| node.has_tag_name("testcase") && node.attribute("name") == Some(name));
    found
        .unwrap_or_else(|| panic!("no {name} in {xml}"))
        .first_element_child()
        .unwrap()
        .tag_name()
        .name()
        .to_owned()
}

#[test]
fn a_node_label_is_the_worst_of_the_nodes_devices() {
    let mut report = machine("node-1", 3);
    report["targets"][1]["limits"]["copy"] = limit(2 * GIB, "corrupt");
    report["targets"][2]["bench"][0]["bytes_per_second"] = json!(1234);
    for (name, value) in [
        ("gpus", "3"),
        ("cuda.model", "Made-up-GPU"),
        ("cuda.alloc-bytes", "17179869184"),
        ("cuda.copy-bytes", "2147483648"),
        ("cuda.faults", "1"),
        ("cuda.d2d-8G-bytes-per-second", "1234"),
        ("measured-at", "1767323045"),
    ] {
        assert_eq!(label(&report, name).as_deref(), Some(value), "{name}");
    }
}

#[test]
fn a_node_label_is_left_out_unless_every_device_earned_it() {
    for (field, value, name) in [
        ("/targets/1/limits/alloc", json!({"advertised": 16 * GIB}), "cuda.alloc-bytes"),
        ("/targets/1/limits/alloc/proof", json!("sparse"), "cuda.alloc-bytes"),
        ("/targets/1/bench/0/outcome", json!("corrupt"), "cuda.d2d-8G-bytes-per-second"),
        ("/targets/1/bench/0/outcome", json!("corrupt"), "cuda.copy-bytes"),
    ] {
        let mut report = machine("node-1", 2);
        assert!(label(&report, name).is_some());
        *report.pointer_mut(field).unwrap() = value;
        assert_eq!(label(&report, name), None, "{field}");
    }
    let mut unmeasured = machine("node-1", 2);
    (unmeasured["targets"][1]["limits"], unmeasured["targets"][1]["bench"]) = (json!({}), json!([]));
    assert_eq!(label(&unmeasured, "cuda.faults"), None);
    assert_eq!(label(&unmeasured, "cuda.measured").unwrap(), "false");
}

#[test]
fn a_software_driver_earns_no_gpu_label() {
    let report = read(&fixture("probe"));
    assert_eq!(label(&report, "gpus").unwrap(), "0");
    assert_eq!(label(&report, "vulkan.alloc-bytes"), None);
    assert_eq!(label(&report, "cpu.vulkan.alloc-bytes").unwrap(), "268435456");
}

#[test]
fn metrics_hold_exact_verified_figures_and_no_rate_for_a_corrupt_copy() {
    let metrics = shown(&read(&fixture("core")), "prometheus");
    let values = |metric: &str, with: &str| -> Vec<&str> {
        let lines = metrics.lines().filter(|line| line.starts_with(metric) && line.contains(with));
        lines.map(|line| line.rsplit(' ').next().unwrap()).collect()
    };
    assert_eq!(values("gpumem_verified_limit_bytes{", "op=\"copy\""), ["4294963200"]);
    assert_eq!(values("gpumem_copy_bytes_per_second{", ""), ["412000000000"]);
    assert_eq!(values("gpumem_copy_verified{", "chunk=\"none\""), ["0"]);
}

#[test]
fn junit_fails_faults_and_never_passes_what_was_not_measured() {
    let mut report = read(&fixture("core"));
    report["targets"][0]["limits"]["fill"] = json!({"stop": {"kind": "skipped", "detail": "busy"}});
    report["partial"] = json!(true);
    for (name, element) in [
        ("opencl:0 alloc", "system-out"),
        ("opencl:0 copy", "failure"),
        ("opencl:0 fill", "error"),
        ("opencl:0 d2d 8 GiB, monolithic", "failure"),
        ("opencl:0 d2d 8 GiB, 2 GiB chunks", "system-out"),
        ("cuda", "skipped"),
        ("run", "error"),
    ] {
        assert_eq!(case(&report, name), element, "{name}");
    }
}

#[test]
fn every_format_agrees_with_the_gate() {
    for (verdict, second_card, gate, card) in [
        ("pass", "pass", "system-out", "system-out"),
        ("pass", "too_small", "system-out", "skipped"),
        ("faulty", "faulty", "failure", "failure"),
        ("busy", "busy", "error", "error"),
        ("from_a_later_release", "from_a_later_release", "error", "error"),
    ] {
        let (report, passed) = (gated(verdict, ["pass", second_card]), verdict == "pass");
        assert_eq!([case(&report, "gate"), case(&report, "cuda:1 alloc>=8G")], [gate, card], "{verdict}");
        assert_eq!(label(&report, "check-passed").unwrap(), passed.to_string());
        assert!(
            shown(&report, "prometheus").contains(&format!("\ngpumem_check_passed {}\n", u8::from(passed)))
        );
    }
}

#[test]
fn markdown_leaves_out_what_identifies_the_machine_or_its_owner() {
    let mut report = machine("rack7.example.org", 1);
    let uuid = report["devices"][0]["uuid"].as_str().unwrap().to_owned();
    report["targets"][0]["limits"]["alloc"]["stop"]["detail"] =
        json!(format!("rack7: {uuid} in /home/ada/src"));
    report["environment"] = json!({"CUDA_VISIBLE_DEVICES": "GPU-89abcdef", "VK_DRIVER_FILES": "/nfs/ada/icd.json:/Users/ada/b.json"});
    for command in ["probe", "list"] {
        report["run"]["command"] = json!(command);
        let (private, shared) = (shown(&report, "html"), shown(&report, "markdown"));
        for secret in ["rack7", "example.org", &uuid, "89abcdef", "/ada"] {
            assert!(private.contains(secret) && !shared.contains(secret), "{secret}: {shared}");
        }
        assert!(
            ["Made-up GPU", "550.1", "6.8", "icd.json"].iter().all(|kept| shared.contains(kept)),
            "{shared}"
        );
    }
}
