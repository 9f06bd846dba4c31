//! The operating system's version.

/// The macOS version, the Windows version with its build, or the Linux kernel's version.
pub fn version() -> Option<String> {
    sysinfo::System::kernel_version().ok()
}

/// The name that people know the system by.
pub fn name() -> Option<String> {
    sysinfo::System::long_os_version().ok()
}
