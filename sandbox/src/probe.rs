//! Whether this machine can confine a lane.

use std::path::Path;
use std::{fs, io, thread};

use crate::supervisor::filter;
use crate::sys;

/// The first version of Landlock that controls `truncate`.
pub(crate) const LEAST_ABI: u32 = 3;

/// What the kernel offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Support {
    pub landlock_abi: u32,
}

/// Why lanes can't be confined here, and what would mend that.
#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error(
        "Landlock is not available ({0}); use Linux 6.2 or later with landlock in its lsm= boot parameter, \
         and a container profile that allows the landlock system calls"
    )]
    NoLandlock(io::Error),
    #[error("this kernel has Landlock ABI {0}, and lanes need {LEAST_ABI}; use Linux 6.2 or later")]
    OldLandlock(u32),
    #[error(
        "a seccomp filter with a listener can't be installed ({0}); \
         run outside any other sandbox that intercepts system calls"
    )]
    NoSeccomp(io::Error),
    #[error(
        "kernel.yama.ptrace_scope is {0}, so a lane's system calls can't be checked; \
         run `sysctl kernel.yama.ptrace_scope=1`"
    )]
    Yama(u8),
    #[error(
        "/proc doesn't list a process's children; mount /proc, on a kernel built with CONFIG_PROC_CHILDREN"
    )]
    NoProc,
}

/// Checks that the kernel has all that confinement needs.
pub fn probe() -> Result<Support, Unsupported> {
    supervision()?;
    let landlock_abi = sys::landlock_abi().map_err(Unsupported::NoLandlock)?;
    if landlock_abi < LEAST_ABI {
        return Err(Unsupported::OldLandlock(landlock_abi));
    }
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if let Ok(scope @ 2..) = scope.trim().parse() {
        return Err(Unsupported::Yama(scope));
    }
    // A filter binds only the thread that installs it.
    let attempt =
        thread::Builder::new().spawn(|| sys::Listener::install(&filter::allow_all()).map(drop));
    attempt
        .and_then(|thread| thread.join().expect("installing doesn't panic"))
        .map_err(Unsupported::NoSeccomp)?;
    Ok(Support { landlock_abi })
}

/// Checks what even unconfined lanes need.
pub(crate) fn supervision() -> Result<(), Unsupported> {
    if Path::new("/proc/thread-self/children").exists() { Ok(()) } else { Err(Unsupported::NoProc) }
}
