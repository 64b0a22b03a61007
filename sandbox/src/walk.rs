//! Measures and removes folders that a lane has written, however deep and whatever their modes.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RawDir};
use rustix::io::{Errno, Result};

use crate::proc_path;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Some file systems, such as FUSE's, reach a file by its whole path and so have a longest one.
const LONG_PATH: usize = 2048;

/// Removes the folder `root` with all in it. One that is gone already is no error.
pub(crate) fn remove(root: &Path) -> Result<()> {
    let removed = match fs::rmdir(root) {
        Err(Errno::NOTEMPTY) => empty(root).and_then(|()| fs::rmdir(root)),
        other => other,
    };
    if removed == Err(Errno::NOENT) { Ok(()) } else { removed }
}

fn empty(root: &Path) -> Result<()> {
    let mut remove = Remove { root, lifted: true };
    while std::mem::take(&mut remove.lifted) {
        walk(root, &mut remove)?;
    }
    Ok(())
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
    /// Called for an open folder with a long path. True skips it.
    fn put_off(&mut self, _parent: BorrowedFd, _name: &CStr) -> bool {
        false
    }
    /// Called for each entry, after all that it holds.
    fn leave(&mut self, parent: BorrowedFd, name: &CStr, flags: AtFlags);
}

struct Remove<'a> {
    root: &'a Path,
    /// Whether a deep folder was moved up into the root, for another walk to remove.
    lifted: bool,
}

impl Visitor for Remove<'_> {
    fn open(&mut self, parent: BorrowedFd, name: &CStr) -> Result<OwnedFd> {
        let folder = fs::openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?;
        if fs::fstat(&folder)?.st_mode & 0o700 != 0o700 {
            fs::chmod(proc_path(&folder), Mode::RWXU)?;
        }
        fs::openat(folder, c".", FOLDER, Mode::empty())
    }

    fn put_off(&mut self, parent: BorrowedFd, name: &CStr) -> bool {
        let lift = |place: &Path| fs::renameat(parent, name, CWD, place).map_err(Into::into);
        let moved = tempfile::Builder::new().disable_cleanup(true).make_in(self.root, lift).is_ok();
        self.lifted |= moved;
        moved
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
    let (mut above, mut path_length) = (Vec::new(), 0);
    loop {
        if let Some(name) = level.folders_left.pop() {
            if let Ok(folder) = visitor.open(here.as_fd(), &name) {
                if path_length > LONG_PATH && visitor.put_off(here.as_fd(), &name) {
                    continue;
                }
                path_length += name.count_bytes() + 1;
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
            path_length -= level.name.count_bytes() + 1;
            level = parent;
        } else {
            return Ok(());
        }
    }
}
