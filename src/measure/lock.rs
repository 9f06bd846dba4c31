//! File locks that keep two runs from spoiling each other's figures or exhausting RAM together.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::Context;
use crate::report::Device;

/// Host RAM is shared out in this many parts, each a lock of its own.
pub const RAM_PARTS: usize = 16;

/// Released on drop, and by the system if the process dies.
#[derive(Default)]
pub struct Lock {
    _files: Vec<File>,
    _claim: Claim,
}

/// The parts of RAM that this process's own threads hold or are waiting for.
static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// GPUs of one run take turns here first, so that none counts as busy because of another.
#[derive(Default)]
struct Claim(usize);

impl Claim {
    fn take(context: &Context<'_>, parts: usize) -> Result<Self, String> {
        let add = |claimed| Some(claimed + parts).filter(|sum| *sum <= RAM_PARTS);
        while CLAIMED.try_update(Ordering::SeqCst, Ordering::SeqCst, add).is_err() {
            pause(context)?;
        }
        Ok(Self(parts))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Ordering::SeqCst);
    }
}

/// The length varies, so that two waiters do not keep getting in each other's way.
fn pause(context: &Context<'_>) -> Result<(), String> {
    std::thread::sleep(Duration::from_millis(fastrand::u64(10..50)));
    if context.is_interrupted() { Err("interrupted".to_owned()) } else { Ok(()) }
}

impl Lock {
    pub fn devices<'a>(
        context: &Context<'_>,
        devices: impl IntoIterator<Item = &'a Device>,
    ) -> Result<Self, String> {
        let devices: BTreeMap<_, _> =
            devices.into_iter().map(|device| (key(device), device.name.as_str())).collect();
        let what = devices.values().next().filter(|_| devices.len() == 1).copied().unwrap_or("the devices");
        acquire(context, &devices.keys().cloned().collect::<Vec<_>>(), devices.len(), what)
    }

    pub fn ram(context: &Context<'_>, parts: usize) -> Result<Self, String> {
        let names: Vec<_> = (0..RAM_PARTS).map(|part| format!("ram-{part}")).collect();
        let claim = Claim::take(context, parts)?;
        Ok(Self { _claim: claim, ..acquire(context, &names, parts, "host memory")? })
    }
}

/// The name of a device's lock.
pub fn key(device: &Device) -> String {
    // The address is the identity that most APIs give, but the slices of a card share it.
    let identity = &device.identity;
    let address = identity.pci.as_ref().filter(|_| !device.name.contains(" MIG "));
    let key = address.or(identity.uuid.as_ref()).or(identity.luid.as_ref()).unwrap_or(&device.name);
    "device-".chars().chain(key.chars().filter(char::is_ascii_alphanumeric).take(64)).collect()
}

/// The same for every user and job on a machine, which `TMPDIR` is not.
fn folder() -> PathBuf {
    let shared = || if cfg!(unix) { PathBuf::from("/tmp") } else { std::env::temp_dir() };
    std::env::var_os("GPUMEM_LOCK_DIR").filter(|set| !set.is_empty()).map_or_else(shared, PathBuf::from)
}

/// Reading is enough to lock, so the file may belong to another user.
fn open(path: &Path) -> io::Result<File> {
    if let Ok(_created) = OpenOptions::new().write(true).create_new(true).open(path) {
        #[cfg(unix)]
        _created.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    }
    if fs::symlink_metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::Error::other("not a plain file"))
    }
}

/// Takes `wanted` of `paths` or none, so that two waiters cannot block each other.
fn try_all(paths: &[PathBuf], wanted: usize) -> io::Result<Option<Lock>> {
    let mut held = Vec::new();
    for path in paths {
        if held.len() < wanted {
            let file = open(path)?;
            match file.try_lock() {
                Ok(()) => held.push(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
    Ok((held.len() == wanted).then_some(Lock { _files: held, ..Lock::default() }))
}

fn acquire(context: &Context<'_>, names: &[String], wanted: usize, what: &str) -> Result<Lock, String> {
    let folder = folder();
    let paths: Vec<_> = names.iter().map(|name| folder.join(format!("gpumem-{name}.lock"))).collect();
    let (start, limit, mut told) = (Instant::now(), context.settings.lock_wait, false);
    loop {
        match fs::create_dir_all(&folder).and_then(|()| try_all(&paths, wanted)) {
            Ok(Some(lock)) => return Ok(lock),
            Ok(None) => {}
            Err(error) => {
                let folder = folder.display();
                context.observer.notice(&format!(
                    "cannot lock {what} in {folder} ({error}); set GPUMEM_LOCK_DIR to a writable folder"
                ));
                return Ok(Lock::default());
            }
        }
        if start.elapsed() >= limit {
            return Err(format!(
                "busy: another gpumem run still held {what} after {} s (--lock-wait)",
                limit.as_secs_f64()
            ));
        }
        if !std::mem::replace(&mut told, true) {
            context.observer.notice(&format!(
                "waiting up to {} s for another gpumem run to release {what}",
                limit.as_secs_f64()
            ));
        }
        pause(context)?;
    }
}
