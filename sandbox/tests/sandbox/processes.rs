//! What a lane can learn of other processes, and do to them.

use sandbox::{Command, End};

use crate::fixture::{Fixture, installed};

crate::tests![
    another_lane_is_out_of_reach,
    its_own_processes_are_in_reach,
    proc_self_is_given_on_request,
    globs_hold_while_children_end,
    shared_kernel_objects_are_absent
];

fn another_lane_is_out_of_reach() {
    for lane in Fixture::on_each_kernel() {
        let exit = lane.during(&lane.shell("echo $$; exec sleep 100"), |victim| {
            for attempt in [
                "kill -9 $P",
                "kill -9 -$P",
                "kill -0 $PPID",
                "act renice $P",
                "act prlimit $P",
                "act prlimit $PPID",
                "act affinity $P",
                "cat /proc/$P/cmdline",
                "cat /proc/self/../$P/cmdline",
                "cat /proc/self/root/proc/$P/cmdline",
                "cat /proc/$PPID/environ",
                "readlink /proc/$P/cwd",
                "echo > /proc/$P/fd/1",
                "ls /proc",
            ] {
                for own_proc in [false, true] {
                    let (exit, _) = lane.run(&Command {
                        own_proc,
                        ..lane.shell(&format!("P={victim}; {attempt}"))
                    });
                    assert!(matches!(exit.end, End::Code(1 | 2)), "{attempt}: {exit:?}");
                }
            }
        });
        assert_eq!(exit.end, End::Cancelled);
    }
}

fn its_own_processes_are_in_reach() {
    for lane in Fixture::on_each_kernel() {
        let script = "set -e; sleep 100 & act renice $!; act prlimit $!; act affinity $!; kill -0 -$$; kill -9 $!; wait $!";
        assert_eq!(lane.run(&lane.shell(script)).0.end, End::Code(137));
    }
}

fn proc_self_is_given_on_request() {
    let lane = Fixture::new();
    lane.fails("cat /proc/self/comm");
    let script = "cat /proc/self/comm; head /proc/thread-self/comm; echo out > /proc/self/fd/1";
    assert_eq!(lane.output(&Command { own_proc: true, ..lane.shell(script) }), "cat\nhead\nout");
    assert_eq!(
        lane.run(&Command { own_proc: true, ..lane.shell("cat /proc/self/net/unix") }).0.end,
        End::Code(1)
    );
}

fn globs_hold_while_children_end() {
    let lane = Fixture::new();
    let script = ": > file; for _ in $(seq 1000); do : & echo f*; done | uniq";
    assert_eq!(lane.output(&Command { own_proc: true, ..lane.shell(script) }), "file");
}

fn shared_kernel_objects_are_absent() {
    if !installed("perl") {
        return;
    }
    let lane = Fixture::new();
    // The arguments are invalid, so a call that got through would fail in another way.
    let error_of =
        |call| lane.sh(&format!("perl -e 'syscall({call}, -1, -1, 0, 0, 0); print $! + 0'"));
    for call in [
        libc::SYS_io_uring_setup,
        libc::SYS_shmctl,
        libc::SYS_semctl,
        libc::SYS_msgctl,
        libc::SYS_mq_open,
        libc::SYS_keyctl,
    ] {
        assert_eq!(error_of(call), libc::ENOSYS.to_string(), "{call}");
    }
    assert_eq!(error_of(libc::SYS_unshare), libc::EPERM.to_string());
    assert_eq!(error_of(libc::SYS_dup), libc::EBADF.to_string());
}
