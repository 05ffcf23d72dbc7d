//! Which files have been read, so that no output replaces one.
//!
//! Directories and workloads name files that no flag does, so the record is kept where files are opened.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A regular file, under whatever name or link it is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    device: u64,
    inode: u64,
}

fn read_so_far() -> MutexGuard<'static, BTreeSet<FileId>> {
    static READ: Mutex<BTreeSet<FileId>> = Mutex::new(BTreeSet::new());
    READ.lock().unwrap_or_else(PoisonError::into_inner)
}

impl FileId {
    /// `None` where there is nothing, or only a folder, a pipe or a device.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|found| found.is_file())?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }

    /// Whether this process has taken input from it.
    pub fn was_read(self) -> bool {
        read_so_far().contains(&self)
    }
}

/// Notes that a file is read; `-` is standard input, which may be a file too.
pub(super) fn record(path: &Path) {
    let stdin = Path::new("/dev/stdin");
    read_so_far().extend(FileId::of(if path == "-" { stdin } else { path }));
}
