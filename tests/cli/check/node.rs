//! A made-up report of a sound machine, for tests to spoil.

use serde_json::{Value, json};

use crate::binary::{GIB, Gpumem, gpumem};

pub struct Node(pub Value);

pub fn limit(verified: u64, stop: &str, at: impl Into<Option<u64>>) -> Value {
    json!({"verified": verified, "proof": "full", "stop": {"kind": stop, "at": at.into(), "detail": "seen"}})
}

impl Node {
    /// Cards of 24 GiB through CUDA, on which everything works up to 10 GiB and copies at 400 GB/s.
    pub fn of(cards: usize) -> Self {
        let device = |id| json!({"id": id, "name": "Card", "kind": "discrete", "vendor": "nvidia", "pci": format!("0000:0{}:00.0", id + 1)});
        let target = |id| {
            let ops = ["alloc", "copy", "fill", "upload", "download", "kernel", "pinned", "total"];
            let limits: Value = ops.into_iter().map(|op| (op, limit(10 * GIB, "budget", None))).collect();
            json!({
                "id": format!("cuda:{id}"), "api": "cuda", "variant": "default", "memory": "device", "device": id,
                "driver_version": "550.54.15", "memory_total": 24 * GIB, "memory_free": 21 * GIB, "limits": limits,
                "bench": [{
                    "direction": "d2d", "strategy": "engine", "host_memory": null, "size": GIB, "chunk": null,
                    "allocations": 1, "outcome": "ok", "bytes_per_second": 400_000_000_000u64,
                }],
            })
        };
        Self(json!({
            "schema": 1,
            "system": {"os": "linux", "os_version": "6.8.0-45-generic", "ram": 64 * GIB},
            "devices": (0..cards).map(device).collect::<Value>(),
            "targets": (0..cards).map(target).collect::<Value>(),
        }))
    }

    /// Sets what a JSON pointer names, which need not exist yet.
    pub fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        self.0.pointer_mut(parent).unwrap()[key] = value.into();
        self
    }

    /// Adds a copy of the first target, with an id such as `vulkan:0` or `cuda:0+unrestricted`.
    pub fn also(mut self, id: &str) -> Self {
        let mut target = self.0["targets"][0].clone();
        target["id"] = id.into();
        target["api"] = id.split([':', '-']).next().into();
        target["variant"] = id.split_once('+').map_or("default", |(_, variant)| variant).into();
        self.0["targets"].as_array_mut().unwrap().push(target);
        self
    }

    pub fn check(&self, arguments: &str) -> Gpumem {
        let check = gpumem(&format!("check {arguments}"));
        let path = check.locks.path().join("node.json");
        std::fs::write(&path, self.0.to_string()).unwrap();
        check.arg("--from").arg(path)
    }
}
