//! `cem-trial select`.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::Value;

use crate::support::{Desk, Ran, project};

fn select(desk: &Desk, flags: &str) -> Ran {
    desk.run(&format!("select --repo sample.git --seed pilot {flags}"))
}

/// The manifest and the patches of a selection.
fn contents(folder: &Path) -> BTreeMap<String, String> {
    let patches = fs::read_dir(folder.join("patches")).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: std::path::PathBuf| {
        (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap())
    };
    patches.chain([folder.join("tasks.json")]).map(read).collect()
}

fn commits(manifest: &Value) -> Vec<&Value> {
    manifest["tasks"].as_array().unwrap().iter().map(|task| &task["commit"]).collect()
}

#[test]
fn the_pilot_is_what_select_gives_today() {
    let desk = Desk::with_history();
    let ran = select(&desk, "--output out --limit 5").exits(0);
    insta::assert_snapshot!(ran.stdout, @r"
     21 commits
     -3 merges
     -1 with no parent: first commits, or the edge of a shallow clone
     -3 with fewer files than --files
    population 14, excluded 0
    selected 5 into out/tasks.json
    ");
    assert_eq!(ran.stderr, "");
    let pilot = project("testdata/pilot");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        _ = fs::remove_dir_all(&pilot);
        select(&desk, &format!("--output '{}' --limit 5", pilot.display())).exits(0);
    }
    assert_eq!(contents(&desk.path("out")), contents(&pilot), "UPDATE_DOCS=1 rewrites the pilot");
    assert_eq!(fs::read_dir(desk.path("tmp")).unwrap().count(), 0);
}

#[test]
fn the_users_settings_and_time_zone_change_no_byte() {
    let desk = Desk::with_history();
    select(&desk, "--output plain --since 2025-01-12").exits(0);
    desk.write("home/.gitconfig", "[diff]\nnoprefix = true\n[core]\nbigFileThreshold = 1\n");
    desk.write("home/.config/git/attributes", "*.sh binary\n");
    let mut command =
        desk.command("select --repo . --seed pilot --output ../odd --since 2025-01-12");
    command.current_dir(desk.path("sample.git")).env("TZ", "Etc/GMT+12");
    command.env("GIT_DIFF_OPTS", "-u9").env("GIT_DIR", "absent").env("RAYON_NUM_THREADS", "5");
    Ran::of(&mut command).exits(0);
    assert_eq!(contents(&desk.path("odd")), contents(&desk.path("plain")));
    assert_eq!(desk.json("odd/tasks.json")["population"], 10);
}

#[test]
fn a_held_out_set_shares_nothing_with_earlier_ones() {
    let desk = Desk::with_history();
    select(&desk, "--output a --limit 5").exits(0);
    select(&desk, "--output b --limit 2 --exclude a/tasks.json").exits(0);
    let ran = select(&desk, "--output c --partition heldout --exclude a/tasks.json,b/tasks.json");
    let ran = ran.exits(0).says("warning: found only 7 of the 30");
    assert!(ran.stdout.contains("population 7, excluded 7\n"), "{}", ran.stdout);
    let [a, b, c] = ["a", "b", "c"].map(|name| desk.json(&format!("{name}/tasks.json")));
    assert_eq!((&c["population"], &c["partition"]), (&7.into(), &"heldout".into()));
    assert!(commits(&c).iter().all(|id| !commits(&a).contains(id) && !commits(&b).contains(id)));
}

#[test]
fn each_refusal_names_its_cause_and_writes_nothing() {
    let desk = Desk::with_history();
    select(&desk, "--output all").exits(0);
    desk.write("none.json", r#"{"tasks": []}"#);
    desk.write("short.json", r#"{"tasks": [{"commit": "49a0484bdfc3"}]}"#);
    desk.write("foreign.json", format!(r#"{{"tasks": [{{"commit": "{}"}}]}}"#, "1".repeat(40)));
    for (flags, cause) in [
        ("--exclude absent.json", "cannot read the --exclude file absent.json"),
        ("--exclude none.json", "none.json: it has no tasks"),
        ("--exclude short.json", "is not a full 40-character lowercase commit"),
        ("--exclude ''", "--exclude has an empty file name"),
        ("--exclude foreign.json", "none of the changes that --exclude names is a candidate"),
        ("--exclude all/tasks.json", "population 0, excluded 14"),
        ("--rule v0", "-14 with no source file"),
        ("--hunks 4..9", "-14 with fewer hunks"),
        ("--gold 'a['", "\"a[\" is not a glob"),
        ("--files 9..3", "such as 3..12"),
        ("--since 2025-01-31T12:00", "YYYY-MM-DD"),
        ("--limit 0", "--limit"),
        ("--corvint absent", "--corvint"),
    ] {
        select(&desk, &format!("--output out {flags}")).exits(2).says(cause);
        assert!(!desk.path("out").exists(), "{flags}");
    }
    desk.run("select --repo home --seed s --output out").exits(2).says("not a git repository");
}

#[test]
fn a_different_manifest_is_never_overwritten() {
    let desk = Desk::with_history();
    select(&desk, "--output out --limit 3").exits(0);
    let before = contents(&desk.path("out"));
    select(&desk, "--output out --limit 3").exits(0);
    select(&desk, "--output out --limit 4").exits(2).says("belongs to a different selection");
    assert_eq!(contents(&desk.path("out")), before);
}

#[test]
fn globs_replace_the_rules_own() {
    let desk = Desk::with_history();
    select(&desk, "--output out --source lib/ --gold docs/specs/ --hunks 1..1").exits(0);
    let manifest = desk.json("out/tasks.json");
    assert_eq!(manifest["population"], 3);
    assert_eq!(manifest["tasks"][0]["source_files"], serde_json::json!(["lib/path.sh"]));
    assert_eq!(
        manifest["tasks"][0]["gold"]["paths"],
        serde_json::json!(["docs/specs/promises.md"])
    );
}
