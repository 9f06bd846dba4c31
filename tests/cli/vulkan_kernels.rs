//! The committed SPIR-V is valid, and is what `probes/kernels.comp` compiles to.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::binary::Finished;

const STALE: &str = "the SPIR-V is out of date: run probes/vulkan/build";

fn committed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("probes/vulkan")
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    Finished::from(output).exits(0).stdout
}

fn checksum(file: &Path) -> String {
    output(Command::new("cksum").stdin(File::open(file).unwrap())).trim().to_owned()
}

fn recorded(folder: &Path, key: &str) -> String {
    let origin = fs::read_to_string(folder.join("kernels.origin")).unwrap();
    origin.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}

#[test]
#[cfg(unix)]
fn committed_spirv_was_made_from_the_current_source() {
    for (key, file) in [("source", "../kernels.comp"), ("output", "kernels.spv")] {
        assert_eq!(checksum(&committed().join(file)), recorded(&committed(), key), "{STALE}");
    }
}

#[test]
#[ignore = "needs glslang-tools and spirv-tools: run tests/run"]
fn source_compiles_and_committed_spirv_is_valid() {
    let spirv = committed().join("kernels.spv");
    output(Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(&spirv));

    let fresh = tempfile::tempdir().unwrap();
    output(Command::new(committed().join("build")).arg(fresh.path()));
    assert_eq!(recorded(fresh.path(), "source"), recorded(&committed(), "source"), "{STALE}");
    if recorded(fresh.path(), "compiler") == recorded(&committed(), "compiler") {
        assert_eq!(checksum(&spirv), checksum(&fresh.path().join("kernels.spv")), "{STALE}");
    }
}
