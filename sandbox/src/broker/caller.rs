//! A thread that waits in a system call: its arguments, memory and descriptors.
//!
//! All is reached through `/proc`, since containers forbid `pidfd_getfd` and `process_vm_readv`.

use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno, Result, pread, pwrite};

use super::Answer;
use crate::sys::Listener;

const PATH_MAX: usize = 4096;

#[derive(Clone)]
pub(super) struct Caller {
    pub call: libc::c_long,
    pub thread: u32,
    pub args: [u64; 6],
    id: u64,
    listener: Arc<Listener>,
}

impl Caller {
    pub fn new(listener: &Arc<Listener>, call: &libc::seccomp_notif) -> Self {
        Self {
            call: call.data.nr.into(),
            thread: call.pid,
            args: call.data.args,
            id: call.id,
            listener: Arc::clone(listener),
        }
    }

    /// An argument of C's type `int`.
    #[expect(clippy::cast_possible_truncation, reason = "the kernel ignores the upper half too")]
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    pub fn has_flag(&self, index: usize, flag: i32) -> bool {
        self.int(index) & flag != 0
    }

    /// The `length` bytes that an argument points to.
    pub fn bytes(&self, index: usize, length: usize) -> Result<Vec<u8>> {
        Some(self.read(index, length)?).filter(|bytes| bytes.len() == length).ok_or(Errno::FAULT)
    }

    /// The C string that an argument points to.
    pub fn text(&self, index: usize) -> Result<Vec<u8>> {
        let mut bytes = self.read(index, PATH_MAX)?;
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).ok_or(Errno::NAMETOOLONG)?);
        Ok(bytes)
    }

    pub fn write(&self, index: usize, bytes: &[u8]) -> Result<()> {
        let written = pwrite(self.open("mem", OFlags::WRONLY)?, bytes, self.args[index]);
        if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
    }

    /// A handle on what the caller's `descriptor` refers to.
    pub fn file(&self, descriptor: RawFd) -> Result<OwnedFd> {
        let name = if descriptor == libc::AT_FDCWD {
            "cwd".to_owned()
        } else {
            format!("fd/{descriptor}")
        };
        self.open(&name, OFlags::PATH)
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    /// A handle on what `path` means to the caller, starting from its descriptor `folder`.
    pub fn resolve(&self, folder: RawFd, path: &[u8], follow: bool) -> Result<OwnedFd> {
        // C libraries name an open file so, and here it would mean one of the supervisor's.
        let number = path
            .strip_prefix(b"/proc/self/fd/")
            .and_then(|rest| str::from_utf8(rest).ok()?.parse().ok());
        if let (Some(descriptor), true) = (number, follow) {
            return self.file(descriptor);
        }
        let start = (!path.starts_with(b"/")).then(|| self.file(folder)).transpose()?;
        let flags = OFlags::PATH
            | OFlags::CLOEXEC
            | if follow { OFlags::empty() } else { OFlags::NOFOLLOW };
        fs::openat2(
            start.as_ref().map_or(CWD, AsFd::as_fd),
            path,
            flags,
            Mode::empty(),
            ResolveFlags::NO_MAGICLINKS,
        )
    }

    /// Copies `file` into the caller's descriptors, and returns its number there.
    pub fn give(&self, file: impl AsFd, close_on_exec: bool) -> Result<RawFd> {
        self.listener.give(self.id, file.as_fd(), close_on_exec)
    }

    pub fn respond(&self, answer: Result<Answer>) {
        const CONTINUE: u32 = 1;
        let (val, error, flags) = match answer {
            Ok(Answer::Return(value)) => (value.into(), 0, 0),
            Ok(Answer::Proceed) => (0, 0, CONTINUE),
            Ok(Answer::Later) => return,
            Err(error) => (0, -error.raw_os_error(), 0),
        };
        self.listener.respond(libc::seccomp_notif_resp { id: self.id, val, error, flags });
    }

    /// Opens an entry of the caller's folder in `/proc`.
    pub fn open(&self, name: &str, flags: OFlags) -> Result<OwnedFd> {
        self.open_of(self.thread.into(), name, flags)
    }

    /// The same, by the id of the caller or of its process.
    pub fn open_of(&self, id: u64, name: &str, flags: OFlags) -> Result<OwnedFd> {
        let file = fs::open(format!("/proc/{id}/{name}"), flags | OFlags::CLOEXEC, Mode::empty())?;
        self.listener.still_waiting(self.id)?;
        Ok(file)
    }

    /// Reads up to `most` bytes, stopping where the caller's memory does.
    fn read(&self, index: usize, most: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = pread(self.open("mem", OFlags::RDONLY)?, &mut bytes[..], self.args[index])
            .map_err(|_| Errno::FAULT)?;
        bytes.truncate(length);
        Ok(bytes)
    }
}
