//! Whether a GPU drives a display, which needs memory of its own and brings a watchdog.

use std::fs;

/// Only Linux can tell without a driver; elsewhere every GPU is treated as if it did.
pub fn is_driven_by(pci: Option<&str>) -> bool {
    if !cfg!(target_os = "linux") {
        return true;
    }
    let Ok(entries) = fs::read_dir("/sys/class/drm") else { return false };
    entries.flatten().map(|entry| entry.path()).any(|connector| {
        fs::read_to_string(connector.join("status")).is_ok_and(|status| status.trim() == "connected")
            && pci.is_none_or(|pci| {
                fs::canonicalize(connector.join("device/device")).is_ok_and(|card| card.ends_with(pci))
            })
    })
}
