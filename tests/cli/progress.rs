//! What `run` shows while it works, on a terminal and anywhere else.

use std::fs::{self, File};

use crate::{
    fixture::wait_until,
    support::{BINARY, Desk, Ran},
};

const ERASE_LINE: &str = "\x1b[2K";

#[test]
fn a_terminal_gets_a_bar_that_fills_and_makes_way_for_the_summary() {
    let desk = Desk::with_sample(2);
    if desk.program("script").arg("--version").output().is_err() {
        return println!("skipped: a terminal needs util-linux's script");
    }
    // One lane takes the turn and waits for the gate, and the other three end.
    let turn = format!("mkdir {} && {}", desk.path("turn").display(), desk.gate());
    let run = format!("stty rows 24 cols 100; exec \"$BINARY\" {}", desk.counted_run(&turn));
    let mut terminal = desk.program("script");
    terminal.args(["--quiet", "--return", "--flush", "--command", &run, "screen"]);
    terminal.envs([("BINARY", BINARY), ("TERM", "xterm")]);
    let running = desk.start_command(terminal);
    let screen =
        || String::from_utf8_lossy(&fs::read(desk.path("screen")).unwrap_or_default()).into_owned();

    let bar = format!("{}{} 3/4 lanes done, 0 errored, 1 running", "█".repeat(18), "░".repeat(6));
    wait_until("the bar is three quarters full", || screen().contains(&bar));
    desk.write("gate", "");
    running.wait().exits(0);

    let screen = screen();
    let (drawn, left) = screen.rsplit_once(ERASE_LINE).unwrap();
    assert!(drawn.contains(&bar) && !left.contains(['█', '░']), "{screen:?}");
    assert!(left.starts_with("4/4 lanes done, 0 errored, in "), "{screen:?}");
    assert!(left.contains("\x1b[1mUNCONFINED"), "{screen:?}");
}

#[test]
fn a_file_gets_plain_lines() {
    let desk = Desk::with_sample(2);
    let running = desk.start(&desk.gated_run());
    running.wait_to_say("0/4 lanes done, 0 errored, 4 running\n");
    desk.write("gate", "");
    let ran = running.wait().exits(0).says("\n4/4 lanes done, 0 errored, in ");
    assert!(!ran.stderr.contains(['\r', '\x1b']), "{}", ran.stderr);
}

#[test]
fn a_log_on_a_full_disk_costs_no_lane() {
    let desk = Desk::with_sample(2);
    let full = File::options().write(true).open("/dev/full").unwrap();
    let run = format!("{} --output r.json --log-format json", desk.counted_run(""));
    Ran::of(desk.command(&run).stderr(full)).exits(0);
    assert_eq!((desk.lanes("r.json").len(), desk.lines("calls")), (4, 4));
}
