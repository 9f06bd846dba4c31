//! Writes and verifies the pattern, by kernel for as long as the kernel earns trust.

use std::cell::{Cell, OnceCell, RefCell};

use super::pattern::Pattern;
use super::{Doubt, Phase, Rig, marks, window};
use crate::backend::{Buffer, Command, Device, Failure, Kernel, Launch, Place, Result, Slice};
use crate::bytes::{Bytes, Span};
use crate::terms::{Outcome, Proof};

/// The most that one launch of the checker covers: well short of any cliff or watchdog.
const KERNEL_WINDOW: Bytes = Bytes::gib(1);
/// The last window is small, because it is compared a second time with a mismatch planted.
const LAST_WINDOW: Bytes = Bytes::kib(64);
const WORD: Bytes = Bytes(4);
/// Words compared, words that differ, and the first of those, as a launch must find them.
const EMPTY_TALLY: [u32; 4] = [0, 0, u32::MAX, 0];

/// The state of a device's kernels.
#[derive(Default)]
pub struct Kernels {
    /// Where `pattern_compare` counts. It exists once the kernels are loaded.
    tally: OnceCell<Result<Buffer>>,
    warmed: [Cell<bool>; Kernel::ALL.len()],
    /// Whether the current trial may check by kernel.
    pub trusted: Cell<bool>,
    pub doubt: RefCell<Option<Doubt>>,
}

/// A launch over all of `slices[0]`, with enough groups to fill a GPU and to keep each thread's
/// loop short.
pub fn launch<'a>(kernel: Kernel, slices: [Slice<'a>; 3], params: [u32; 3]) -> Launch<'a> {
    let Slice { offset, len, .. } = slices[0];
    let groups = (len.0 / Bytes::kib(256).0).clamp(1, 2048).max(len.0 / Bytes::mib(2).0).min(65535);
    Launch {
        kernel,
        slices,
        words: len.0 / 4,
        first: offset.0 / 4,
        params,
        groups: u32::try_from(groups).unwrap_or(1),
    }
}

impl Rig {
    /// Builds `kernel` and runs it once on nothing, since some drivers compile at the first launch.
    pub(super) fn ready(&self, kernel: Kernel) -> Result<&Buffer> {
        let device: &dyn Device = &*self.device;
        let cold = !self.kernels.warmed[kernel as usize].replace(true);
        let resume = cold.then(|| self.enter(Phase::Build));
        let tally = self.kernels.tally.get_or_init(|| {
            device.load_kernels().map_err(|failure| match failure.outcome {
                Outcome::Refused => Failure::unsupported(failure.detail),
                _ => failure,
            })?;
            device.alloc_counters(Bytes::PAGE)
        });
        let tally = tally.as_ref().map_err(Clone::clone)?;
        if let Some(phase) = resume {
            let idle =
                Launch { words: 0, ..launch(kernel, [tally.slice(Span::first(marks::MARK)); 3], [4; 3]) };
            device.run(&[&[Command::Launch(idle)]])?;
            self.enter(phase);
        }
        Ok(tally)
    }

    fn kernel_window(&self) -> Bytes {
        KERNEL_WINDOW.min(self.adapter.claims.binding())
    }

    /// The windows over the whole words of `len` bytes, and the bytes that they leave.
    fn windows(&self, len: Bytes) -> (Vec<Span>, Span) {
        let words = len.round_down(WORD);
        let last = (words - WORD).round_down(LAST_WINDOW);
        let mut windows: Vec<_> = Span::first(last).chunks(self.kernel_window()).collect();
        windows.push(Span::new(last, words - last));
        (windows, Span::new(words, len - words))
    }

    pub(super) fn distrust(&self, corrupt: bool, detail: String) {
        self.kernels.trusted.set(false);
        self.kernels.doubt.borrow_mut().get_or_insert(Doubt { corrupt, detail });
    }

    /// Runs `work` if kernels may check this buffer. `None` means that the host must do it.
    fn by_kernel<T>(
        &self,
        buffer: &Buffer,
        len: Bytes,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.kernels.trusted.get()
            || buffer.is_mapped()
            || buffer.place() != Place::Device
            || len < LAST_WINDOW
        {
            return Ok(None);
        }
        let resume = self.enter(Phase::Checker);
        let done = match work() {
            Ok(value) => Some(value),
            Err(failure) if failure.outcome == Outcome::DeviceLost => return Err(failure),
            Err(failure) => {
                self.distrust(failure.outcome == Outcome::Corrupt, failure.detail);
                None
            }
        };
        self.enter(resume);
        Ok(done)
    }

