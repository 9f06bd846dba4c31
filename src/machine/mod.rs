//! What the operating system says of this machine. No driver is asked.

mod cgroup;
pub mod display;
pub mod environment;
pub mod os;
pub mod threads;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::bytes::Bytes;

/// The host RAM that this process may use, within its cgroup's limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ram {
    pub total: Bytes,
    /// Free or reclaimable.
    pub available: Bytes,
}

impl Ram {
    pub fn read() -> Self {
        let wanted = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        // If RAM cannot be read, none is available, and nothing is put at risk.
        let whole = System::new_with_specifics(wanted).map_or(Self::default(), |system| Self {
            total: Bytes(system.total_memory()),
            available: Bytes(system.available_memory()),
        });
        cgroup::limits().fold(whole, |ram, group| Self {
            total: ram.total.min(group.total),
            available: ram.available.min(group.available),
        })
    }
}

/// This process's resident size.
pub fn resident() -> Option<Bytes> {
    let (pid, mut system) = (sysinfo::get_current_pid().ok()?, System::new().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    system.process(pid).map(|process| Bytes(process.memory()))
}
