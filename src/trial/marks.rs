//! Where a sparse check looks: the places at which a cut length or a wrapped offset shows.

use std::collections::BTreeSet;

use crate::bytes::{Bytes, Span};

pub const MARK: Bytes = Bytes(256);

/// Ascending, disjoint spans inside the first `len` bytes.
pub fn within(len: Bytes) -> Vec<Span> {
    let [signed, unsigned] = Bytes::CLIFFS.map(|cliff| cliff.0);
    let edges =
        (12..64).map(|power| 1 << power).chain((signed..len.0).step_by(Bytes(signed).usize())).chain([len.0]);
    let blocks: BTreeSet<u64> = edges
        .filter(|edge| *edge <= len.0)
        .flat_map(|edge| [edge.saturating_sub(MARK.0), edge.saturating_sub(1), edge])
        .chain((0..7).map(|part| len.0 / 7 * part))
        .filter(|at| *at < len.0)
        .flat_map(|at| [at, at % signed, at % unsigned])
        .map(|at| at / MARK.0)
        .collect();
    let mut spans: Vec<Span> = Vec::new();
    for offset in blocks.into_iter().map(|block| MARK * block) {
        let piece = MARK.min(len - offset);
        match spans.last_mut() {
            Some(last) if last.end() == offset => last.len = last.len + piece,
            _ => spans.push(Span::new(offset, piece)),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn marks_cover_the_ends_the_boundaries_and_their_own_aliases(len in prop_oneof![1..10_000u64, 1..1u64 << 37]) {
            let spans = within(Bytes(len));
            let covered = |at: u64| spans.iter().any(|span| span.offset.0 <= at && at < span.end().0);
            prop_assert!(covered(0) && covered(len - 1));
            prop_assert!(spans.is_sorted_by(|one, next| one.end() < next.offset));
            prop_assert_eq!(spans.last().unwrap().end().0, len);
            prop_assert!((1 << 31..len).step_by(1 << 31).all(|edge| covered(edge - 1) && covered(edge)));
            prop_assert!(spans.iter().all(|span| covered(span.offset.0 % (1 << 31)) && covered(span.offset.0 % (1 << 32))));
        }
    }
}
