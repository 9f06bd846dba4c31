//! The host's own access to a buffer: direct where it is mapped, otherwise through small windows.

use super::pattern::Pattern;
use crate::backend::{Buffer, Device, Result, WINDOW, packed};
use crate::bytes::{Bytes, Span};
use crate::machine::threads;

/// Groups `spans` into batches that each fit in one window.
fn batches(spans: &[Span]) -> impl Iterator<Item = (Vec<Span>, Bytes)> {
    let mut pieces = spans.iter().flat_map(|span| span.chunks(WINDOW)).peekable();
    std::iter::from_fn(move || {
        let (mut batch, mut len) = (Vec::new(), Bytes::ZERO);
        while let Some(piece) = pieces.next_if(|piece| len + piece.len <= WINDOW) {
            len = len + piece.len;
            batch.push(piece);
        }
        (!batch.is_empty()).then_some((batch, len))
    })
}

pub fn put(device: &dyn Device, buffer: &Buffer, spans: &[Span], pattern: Pattern) -> Result<()> {
    let direct = buffer.with_bytes(|bytes| {
        for span in spans {
            threads::split(&mut bytes[span.range()], |at, part| {
                pattern.write(span.offset + Bytes::from_usize(at), part)
            });
        }
    });
    if direct.is_some() {
        return Ok(());
    }
    let mut data = Vec::new();
    batches(spans).try_for_each(|(batch, len)| {
        data.resize(len.usize(), 0);
        packed(&batch).for_each(|(span, at)| pattern.write(span.offset, &mut data[at.range()]));
        device.write(buffer, &batch, &data)
    })
}

/// The offset of the first byte in `spans` that differs from `pattern`.
pub fn mismatch(
    device: &dyn Device,
    buffer: &Buffer,
    spans: &[Span],
    pattern: Pattern,
) -> Result<Option<Bytes>> {
    let direct = buffer.with_bytes(|bytes| {
        spans.iter().find_map(|span| {
            let compare = |at, part: &mut [u8]| pattern.mismatch(span.offset + Bytes::from_usize(at), part);
            threads::split(&mut bytes[span.range()], compare).into_iter().flatten().next()
        })
    });
    if let Some(found) = direct {
        return Ok(found);
    }
    let mut data = Vec::new();
    for (batch, len) in batches(spans) {
        data.resize(len.usize(), 0);
        // A read that does nothing must not pass.
        packed(&batch).for_each(|(span, at)| pattern.complement().write(span.offset, &mut data[at.range()]));
        device.read(buffer, &batch, &mut data)?;
        if let Some(bad) =
            packed(&batch).find_map(|(span, at)| pattern.mismatch(span.offset, &data[at.range()]))
        {
            return Ok(Some(bad));
        }
    }
    Ok(None)
}

/// The contents of a span of at most one window.
pub fn get(device: &dyn Device, buffer: &Buffer, span: Span) -> Result<Vec<u8>> {
    if let Some(bytes) = buffer.with_bytes(|bytes| bytes[span.range()].to_vec()) {
        return Ok(bytes);
    }
    let mut data = vec![0; span.len.usize()];
    device.read(buffer, &[span], &mut data).map(|()| data)
}

/// Says what kind of damage begins at `bad` in the first `len` bytes.
pub fn diagnose(
    device: &dyn Device,
    buffer: &Buffer,
    len: Bytes,
    pattern: Pattern,
    bad: Bytes,
) -> Result<String> {
    let start = bad.round_down(Bytes(4));
    let span = Span::new(start, Bytes(64).min(len - start));
    let (seen, mut expected) = (get(device, buffer, span)?, vec![0; span.len.usize()]);
    pattern.write(start, &mut expected);
    if let Some(origin) = pattern.origin(&seen, buffer.size()).filter(|origin| *origin != start) {
        return Ok(format!(
            "wrapped: first bad byte at {}, which holds the data of offset {}",
            bad.0, origin.0
        ));
    }
    let flips: Vec<_> = seen
        .iter()
        .zip(&expected)
        .skip((bad - start).usize())
        .map(|(seen, expected)| seen ^ expected)
        .collect();
    let mostly_wrong = flips.iter().filter(|flip| **flip != 0).count() * 2 > flips.len();
    let one_bit = flips.iter().map(|flip| flip.count_ones()).sum::<u32>() == 1;
    Ok(format!(
        "{}: first bad byte at {}",
        if mostly_wrong && !one_bit { "truncated" } else { "scattered" },
        bad.0
    ))
}
