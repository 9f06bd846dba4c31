//! How much memory a trial may hold without hurting the machine.

use crate::backend::Place;
use crate::bytes::Bytes;
use crate::machine::Ram;
use crate::report::{Stop, StopKind};
use crate::trial::Need;

/// What an open-ended search takes of host RAM at most: enough for two buffers past 4 GiB.
const OPEN_ENDED: Bytes = Bytes::gib(9);

/// What a target's buffers consume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// Memory of the device's own.
    Own,
    /// Device memory that is also host RAM.
    Shared,
    /// Host RAM alone.
    Ram,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub backing: Backing,
    /// What is free on the device.
    pub free: Bytes,
    pub drives_display: bool,
    pub ram: Ram,
    pub max_memory: Option<Bytes>,
}

/// The largest size that may be tried, and why no larger one is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bound {
    pub size: Bytes,
    pub stop: Stop,
}

impl Bound {
    pub fn new(size: Bytes, kind: StopKind, detail: impl Into<String>) -> Self {
        Self { size, stop: Stop::new(kind, None, detail) }
    }

    /// The lower of the two; this one if they are equal.
    pub fn min(self, other: impl Into<Option<Self>>) -> Self {
        other.into().filter(|other| other.size < self.size).unwrap_or(self)
    }
}

fn ram_reserve(ram: Ram) -> Bytes {
    // A small cgroup has no system inside it to protect, only the driver's own growth.
    (ram.total / 10).clamp(Bytes::gib(1), Bytes::gib(8)).min((ram.total / 4).max(Bytes::mib(128)))
}

impl Budget {
    fn device_reserve(&self) -> Bytes {
        let reserve = if self.drives_display { Bytes::gib(1) } else { Bytes::mib(256) };
        reserve.min(self.free / 2)
    }

    pub fn ram_ceiling(&self) -> Bytes {
        self.ram.available - ram_reserve(self.ram)
    }

    /// How much of `needs` is device memory, and how much is host RAM.
    pub fn shares(&self, needs: &[Need]) -> (Bytes, Bytes) {
        let sum = |on_device| {
            needs.iter().filter(|need| is_on_device(need.place) == on_device).map(|need| need.size).sum()
        };
        let (device, host): (Bytes, Bytes) = (sum(true), sum(false));
        match self.backing {
            Backing::Own => (device, host),
            Backing::Shared => (device, host + device),
            Backing::Ram => (Bytes::ZERO, host + device),
        }
    }

    /// The largest size at which one buffer in each of `places` may be held.
    pub fn largest(&self, places: &[Place], open_ended: bool) -> Bound {
        let unit: Vec<_> = places.iter().map(|place| Need { place: *place, size: Bytes(1) }).collect();
        let (on_device, in_ram) = self.shares(&unit);
        let searched = if self.backing == Backing::Shared { in_ram - on_device } else { in_ram };
        let (free, available) = (self.free, self.ram.available);
        let ceilings = [
            self.max_memory
                .map(|cap| (cap, Bytes::from_usize(places.len()), format!("--max-memory is {cap}"))),
            (open_ended && self.max_memory.is_none()).then(|| {
                (
                    OPEN_ENDED,
                    searched,
                    format!("a search takes {OPEN_ENDED} of RAM at most; --max-memory changes that"),
                )
            }),
            Some((
                free - self.device_reserve(),
                on_device,
                format!("{free} is free on the device, less {} in reserve", self.device_reserve()),
            )),
            Some((
                self.ram_ceiling(),
                in_ram,
                format!("{available} of RAM is available, less {} in reserve", ram_reserve(self.ram)),
            )),
        ];
        let bounds = ceilings.into_iter().flatten().filter(|(_, buffers, _)| buffers.0 > 0);
        bounds.fold(Bound::new(Bytes::MAX, StopKind::Budget, ""), |lowest, (ceiling, buffers, why)| {
            let each = ceiling / buffers.0;
            let step = if each > Bytes::mib(64) { Bytes::mib(1) } else { Bytes::PAGE };
            lowest.min(Bound::new(each.round_down(step), StopKind::Budget, why))
        })
    }

    /// Why a trial that has yet to take this much may not, by figures that were just read. Half
    /// of each reserve may go, so that small changes since the plan was made do not end it.
    pub fn objection(&self, (device, host): (Bytes, Bytes), free: Option<Bytes>, ram: Ram) -> Option<String> {
        if let Some(free) = free.filter(|free| device > *free - self.device_reserve() / 2) {
            return Some(format!("needs {device} more, and only {free} is free on the device now"));
        }
        (host > ram.available - ram_reserve(ram) / 2)
            .then(|| format!("needs {host} more, and only {} of RAM is available now", ram.available))
    }
}

fn is_on_device(place: Place) -> bool {
    matches!(place, Place::Device | Place::Array)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAIR: [Place; 2] = [Place::Device; 2];
    const UPLOAD: [Place; 2] = [Place::Device, Place::Pageable];

    fn budget(backing: Backing, free: u64, ram: u64) -> Budget {
        let ram = Ram { total: Bytes::gib(ram), available: Bytes::gib(ram) };
        Budget { backing, free: Bytes::gib(free), drives_display: false, ram, max_memory: None }
    }

    #[test]
    fn a_discrete_gpu_is_bound_by_its_free_memory_and_its_host_side_by_the_search_cap() {
        let card = budget(Backing::Own, 80, 128);
        assert_eq!(card.largest(&[Place::Device], true).size, Bytes::gib(80) - Bytes::mib(256));
        assert_eq!(card.largest(&UPLOAD, true).size, Bytes::gib(9));
        assert_eq!(Budget { drives_display: true, ..card }.largest(&PAIR, true).size, Bytes::gib(79) / 2);
    }

    #[test]
    fn an_integrated_gpu_is_bound_by_ram() {
        assert_eq!(budget(Backing::Shared, 64, 20).largest(&PAIR, true).size, Bytes::gib(9));
        assert_eq!(budget(Backing::Shared, 64, 40).largest(&PAIR, true).size, Bytes::gib(18));
    }

    #[test]
    fn max_memory_replaces_the_search_cap_and_never_lifts_the_ceiling() {
        let cpu = budget(Backing::Ram, 0, 20);
        assert_eq!(cpu.largest(&PAIR, true).size, Bytes::gib(9) / 2);
        assert_eq!(
            Budget { max_memory: Some(Bytes::gib(16)), ..cpu }.largest(&UPLOAD, true).size,
            Bytes::gib(8)
        );
        assert_eq!(
            Budget { max_memory: Some(Bytes::gib(99)), ..cpu }.largest(&PAIR, true).size,
            Bytes::gib(9)
        );
    }

    #[test]
    fn a_small_cgroup_leaves_room_to_measure() {
        assert_eq!(budget(Backing::Ram, 0, 1).largest(&[Place::Device], true).size, Bytes::mib(768));
    }

    #[test]
    fn memory_taken_since_the_plan_was_made_stops_a_trial() {
        let card = budget(Backing::Own, 16, 32);
        let wanted = (Bytes::gib(8), Bytes::gib(8));
        assert_eq!(card.objection(wanted, Some(card.free), card.ram), None);
        assert!(card.objection(wanted, Some(Bytes::gib(8)), card.ram).unwrap().contains("on the device"));
        assert!(
            card.objection(wanted, None, Ram { available: Bytes::gib(9), ..card.ram })
                .unwrap()
                .contains("RAM")
        );
    }
}
