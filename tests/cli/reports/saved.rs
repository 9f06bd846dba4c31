//! Reports to test with: the fixtures, made-up machines, and a folder to save them in.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{GIB, Gpumem, gpumem};

pub const FORMATS: [&str; 7] = ["table", "json", "junit", "markdown", "prometheus", "nfd", "html"];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/report-{name}.json"))
}

pub fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// A limit whose next page up ended as `stop`.
pub fn limit(verified: u64, stop: &str) -> Value {
    json!({"verified": verified, "proof": "full", "stop": {"kind": stop, "at": verified + 4096, "detail": "why"}})
}

/// A made-up machine with healthy cards of one model.
pub fn machine(host: &str, cards: usize) -> Value {
    let device = |card: usize| {
        json!({"id": card, "name": "Made-up GPU", "kind": "discrete",
               "uuid": format!("01234567-89ab-cdef-0123-{card:012x}"), "pci": format!("0000:0{card}:00.0")})
    };
    let target = |card: usize| {
        json!({
            "id": format!("cuda:{card}"), "api": "cuda", "variant": "default", "memory": "device", "device": card,
            "driver_version": "550.1", "budget": 40 * GIB,
            "limits": {"alloc": limit(16 * GIB, "refused"), "copy": limit(16 * GIB, "alloc")},
            "bench": [{"direction": "d2d", "strategy": "engine", "size": 8 * GIB, "allocations": 1, "outcome": "ok",
                       "bytes_per_second": 400_000_000_000u64, "spread": 0.01, "repetitions": 5}],
        })
    };
    json!({
        "schema": 1, "run": {"command": "probe", "started": "2026-01-02T03:04:05Z"},
        "system": {"os": "linux", "os_version": "6.8", "host_name": host},
        "devices": (0..cards).map(device).collect::<Vec<_>>(), "targets": (0..cards).map(target).collect::<Vec<_>>(),
    })
}

/// A gate's result on a two-card machine, with one verdict for each card.
pub fn gated(verdict: &str, cards: [&str; 2]) -> Value {
    let line = |card: usize| json!({"requirement": "alloc>=8G", "target": format!("cuda:{card}"), "verdict": cards[card], "required": "8 GiB"});
    let mut report = machine("node-1", 2);
    report["run"]["command"] = json!("check");
    report["check"] =
        json!({"verdict": verdict, "summary": "100% of\nthe verdict", "lines": [line(0), line(1)]});
    report
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn save(&self, name: &str, report: &Value) -> PathBuf {
        self.write(name, report.to_string())
    }

    /// `gpumem report` on one report.
    pub fn report(&self, report: &Value) -> Gpumem {
        gpumem("report").arg(self.save("shown.json", report))
    }

    pub fn diff(&self, old: &Value, new: &Value) -> Gpumem {
        gpumem("diff").arg(self.save("old.json", old)).arg(self.save("new.json", new))
    }
}

#[track_caller]
pub fn shown(report: &Value, format: &str) -> String {
    Folder::new().report(report).arg("--format").arg(format).run().exits(0).stdout
}
