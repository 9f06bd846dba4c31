//! The test pattern: a function of the 64-bit offset and a seed. `probes/README.md` defines it.

use serde::{Deserialize, Serialize};

use super::vector;
use crate::bytes::Bytes;

pub(super) const LOW_STEP: u32 = 0x9E37_79B1;
const HIGH_STEP: u32 = 0x7F4A_7C15;
/// The distance at which the high half of a word's position changes.
const EPOCH: u64 = 4 << 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern {
    pub(super) add: u32,
    pub(super) multiply: u32,
    pub(super) flip: u32,
}

impl Pattern {
    pub fn fresh() -> Self {
        Self { add: fastrand::u32(..), multiply: fastrand::u32(..) | 1, flip: fastrand::u32(..) }
    }

    /// What a fill leaves.
    pub fn constant(byte: u8) -> Self {
        Self { add: 0, multiply: 0, flip: u32::from_ne_bytes([byte; 4]) }
    }

    /// The pattern that differs from this one in every bit.
    pub fn complement(self) -> Self {
        Self { flip: !self.flip, ..self }
    }

    pub fn params(self) -> [u32; 3] {
        [self.add, self.multiply, self.flip]
    }

    /// The input of [`Self::mix`] for the word that holds `offset`.
    fn start(self, offset: u64) -> u32 {
        let [low, high]: [u32; 2] = bytemuck::cast((offset / 4).to_le());
        low.wrapping_mul(LOW_STEP).wrapping_add(high.wrapping_mul(HIGH_STEP)).wrapping_add(self.add)
    }

    #[inline(always)]
    pub(super) fn mix(self, x: u32) -> u32 {
        (x ^ (x >> 16)).wrapping_mul(self.multiply) ^ self.flip
    }

    fn byte(self, offset: u64) -> u8 {
        self.mix(self.start(offset)).to_le_bytes()[Bytes(offset % 4).usize()]
    }

    /// Cuts `len` bytes at `offset` into runs of whole words with one high half, and single bytes.
    fn runs(offset: Bytes, len: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (at, left) = (offset.0 + done as u64, len - done);
            let run = match left {
                0 => return None,
                4.. if at.is_multiple_of(4) => (left - left % 4).min(Bytes(EPOCH - at % EPOCH).usize()),
                _ => 1,
            };
            done += run;
            Some((at, done - run..done))
        })
    }

    /// Fills `bytes`, which lie at `offset` in their buffer.
    pub fn write(self, offset: Bytes, bytes: &mut [u8]) {
        for (at, run) in Self::runs(offset, bytes.len()) {
            match &mut bytes[run] {
                [byte] => *byte = self.byte(at),
                words => vector::write(self, self.start(at), words.as_chunks_mut().0),
            }
        }
    }

    /// The offset of the first of `bytes`, which lie at `offset`, that differs from the pattern.
    pub fn mismatch(self, offset: Bytes, bytes: &[u8]) -> Option<Bytes> {
        Self::runs(offset, bytes.len()).find_map(|(at, run)| {
            let run = &bytes[run];
            let good = 4 * vector::matching(self, self.start(at), run.as_chunks().0);
            (at + good as u64..)
                .zip(&run[good..])
                .find(|(at, byte)| self.byte(*at) != **byte)
                .map(|(at, _)| Bytes(at))
        })
    }

    /// The offset below `end` that these words of the pattern belong at, if there is one.
    pub fn origin(self, words: &[u8], end: Bytes) -> Option<Bytes> {
        let word =
            u32::from_le_bytes(*words.first_chunk().filter(|_| self.multiply != 0 && words.len() >= 8)?);
        let mixed = (word ^ self.flip).wrapping_mul(inverse(self.multiply));
        let start = mixed ^ (mixed >> 16);
        (0..end.0).step_by(Bytes(EPOCH).usize()).find_map(|epoch| {
            let low = start.wrapping_sub(self.start(epoch)).wrapping_mul(inverse(LOW_STEP));
            let offset = Bytes(epoch + 4 * u64::from(low));
            (offset < end && self.mismatch(offset, words).is_none()).then_some(offset)
        })
    }
}

