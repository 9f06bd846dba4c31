//! `probe` and `bench` on healthy stand-ins, with each kind of memory.

use serde_json::Value;

use super::stand_ins::{BOTH, CUDA, HIP, hip};
use crate::binary::{MIB, findings, gpumem, shared_machine, target};

const OPS: [&str; 8] = ["alloc", "copy", "fill", "upload", "download", "kernel", "pinned", "total"];

#[track_caller]
fn assert_reached_the_budget(limit: &Value) {
    assert_eq!((&limit["stop"]["kind"], &limit["proof"]), (&"budget".into(), &"full".into()), "{limit}");
    assert!(limit["verified"].as_u64().unwrap() >= 4 * MIB, "{limit}");
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn every_operation_verifies_in_every_kind_of_memory() {
    for stand_in in BOTH {
        for (memory, suffix) in
            [("device", ""), ("pool", "+pool"), ("managed", "+managed"), ("pinned", "+pinned")]
        {
            let run = stand_in.gpumem(&format!("probe --max-memory 16M --checker kernel --memory {memory}"));
            let report = run.env("STAND_IN_ONLY_MEMORY", memory).report();
            let measured = target(&report, &format!("{}{suffix}", stand_in.target()));
            for op in OPS {
                assert_reached_the_budget(&measured["limits"][op]);
            }
            // A kernel that failed as the checker would leave a note.
            assert!(!measured["notes"].to_string().contains("kernel"), "{}", measured["notes"]);
            assert_eq!(findings(&report, "error"), [""; 0]);
        }
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn a_kind_of_memory_that_the_device_lacks_is_unsupported() {
    for stand_in in BOTH {
        let run = stand_in.gpumem("probe --op alloc --max-memory 8M --memory device,pool");
        let report = run.env("STAND_IN_POOLS", "0").report();
        assert_eq!(
            target(&report, &format!("{}+pool", stand_in.target()))["not_measured"]["kind"],
            "unsupported"
        );
    }
}

// The stand-ins abort when asked for more managed memory than is free.
#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn managed_memory_stops_short_of_what_the_card_has_free() {
    let _machine = shared_machine();
    for stand_in in BOTH {
        let run = stand_in.gpumem("probe --op alloc,total --memory managed --reach any --max-memory 1G");
        let report = run.env("STAND_IN_MEMORY", "64M").report();
        let limits = &target(&report, &format!("{}+managed", stand_in.target()))["limits"];
        for op in ["alloc", "total"] {
            assert_reached_the_budget(&limits[op]);
            assert!(limits[op]["verified"].as_u64().unwrap() < 64 * MIB, "{limits}");
        }
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn managed_memory_is_withheld_when_another_process_takes_the_card_during_a_trial() {
    for stand_in in BOTH {
        let run = stand_in.gpumem("probe --op copy --memory managed --max-memory 64M --json");
        let report = run.env("STAND_IN_SQUEEZE", "8M").run().json();
        let measured = target(&report, &format!("{}+managed", stand_in.target()));
        let stop = &measured["limits"]["copy"]["stop"];
        assert!(stop["detail"].as_str().unwrap().contains("gpumem does not ask for"), "{measured:#}");
        assert_eq!(measured["faults"], serde_json::json!([]));
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn without_a_compiler_only_the_kernel_limit_is_missing() {
    let probe = "probe --op copy,kernel --max-memory 16M";
    let (failing, told) = ("STAND_IN_NO_COMPILER", "the stand-in was told to fail");
    for (run, id, reason) in [
        (CUDA.gpumem(probe).env(failing, "1"), "cuda:0", told),
        (HIP.gpumem(probe).env(failing, "1"), "hip:0", told),
        (HIP.gpumem(probe).loading(&[hip()]), "hip:0", "install hiprtc"),
    ] {
        let report = run.report();
        let limits = &target(&report, id)["limits"];
        assert_reached_the_budget(&limits["copy"]);
        assert_eq!(limits["kernel"]["stop"]["kind"], "unsupported");
        assert!(limits["kernel"]["stop"]["detail"].as_str().unwrap().contains(reason), "{limits:#}");
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn bench_verifies_every_row_and_times_it_by_events_too() {
    for stand_in in BOTH {
        let report = stand_in.gpumem("bench --size 8M --chunk 1M --strategy engine,kernel").report();
        let rows = target(&report, &stand_in.target())["bench"].as_array().unwrap();
        for (direction, strategy) in
            [("d2d", "engine"), ("d2d", "kernel"), ("h2d", "engine"), ("d2h", "engine")]
        {
            assert!(rows.iter().any(|row| row["direction"] == direction && row["strategy"] == strategy));
        }
        for row in rows {
            assert_eq!(row["outcome"], "ok", "{row}");
            // The events lie inside the time that the host saw.
            let rates =
                ["bytes_per_second", "device_bytes_per_second"].map(|name| row[name].as_u64().unwrap());
            assert!(0 < rates[0] && rates[0] <= rates[1], "{row}");
        }
    }
}

#[test]
#[ignore = "needs NVIDIA's and AMD's headers: run tests/run"]
fn the_share_of_the_theoretical_bandwidth_counts_the_read_and_the_write() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("bench.json");
    let bench = "bench --size 8M --chunk 1M --direction d2d";
    CUDA.gpumem(bench).arg("--output").arg(&file).run().exits(0);
    let report: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let rows = target(&report, "cuda:0")["bench"].as_array().unwrap();
    let best = rows.iter().map(|row| row["bytes_per_second"].as_f64().unwrap()).fold(0.0, f64::max);
    // The stand-in has a clock of 1 GHz and a bus of 384 bits.
    let share = format!("{:.0}% of the theoretical 96.0 GB/s", 200.0 * best / 96e9);
    let table = gpumem("report").arg(&file).run().exits(0).stdout;
    assert!(table.contains(&share), "{share} is not in {table}");
    assert!(!HIP.gpumem(bench).run().exits(0).stdout.contains("theoretical"));
}
