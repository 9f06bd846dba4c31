//! The pattern's inner loops, with AVX2 where the processor has it.
#![allow(unsafe_code, reason = "calls code for a processor feature after detecting it")]

use super::pattern::{LOW_STEP, Pattern};

type Word = [u8; 4];

/// Writes the words that follow `start`.
pub fn write(pattern: Pattern, start: u32, words: &mut [Word]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::write(pattern, start, words) };
    }
    write_plain(pattern, start, words);
}

/// A count of leading words that match. If it is not all of them, a mismatch follows shortly.
pub fn matching(pattern: Pattern, start: u32, words: &[Word]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { avx2::matching(pattern, start, words) };
    }
    matching_plain(pattern, start, words)
}

/// Returns the `start` of the words that would come next.
#[inline(always)]
fn write_plain(pattern: Pattern, mut start: u32, words: &mut [Word]) -> u32 {
    for word in words {
        *word = pattern.mix(start).to_le_bytes();
        start = start.wrapping_add(LOW_STEP);
    }
    start
}

#[inline(always)]
fn matching_plain(pattern: Pattern, mut start: u32, words: &[Word]) -> usize {
    let mut good = 0;
    // No branch inside a block, so that the compiler can vectorise it.
    for block in words.chunks(1024) {
        let mut difference = 0;
        for word in block {
            difference |= u32::from_le_bytes(*word) ^ pattern.mix(start);
            start = start.wrapping_add(LOW_STEP);
        }
        if difference != 0 {
            break;
        }
        good += block.len();
    }
    good
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};

    use super::{Pattern, Word, matching_plain, write_plain};

    /// From this many words on, stores bypass the cache, which saves reading each line first.
    const STREAM_FROM: usize = 1 << 20;

    #[target_feature(enable = "avx2")]
    pub fn write(pattern: Pattern, start: u32, words: &mut [Word]) {
        if words.len() < STREAM_FROM {
            write_plain(pattern, start, words);
            return;
        }
        let (head, vectors, tail) = bytemuck::pod_align_to_mut::<Word, __m256i>(words);
        let mut start = write_plain(pattern, start, head);
        for vector in vectors {
            let mut values = [[0; 4]; 8];
            start = write_plain(pattern, start, &mut values);
            // SAFETY: `vector` is aligned and writable, and the fence below precedes any other use.
            unsafe { _mm256_stream_si256(vector, bytemuck::cast(values)) };
        }
        _mm_sfence();
        write_plain(pattern, start, tail);
    }

    #[target_feature(enable = "avx2")]
    pub fn matching(pattern: Pattern, start: u32, words: &[Word]) -> usize {
        matching_plain(pattern, start, words)
    }
}