/// The inverse of an odd number modulo 2^32. Each round of Newton's method doubles the good bits.
fn inverse(odd: u32) -> u32 {
    (0..4).fold(odd, |guess, _| guess.wrapping_mul(2u32.wrapping_sub(odd.wrapping_mul(guess))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn patterns() -> impl Strategy<Value = Pattern> {
        any::<[u32; 3]>().prop_map(|[add, multiply, flip]| Pattern { add, multiply: multiply | 1, flip })
    }

    /// Anywhere, but mostly just below a point where 32 bits run out.
    fn offsets() -> impl Strategy<Value = Bytes> {
        prop_oneof![0..1u64 << 40, (31..36u32, 0..600u64).prop_map(|(power, gap)| (1 << power) - gap)]
            .prop_map(Bytes)
    }

    fn written(pattern: Pattern, offset: Bytes, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        pattern.write(offset, &mut bytes);
        bytes
    }

    #[test]
    fn the_pattern_is_the_one_that_kernels_are_specified_to_write() {
        let pattern = Pattern { add: 7, multiply: 0x85EB_CA6B, flip: 0x1234_5678 };
        let x = 5u32.wrapping_mul(0x9E37_79B1).wrapping_add(3u32.wrapping_mul(0x7F4A_7C15)).wrapping_add(7);
        let word = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B) ^ 0x1234_5678;
        assert_eq!(written(pattern, Bytes(4 * ((3 << 32) + 5)), 4), word.to_le_bytes());
        assert_eq!(written(Pattern::constant(0xA5), Bytes(3), 9), [0xA5; 9]);
    }

    #[test]
    fn a_block_too_large_for_the_cache_is_written_exactly_at_any_alignment() {
        let pattern = Pattern { add: 1, multiply: 3, flip: 5 };
        let mut bytes = vec![0; (9 << 20) + 64];
        for skew in [0, 1, 4, 20] {
            let block = &mut bytes[skew..skew + (9 << 20) + 12];
            pattern.write(Bytes(8), block);
            assert!((8..).zip(&*block).all(|(at, byte)| pattern.byte(at) == *byte));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_byte_depends_only_on_its_offset(pattern in patterns(), offset in offsets(), len in 0..3000usize) {
            let bytes = written(pattern, offset, len);
            prop_assert!((offset.0..).zip(&bytes).all(|(at, byte)| pattern.byte(at) == *byte));
            prop_assert_eq!(pattern.mismatch(offset, &bytes), None);
        }

        #[test]
        fn one_flipped_bit_is_found_where_it_is(pattern in patterns(), offset in offsets(), len in 1..9000usize, at: prop::sample::Index, bit in 0..8u8) {
            let (mut bytes, at) = (written(pattern, offset, len), at.index(len));
            bytes[at] ^= 1u8 << bit;
            prop_assert_eq!(pattern.mismatch(offset, &bytes), Some(offset + Bytes::from_usize(at)));
        }

        #[test]
        fn the_complement_differs_in_every_bit(pattern in patterns(), offset in offsets()) {
            let (one, other) = (written(pattern, offset, 99), written(pattern.complement(), offset, 99));
            prop_assert!(one.iter().zip(&other).all(|(one, other)| one ^ other == 0xFF));
        }

        #[test]
        fn data_from_a_wrapped_offset_fails_and_is_traced(pattern in patterns(), offset in offsets(), power in 2..38u32) {
            let offset = offset.round_down(Bytes(4));
            let far = offset + Bytes(1 << power);
            let bytes = written(pattern, far, 64);
            prop_assert!(pattern.mismatch(offset, &bytes).is_some_and(|bad| bad < offset + Bytes(4)));
            let origin = pattern.origin(&bytes, far + Bytes(64)).unwrap();
            prop_assert!(origin == far || far.0 >= EPOCH);
        }
    }
}
