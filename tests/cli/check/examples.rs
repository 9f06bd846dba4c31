//! Runs the pytest and CTest examples of `docs/examples`.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::node::{Node, limit};
use crate::binary::{Finished, MIB};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples");

/// A folder to work in, and for each of two machines the flags that select it.
fn machines() -> (TempDir, [String; 2]) {
    let folder = tempfile::tempdir().unwrap();
    let faulty = Node::of(1).with("/targets/0/limits/copy", limit(MIB, "corrupt", 2 * MIB));
    std::fs::write(folder.path().join("faulty.json"), faulty.0.to_string()).unwrap();
    // 8 GiB is too much for the first, whatever this machine has.
    let small = Node::of(1).with("/targets/0/limits/alloc", limit(64 * MIB, "refused", 65 * MIB));
    std::fs::write(folder.path().join("small.json"), small.0.to_string()).unwrap();
    let flags = ["small", "faulty"].map(|name| format!("--from={}/{name}.json", folder.path().display()));
    (folder, flags)
}

fn run(folder: &TempDir, command: &mut Command) -> Finished {
    let own = Path::new(env!("CARGO_BIN_EXE_gpumem")).parent().unwrap();
    command.env("PATH", format!("{}:{}", own.display(), std::env::var("PATH").unwrap()));
    command.current_dir(folder).env("GPUMEM_LOCK_DIR", folder.path()).env("PYTHONDONTWRITEBYTECODE", "1");
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run tests/run")).into()
}

#[track_caller]
fn prints(done: &Finished, texts: &[&str]) {
    assert!(texts.iter().all(|text| done.stdout.contains(text)), "not all of {texts:?} in {}", done.stdout);
}

#[test]
#[ignore = "needs pytest: run tests/run"]
fn pytest_skips_on_a_small_gpu_and_fails_on_a_faulty_one() {
    let (folder, [small, faulty]) = machines();
    let pytest = |flags: &str, only: &str| {
        let mut command = Command::new("pytest");
        command.args(["-rs", "-p", "no:cacheprovider", "-k", only]).arg(format!("{EXAMPLES}/pytest"));
        run(&folder, command.env("GPUMEM_FLAGS", flags))
    };
    prints(&pytest("--api host --allow-cpu", "small").exits(0), &["1 passed"]);
    prints(&pytest(&small, "copy").exits(0), &["1 passed, 1 skipped", "Too small: alloc>=8G on cuda:0"]);
    prints(&pytest(&faulty, "copy").exits(1), &["2 errors", "Faulty: "]);
}

#[test]
#[ignore = "needs CMake: run tests/run"]
fn ctest_skips_on_a_small_gpu_and_fails_on_a_faulty_one() {
    let (folder, [small, faulty]) = machines();
    let ctest = |flags: &str, only: &str| {
        let source = format!("{EXAMPLES}/ctest");
        run(
            &folder,
            Command::new("cmake").args(["-B", ".", "-S", &source, &format!("-DGPUMEM_FLAGS={flags}")]),
        )
        .exits(0);
        run(&folder, Command::new("ctest").args(["--verbose", "-R", only]))
    };
    prints(&ctest("--api;host;--allow-cpu", "small").exits(0), &["1: small_copy ran"]);
    let done = ctest(&small, "copy").exits(0);
    prints(&done, &["1: small_copy ran", "large_copy (Skipped)"]);
    assert!(!done.stdout.contains("2: large_copy ran"), "{}", done.stdout);
    prints(&ctest(&faulty, "copy").exits(8), &["2 tests failed out of 2"]);
}
