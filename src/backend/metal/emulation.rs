//! Checks `kernels.metal` against `probes/README.md`, compiled as C++ by way of `emulation.cpp`.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "all of this is a test")]

use std::process::Command;

use libloading::Library;

use super::layout::arguments;
use crate::backend::Kernel;

type Dispatch = unsafe extern "C" fn(u32, *mut u32, *mut u32, *mut u32, *const [u32; 7], u32, u32);

const PARAMS: [u32; 3] = [0x1234_5678, 0x9ABC_DEF1, 0x0F0F_0F0F];
/// The pattern's position crosses 2^32 after 64 words.
const FIRST: u64 = (1 << 32) - 64;
const WORDS: usize = 1003;
const UNTOUCHED: u32 = 0xDEAD_BEEF;

fn compile() -> Library {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("metal_stdlib"), "").unwrap();
    let library = folder.path().join("kernels.so");
    let compiled = Command::new("c++")
        .args([
            "-std=c++14",
            "-shared",
            "-fPIC",
            "-Wall",
            "-Wextra",
            "-Wconversion",
            "-Werror",
            "-Wno-attributes",
        ])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/backend/metal/emulation.cpp"))
        .args(["-I".as_ref(), folder.path(), "-o".as_ref(), &library])
        .output()
        .expect("c++ runs");
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));
    // SAFETY: the library has no initialisers.
    unsafe { Library::new(&library) }.unwrap()
}

fn pattern(position: u64) -> u32 {
    let [low, high]: [u32; 2] = bytemuck::cast(position);
    let x =
        low.wrapping_mul(0x9E37_79B1).wrapping_add(high.wrapping_mul(0x7F4A_7C15)).wrapping_add(PARAMS[0]);
    (x ^ x >> 16).wrapping_mul(PARAMS[1]) ^ PARAMS[2]
}

/// `words`, and one more that a kernel must leave alone.
fn guarded(words: impl IntoIterator<Item = u32>) -> Vec<u32> {
    words.into_iter().chain([UNTOUCHED]).collect()
}

#[test]
#[ignore = "needs a C++ compiler: run tests/run"]
fn the_kernels_keep_to_their_specification_on_any_grid() {
    let library = compile();
    // SAFETY: this is the function's type in `emulation.cpp`.
    let dispatch = unsafe { library.get::<Dispatch>(b"dispatch") }.unwrap();
    let written = guarded((FIRST..).take(WORDS).map(pattern));
    let blank = |words| vec![UNTOUCHED; words + 1];

    for (groups, width) in [(1, 1), (3, 7), (40, 256)] {
        let launch = |kernel: Kernel, mut buffers: [Vec<u32>; 3], words: usize, params| {
            let [a, b, c] = buffers.each_mut().map(|buffer| buffer.as_mut_ptr());
            let given = arguments(words as u64, FIRST, params);
            // SAFETY: each caller below passes buffers as large as the specification asks.
            unsafe { dispatch(kernel as u32, a, b, c, &raw const given, groups, width) };
            buffers
        };
        assert_eq!(launch(Kernel::Write, [blank(WORDS), vec![], vec![]], WORDS, PARAMS)[0], written);
        assert_eq!(
            launch(Kernel::Copy, [vec![7; WORDS + 1], blank(WORDS), vec![]], WORDS, PARAMS)[1][WORDS],
            UNTOUCHED
        );
        assert_eq!(launch(Kernel::Copy, [written.clone(), blank(WORDS), vec![]], WORDS, PARAMS)[1], written);

        let tally =
            |seen| launch(Kernel::Compare, [seen, vec![0, 0, u32::MAX], vec![]], WORDS, PARAMS)[1].clone();
        assert_eq!(tally(written.clone()), [1003, 0, u32::MAX]);
        let mut spoiled = written.clone();
        for at in [70, 91, WORDS - 1] {
            spoiled[at] ^= 1;
        }
        assert_eq!(tally(spoiled), [1003, 3, 70]);

        let rows = [9, 0, 4, 4, 82];
        let gathered = guarded(rows.iter().flat_map(|row| &written[*row as usize * 12..][..12]).copied());
        assert_eq!(
            launch(Kernel::Gather, [written.clone(), blank(60), rows.to_vec()], 60, [12, 0, 0])[1],
            gathered
        );

        let churn = |x: u32| (x ^ x >> 15).wrapping_mul(0x2C1B_3C6D).wrapping_add(1);
        let churned = guarded((5..).take(WORDS).map(|x| churn(churn(x))));
        assert_eq!(launch(Kernel::Churn, [blank(WORDS), vec![], vec![]], WORDS, [2, 5, 0])[0], churned);
    }
}
