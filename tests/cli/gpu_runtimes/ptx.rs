//! The committed PTX, which no stand-in executes.

use std::path::PathBuf;
use std::process::Command;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/probes/cuda");

fn stdout(command: &mut Command) -> String {
    let output = command.current_dir(FOLDER).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_ptx_was_made_from_the_current_source() {
    let digest = stdout(Command::new("sha256sum").arg("kernels.cu"));
    let ptx = std::fs::read_to_string(format!("{FOLDER}/kernels.ptx")).unwrap();
    assert!(ptx.lines().next().unwrap().ends_with(&digest[..64]), "run probes/cuda/build-ptx");
}

#[test]
#[ignore = "needs ptxas: run tests/run"]
fn the_ptx_assembles_for_every_generation_from_maxwell_on() {
    let venv = PathBuf::from(std::env::var_os("GPUMEM_TEST_VENV").expect("run tests/run"));
    let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
    let packages = stdout(Command::new(venv.join("bin/python")).args(["-c", script]));
    let ptxas = format!("{}/nvidia/cuda_nvcc/bin/ptxas", packages.trim());
    let folder = tempfile::tempdir().unwrap();
    for gpu in ["sm_50", "sm_61", "sm_75", "sm_80", "sm_90", "sm_120"] {
        let cubin = folder.path().join(gpu);
        let strict = ["--warn-on-spills", "--warning-as-error"];
        stdout(Command::new(&ptxas).args(strict).args(["kernels.ptx", "-arch", gpu, "-o"]).arg(&cubin));
        let code = String::from_utf8_lossy(&std::fs::read(cubin).unwrap()).into_owned();
        for kernel in ["pattern_write", "pattern_compare", "copy_words", "gather_rows", "churn"] {
            assert!(code.contains(&format!(".text.{kernel}\0")), "{gpu} lacks {kernel}");
        }
    }
}
