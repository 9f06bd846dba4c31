//! Turns a device's timestamps into times. The counter may have only 32 bits, and then wraps
//! every few minutes.

use std::time::Duration;

use crate::backend::Stamps;

#[derive(Clone, Copy)]
pub struct Clock {
    mask: u64,
    ticks_per_second: u64,
}

impl Clock {
    /// `None` for a device without timestamps.
    pub fn new(valid_bits: u32, ticks_per_second: u64) -> Option<Self> {
        // A driver older than version 1.2 of the API answers in nanoseconds per tick.
        let plausible = ticks_per_second >= 10_000;
        (valid_bits > 0 && plausible)
            .then(|| Self { mask: u64::MAX >> 64u32.saturating_sub(valid_bits), ticks_per_second })
    }

    /// Counts from a moment well before `near`, since another queue may have begun earlier.
    pub fn stamps(self, near: u64, [start, end]: [u64; 2]) -> Stamps {
        let origin = near.wrapping_sub((self.mask / 2).min(self.ticks_per_second.saturating_mul(3600)));
        let since_origin = self.between(origin, start);
        since_origin..since_origin.saturating_add(self.between(start, end))
    }

    fn between(self, start: u64, end: u64) -> Duration {
        let ticks = u128::from(end.wrapping_sub(start) & self.mask);
        let nanoseconds = ticks * 1_000_000_000 / u128::from(self.ticks_per_second);
        Duration::from_nanos(u64::try_from(nanoseconds).unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_keep_their_order_and_length_when_the_counter_wraps() {
        for (bits, last) in [(32, u64::from(u32::MAX)), (64, u64::MAX)] {
            let clock = Clock::new(bits, 1_000_000).unwrap();
            let (later, earlier) = (clock.stamps(5, [5, 25]), clock.stamps(5, [last - 9, 10]));
            assert_eq!(later.end - later.start, Duration::from_micros(20));
            assert_eq!(earlier.end - earlier.start, Duration::from_micros(20));
            assert_eq!(later.start - earlier.start, Duration::from_micros(15));
        }
    }

    #[test]
    fn a_device_without_a_usable_timer_has_no_clock() {
        assert!(Clock::new(0, 19_200_000).is_none());
        assert!(Clock::new(32, 52).is_none());
    }
}
