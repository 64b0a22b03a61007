//! `score`.

use std::{fs, os::unix::fs::symlink};

use crate::{reports, support::Desk};

#[test]
fn a_report_comes_back_byte_for_byte() {
    let desk = Desk::new();
    for report in [reports::review(), reports::implement()] {
        desk.report("report.json", &report);
        assert!(desk.run("score --report report.json").exits(0).stdout == desk.read("report.json"));
    }
}

#[test]
fn a_reformatted_report_is_restored_in_place_through_a_link() {
    let desk = Desk::new();
    desk.report("report.json", &reports::review());
    let original = desk.read("report.json");
    desk.write(
        "report.json",
        format!("\u{feff}{:#}", desk.json("report.json")).replace('\n', "\r\n"),
    );
    symlink("report.json", desk.path("link")).unwrap();
    desk.run("score --report link --output link").exits(0);
    assert!(desk.read("report.json") == original);
    assert!(fs::symlink_metadata(desk.path("link")).unwrap().is_symlink());
}

#[test]
fn an_invalid_report_is_written_and_exits_1() {
    let desk = Desk::new();
    desk.marked_up_report("report.json");
    desk.run("score --report report.json --output out.json").exits(1).says("1 of 2 pairs");
    assert!(desk.read("out.json") == desk.read("report.json"));
}

#[test]
fn a_refusal_names_the_file_and_writes_nothing() {
    let desk = Desk::new();
    desk.report("report.json", &reports::review());
    desk.write("cut.json", &desk.read("report.json")[..5000]);
    desk.write("out.json", "kept");
    desk.run("score --report cut.json --output out.json")
        .exits(2)
        .says("cut.json: it is not a whole");
    desk.run("score --report none.json").exits(2).says("can't read the report none.json");
    desk.run("score --report report.json --output no/out.json").exits(2).says("no/out.json");
    assert_eq!(desk.read("out.json"), "kept");
}