    /// Writes the pattern over the first `len` bytes, or over their marks. Says if a kernel did it.
    pub(super) fn lay(&self, buffer: &Buffer, len: Bytes, pattern: Pattern, proof: Proof) -> Result<bool> {
        let device = &*self.device;
        if proof == Proof::Sparse {
            return window::put(device, buffer, &marks::within(len), pattern).map(|()| false);
        }
        let (windows, rest) = self.windows(len);
        let by_kernel = self.by_kernel(buffer, len, || self.write_windows(buffer, windows, pattern))?;
        window::put(device, buffer, &[if by_kernel.is_some() { rest } else { Span::first(len) }], pattern)?;
        Ok(by_kernel.is_some())
    }

    fn write_windows(
        &self,
        buffer: &Buffer,
        windows: impl IntoIterator<Item = Span>,
        pattern: Pattern,
    ) -> Result<()> {
        self.ready(Kernel::Write)?;
        windows.into_iter().try_for_each(|span| {
            let write = launch(Kernel::Write, [buffer.slice(span); 3], pattern.params());
            self.device.run(&[&[Command::Launch(write)]]).map(drop)
        })
    }

    /// Writes to the fresh RAM from `start` to `end` on all cores, if there is a way to, and says
    /// whether there was. A driver's copy or fill would touch it on one, which takes far longer.
    pub(super) fn touch_up(&self, buffer: &Buffer, start: Bytes, end: Bytes) -> Result<bool> {
        let start = start.round_up(LAST_WINDOW);
        let fresh = Span::new(start, end.round_down(WORD) - start);
        if buffer.is_mapped() && start < end {
            return window::put(&*self.device, buffer, &[fresh], Pattern::fresh()).map(|()| true);
        }
        let write = || self.write_windows(buffer, fresh.chunks(self.kernel_window()), Pattern::fresh());
        Ok(self.by_kernel(buffer, fresh.len, write)?.is_some())
    }

    /// The first byte of the first `len`, or of their marks, that differs from the pattern.
    pub(super) fn inspect(
        &self,
        buffer: &Buffer,
        len: Bytes,
        pattern: Pattern,
        proof: Proof,
    ) -> Result<Option<Bytes>> {
        let device = &*self.device;
        // The host goes first: an error that the last command left behind must not fall on the kernel.
        let marked = window::mismatch(device, buffer, &marks::within(len), pattern)?;
        if proof == Proof::Sparse {
            return Ok(marked);
        }
        // The marks include the last bytes, which are all that the kernel's words leave out.
        let found = match self.by_kernel(buffer, len, || self.compare(buffer, len, pattern))? {
            Some(found) => found,
            None => window::mismatch(device, buffer, &[Span::first(len)], pattern)?,
        };
        Ok(found.into_iter().chain(marked).min())
    }

    fn compare(&self, buffer: &Buffer, len: Bytes, pattern: Pattern) -> Result<Option<Bytes>> {
        let device = &*self.device;
        let (windows, _) = self.windows(len);
        for span in &windows {
            if let Some(word) = self.compare_window(buffer, *span, pattern)? {
                let confirmed = window::mismatch(device, buffer, &[Span::new(word, WORD)], pattern)?;
                return confirmed
                    .map(Some)
                    .ok_or_else(|| wrong(format!("saw a mismatch at {} that is not there", word.0)));
            }
        }
        if let Some(last) = windows.last() {
            let planted = Span::new(last.end() - WORD, WORD);
            window::put(device, buffer, &[planted], pattern.complement())?;
            let caught = self.compare_window(buffer, *last, pattern);
            window::put(device, buffer, &[planted], pattern)?;
            if caught? != Some(planted.offset) {
                return Err(wrong(format!("missed a mismatch planted at {}", planted.offset.0)));
            }
        }
        Ok(None)
    }

    /// The offset of the first word that the kernel finds wrong.
    fn compare_window(&self, buffer: &Buffer, span: Span, pattern: Pattern) -> Result<Option<Bytes>> {
        let tally = self.ready(Kernel::Compare)?;
        let place = Span::first(Bytes::from_usize(size_of_val(&EMPTY_TALLY)));
        let mut counts = EMPTY_TALLY;
        self.device.write(tally, &[place], bytemuck::bytes_of(&counts))?;
        let slices = [buffer.slice(span), tally.slice(place), tally.slice(place)];
        let compare = launch(Kernel::Compare, slices, pattern.params());
        self.device.run(&[&[Command::Launch(compare)]])?;
        self.device.read(tally, &[place], bytemuck::bytes_of_mut(&mut counts))?;
        match counts.map(u64::from) {
            [compared, ..] if compared != compare.words => {
                Err(wrong(format!("compared {compared} of {} words at {}", compare.words, span.offset.0)))
            }
            [_, 0, ..] => Ok(None),
            [_, _, first, _] if first < compare.words => Ok(Some(span.offset + WORD * first)),
            _ => Err(wrong(format!("placed a mismatch outside its window at {}", span.offset.0))),
        }
    }
}

fn wrong(what: String) -> Failure {
    Failure::new(Outcome::Corrupt, format!("the checking kernel {what}"))
}
