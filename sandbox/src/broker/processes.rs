//! Calls that name another process, which must be one of the lane's.

use libc::c_long;
use rustix::io::{Errno, Result};
use rustix::process::getpgid;

use super::{Answer, Caller};
use crate::supervisor::tree;

/// Calls that change the limits or scheduling of the process in their first argument.
pub(crate) const TUNING: [c_long; 5] = [
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setattr,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setscheduler,
];

/// Calls that signal it. They come here only where Landlock is too old to scope signals.
pub(crate) const SIGNALLING: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

pub(super) fn check(caller: &Caller) -> Result<Answer> {
    let target = caller
        .int(usize::from(matches!(caller.call, libc::SYS_setpriority | libc::SYS_ioprio_set)));
    let in_group = |member| getpgid(Some(member)).is_ok_and(|group| -group.as_raw_pid() == target);
    let own = match (caller.call, target) {
        (libc::SYS_kill, 0) => true,
        (libc::SYS_kill, ..=-2) => tree::members().into_iter().any(in_group),
        _ => tree::is_member(target),
    };
    // To a lane, no other process exists.
    if own { Ok(Answer::Proceed) } else { Err(Errno::SRCH) }
}
