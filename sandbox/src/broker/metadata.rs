//! Changes to modes, owners, times, attributes and flags, which succeed in the lane's folders alone.

use std::os::fd::OwnedFd;

use libc::c_long;
use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, IFlags, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::{Errno, Result};

use super::{Answer, Caller, DONE, Writable};
use crate::proc_path;

const XATTR_SIZE_MAX: usize = 64 << 10;

/// How a call's first arguments name its file.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    Descriptor,
    Path,
    /// A path whose last link isn't followed.
    Link,
    /// A folder and a path, with the index of the flags if there are any.
    At(Option<usize>),
}

/// What its next arguments change.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Mode,
    Owner,
    /// Two times, whose fractions are in units of this many nanoseconds; 0 if they have none.
    Times(i64),
    SetAttribute,
    RemoveAttribute,
}

pub(crate) const CALLS: &[(c_long, Naming, Change)] = &[
    (libc::SYS_fchmod, Naming::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Naming::At(None), Change::Mode),
    (SYS_FCHMODAT2, Naming::At(Some(3)), Change::Mode),
    (libc::SYS_fchown, Naming::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Naming::At(Some(4)), Change::Owner),
    (libc::SYS_utimensat, Naming::At(Some(3)), Change::Times(1)),
    (libc::SYS_setxattr, Naming::Path, Change::SetAttribute),
    (libc::SYS_lsetxattr, Naming::Link, Change::SetAttribute),
    (libc::SYS_fsetxattr, Naming::Descriptor, Change::SetAttribute),
    (libc::SYS_removexattr, Naming::Path, Change::RemoveAttribute),
    (libc::SYS_lremovexattr, Naming::Link, Change::RemoveAttribute),
    (libc::SYS_fremovexattr, Naming::Descriptor, Change::RemoveAttribute),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Link, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path, Change::Times(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path, Change::Times(1000)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At(None), Change::Times(1000)),
];

/// The same on every architecture, though `libc` lacks it for some.
const SYS_FCHMODAT2: c_long = 452;

pub(super) fn change(
    caller: &Caller,
    naming: Naming,
    change: Change,
    writable: &Writable,
) -> Result<Answer> {
    let (file, next) = match naming {
        Naming::Descriptor => (caller.file(caller.int(0))?, 1),
        Naming::Path => (caller.resolve(libc::AT_FDCWD, &caller.text(0)?, true)?, 1),
        Naming::Link => (caller.resolve(libc::AT_FDCWD, &caller.text(0)?, false)?, 1),
        Naming::At(_) if caller.args[1] == 0 && matches!(change, Change::Times(_)) => {
            (caller.file(caller.int(0))?, 2)
        }
        Naming::At(flags) => (named_at(caller, flags)?, 2),
    };
    if !writable.holds(&file) {
        return Err(Errno::PERM);
    }
    // This leads to the very file that was checked, and no further if that is a link.
    let path = proc_path(&file);
    let number = |index| caller.int(index).cast_unsigned();
    match change {
        Change::Mode => fs::chmod(path, Mode::from_raw_mode(number(next))),
        Change::Owner => {
            let id = |index| Some(number(index)).filter(|&id| id != u32::MAX);
            fs::chownat(
                file,
                c"",
                id(next).map(Uid::from_raw),
                id(next + 1).map(Gid::from_raw),
                AtFlags::EMPTY_PATH,
            )
        }
        Change::Times(unit) => {
            fs::utimensat(CWD, path, &times(caller, next, unit)?, AtFlags::empty())
        }
        Change::SetAttribute => {
            let size =
                usize::try_from(caller.args[next + 2]).ok().filter(|&size| size <= XATTR_SIZE_MAX);
            let value = caller.bytes(next + 1, size.ok_or(Errno::TOOBIG)?)?;
            fs::setxattr(
                path,
                caller.text(next)?,
                &value,
                XattrFlags::from_bits_retain(number(next + 3)),
            )
        }
        Change::RemoveAttribute => fs::removexattr(path, caller.text(next)?),
    }
    .map(|()| DONE)
}

/// `ioctl(FS_IOC_SETFLAGS)`, as `chattr` calls it.
pub(super) fn set_flags(caller: &Caller, writable: &Writable) -> Result<Answer> {
    let file = caller.file(caller.int(0))?;
    let kind = FileType::from_raw_mode(fs::fstat(&file)?.st_mode);
    if !writable.holds(&file) || !matches!(kind, FileType::RegularFile | FileType::Directory) {
        return Err(Errno::PERM);
    }
    let flags = u32::from_ne_bytes(caller.bytes(2, 4)?.as_chunks().0[0]);
    let opened = fs::open(proc_path(&file), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    fs::ioctl_setflags(opened, IFlags::from_bits_retain(flags)).map(|()| DONE)
}

fn named_at(caller: &Caller, flags: Option<usize>) -> Result<OwnedFd> {
    let has = |flag| flags.is_some_and(|index| caller.has_flag(index, flag));
    let path = caller.text(1)?;
    if path.is_empty() && has(libc::AT_EMPTY_PATH) {
        caller.file(caller.int(0))
    } else {
        caller.resolve(caller.int(0), &path, !has(libc::AT_SYMLINK_NOFOLLOW))
    }
}

fn times(caller: &Caller, index: usize, unit: i64) -> Result<Timestamps> {
    if caller.args[index] == 0 {
        let now = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW };
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let words_each = if unit == 0 { 1 } else { 2 };
    let bytes = caller.bytes(index, 2 * words_each * size_of::<i64>())?;
    let word = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
    let time = |first| Timespec {
        tv_sec: word(first),
        tv_nsec: word(first + words_each - 1).saturating_mul(unit),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(words_each) })
}
