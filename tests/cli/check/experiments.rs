//! Requirements on `interference`, `overhead` and `peers`, judged on saved reports.

use serde_json::{Value, json};

use super::node::Node;
use super::says;
use crate::binary::{GIB, MIB};

/// Each requirement of `met` passes, each of `missed` is too small, and none passes unmeasured.
fn tells_apart(node: &Node, met: &[&str], missed: &[&str]) {
    for requirement in met {
        node.check(&format!("-r {requirement}")).judges(0, "pass");
        Node::of(1).check(&format!("-r {requirement}")).judges(4, "unmeasured");
    }
    for requirement in missed {
        node.check(&format!("-r {requirement}")).judges(1, "too_small");
    }
}

#[test]
fn interference_is_judged_at_the_recommended_share() {
    let row = |units: u32, slowdown: f64| {
        json!({"strategy": "kernel", "units": units, "outcome": "ok", "bytes_per_second": 20_000_000_000u64,
               "compute_slowdown": slowdown, "overlapped": true})
    };
    let results = json!({"rows": [row(4, 1.0), row(16, 1.2)], "recommended": 1});
    let node = || Node::of(1).with("/targets/0/interference", results.clone());
    tells_apart(
        &node(),
        &["interference.slowdown<=1.2", "interference.rate>=20GB/s", "interference.overlap=yes"],
        &["interference.slowdown<=1.1", "interference.rate>=21GB/s"],
    );
    let spoilt = |field: &str, value: Value| {
        node().with(&format!("/targets/0/interference/{field}"), value).check("-r interference.overlap=yes")
    };
    spoilt("rows/1/overlapped", json!(false)).judges(1, "too_small");
    spoilt("rows/0/outcome", json!("corrupt")).judges(1, "faulty");
    spoilt("recommended", json!(7)).judges(4, "unmeasured");
}

#[test]
fn overhead_has_upper_bounds() {
    let results = json!({"context": 300 * MIB, "granularity": 2 * MIB, "leak_per_cycle": 4096});
    tells_apart(
        &Node::of(1).with("/targets/0/overhead", results),
        &["overhead.context<=300M", "overhead.granularity<=2M", "overhead.leak<=4K"],
        &["overhead.context<=299M", "overhead.granularity<=1M", "overhead.leak<=0"],
    );
}

#[test]
fn every_link_between_peers_must_be_there_and_pass() {
    let linked = |node: Node, from| {
        let link = |to| json!({"to": format!("cuda:{to}"), "direct": true, "size": GIB, "outcome": "ok", "bytes_per_second": 20_000_000_000u64});
        let links: Value = (0..3).filter(|to| *to != from).map(link).collect();
        node.with(&format!("/targets/{from}/peers"), json!({"links": links}))
    };
    let node = || (0..3).fold(Node::of(3), linked);
    tells_apart(&node(), &["peers=ok", "peers=direct", "peers.rate>=20GB/s"], &["peers.rate>=21GB/s"]);
    let spoilt = |field: &str, value: Value| node().with(&format!("/targets/2/peers/links/1/{field}"), value);
    says(&spoilt("outcome", json!("corrupt")).check("-r peers=ok").judges(1, "faulty"), "the copy to cuda:1");
    spoilt("direct", json!(false)).check("-r peers=direct").judges(1, "too_small");
    spoilt("outcome", json!("skipped")).check("-r peers=ok").judges(4, "unmeasured");
    spoilt("to", json!("cuda:0")).check("-r peers=ok").judges(4, "unmeasured");
}
