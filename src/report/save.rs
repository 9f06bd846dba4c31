//! Writes a result file so that it is either whole or untouched.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A path that was writable when it was checked.
#[derive(Debug)]
pub struct Destination {
    path: PathBuf,
    /// A device or pipe, such as `/dev/stdout`, which must be written and never replaced.
    special: bool,
}

impl Destination {
    /// Fails now, before anything is measured, if writing would fail later.
    pub fn check(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(fs::Metadata::is_dir)
            || path.to_string_lossy().ends_with(std::path::is_separator)
        {
            return Err(io::Error::other("it is a directory"));
        }
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self { path: path.to_owned(), special: true });
        }
        if existing.is_some() {
            fs::OpenOptions::new().append(true).open(path)?;
        }
        // Through a link, the file that it points to is replaced and the link stays.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let destination = Self { path, special: false };
        destination.stage().map(|_| destination)
    }

    /// A dot file beside the destination, which collectors that watch the folder ignore.
    fn stage(&self) -> io::Result<tempfile::NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        if !folder.is_dir() {
            return Err(io::Error::other(format!("there is no folder {}", folder.display())));
        }
        // Opened by hand to get the permissions of any new file, not those of a private one.
        tempfile::Builder::new()
            .prefix(".gpumem-")
            .make_in(folder, |path| fs::OpenOptions::new().write(true).create_new(true).open(path))
    }

    pub fn write(&self, contents: &[u8]) -> io::Result<()> {
        if self.special {
            return fs::OpenOptions::new().append(true).open(&self.path)?.write_all(contents);
        }
        let mut file = self.stage()?;
        file.write_all(contents)?;
        if let Ok(old) = fs::metadata(&self.path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_all()?;
        file.persist(&self.path).map(drop).map_err(|failed| failed.error)
    }
}
