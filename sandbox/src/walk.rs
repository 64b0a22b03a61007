//! Measures and removes folders that a lane has written, however deep and whatever their modes.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RawDir};
use rustix::io::{Errno, Result};

use crate::proc_path;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Removes the folder `root` with all in it. One that is gone already is no error.
pub(crate) fn remove(root: &Path) -> Result<()> {
    let removed = match fs::rmdir(root) {
        Err(Errno::NOTEMPTY) => walk(root, &mut Remove).and_then(|()| fs::rmdir(root)),
        other => other,
    };
    if removed == Err(Errno::NOENT) { Ok(()) } else { removed }
}

/// The bytes that `root` takes on disk, as far as a folder in use can be counted.
pub(crate) fn disk_usage(root: &Path) -> u64 {
    let mut measure = Measure(0);
    // A folder that moves during the walk cuts it short; the next count sees it.
    let _ = walk(root, &mut measure);
    measure.0
}

trait Visitor {
    fn open(&mut self, parent: BorrowedFd, name: &CStr) -> Result<OwnedFd>;
    /// Called for each entry, after all that it holds.
    fn leave(&mut self, parent: BorrowedFd, name: &CStr, flags: AtFlags);
}

struct Remove;

impl Visitor for Remove {
    fn open(&mut self, parent: BorrowedFd, name: &CStr) -> Result<OwnedFd> {
        let folder = fs::openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?;
        if fs::fstat(&folder)?.st_mode & 0o700 != 0o700 {
            fs::chmod(proc_path(&folder), Mode::RWXU)?;
        }
        fs::openat(folder, c".", FOLDER, Mode::empty())
    }

    fn leave(&mut self, parent: BorrowedFd, name: &CStr, flags: AtFlags) {
        // What stays makes the removal of the root fail.
        let _ = fs::unlinkat(parent, name, flags);
    }
}

struct Measure(u64);

impl Visitor for Measure {
    fn open(&mut self, parent: BorrowedFd, name: &CStr) -> Result<OwnedFd> {
        // The way back up needs the right to search the folder.
        fs::openat(
            fs::openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?,
            c".",
            FOLDER,
            Mode::empty(),
        )
    }

    fn leave(&mut self, parent: BorrowedFd, name: &CStr, _: AtFlags) {
        if let Ok(stat) = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            // An empty file counts as a block, so that inodes can't run out either.
            self.0 += (u64::try_from(stat.st_blocks).unwrap_or(0) * 512).max(4096);
        }
    }
}

/// A folder on the way down.
struct Level {
    name: CString,
    inode: u64,
    folders_left: Vec<CString>,
}

/// Visits all beneath `root`, with no recursion, long path or descriptor per level.
fn walk(root: &Path, visitor: &mut impl Visitor) -> Result<()> {
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut descend = |folder: &OwnedFd, name: CString, visitor: &mut dyn Visitor| {
        let mut folders_left = Vec::new();
        let mut entries = RawDir::new(folder, buffer.spare_capacity_mut());
        while let Some(Ok(entry)) = entries.next() {
            match (entry.file_name().to_bytes(), entry.file_type()) {
                (b"." | b"..", _) => {}
                (_, FileType::Directory | FileType::Unknown) => {
                    folders_left.push(entry.file_name().to_owned());
                }
                _ => visitor.leave(folder.as_fd(), entry.file_name(), AtFlags::empty()),
            }
        }
        fs::fstat(folder).map(|stat| Level { name, inode: stat.st_ino, folders_left })
    };
    let root = rustix::path::Arg::into_c_str(root)?.into_owned();
    let mut here = visitor.open(CWD, &root)?;
    let mut level = descend(&here, root, visitor)?;
    let mut above = Vec::new();
    loop {
        if let Some(name) = level.folders_left.pop() {
            if let Ok(folder) = visitor.open(here.as_fd(), &name) {
                here = folder;
                above.push(std::mem::replace(&mut level, descend(&here, name, visitor)?));
            } else {
                visitor.leave(here.as_fd(), &name, AtFlags::empty());
            }
        } else if let Some(parent) = above.pop() {
            here = fs::openat(&here, c"..", FOLDER, Mode::empty())?;
            if fs::fstat(&here)?.st_ino != parent.inode {
                return Err(Errno::STALE);
            }
            visitor.leave(here.as_fd(), &level.name, AtFlags::REMOVEDIR);
            level = parent;
        } else {
            return Ok(());
        }
    }
}
