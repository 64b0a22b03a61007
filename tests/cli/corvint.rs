//! `--corvint`, against the stand-in in both generations, and the `seeded` and `stem` arms.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    fixture::RUN,
    support::{Desk, Ran, project},
};

fn run(desk: &Desk, flags: &str) -> Ran {
    desk.run(&format!("{RUN} --agent-command fake-agent.sh {flags}"))
}

/// Runs `test` with the stand-in at `corvint` on the desk.
fn in_both_generations(test: impl Fn(&Desk, &str)) {
    if Command::new("python3").arg("-V").output().is_err() {
        return println!("skipped: the corvint stand-in needs python3");
    }
    let source = fs::read_to_string(project("testdata/corvint-stand-in.py")).unwrap();
    for spec in ["cem/0.1", "cem/1.0"] {
        let desk = Desk::with_sample(2);
        desk.write("source", source.replace(r#"SPEC = "cem/0.1""#, &format!("SPEC = {spec:?}")));
        // Copied by another process: a file that this one had open could be "text busy".
        Ran::of(desk.program("install").args(["source", "corvint"])).exits(0);
        test(&desk, spec);
    }
}

fn lanes(report: &Value, arm: &str) -> Vec<Value> {
    report["lanes"].as_array().unwrap().iter().filter(|lane| lane["arm"] == arm).cloned().collect()
}

#[test]
fn a_binary_makes_and_replays_the_maps() {
    in_both_generations(|desk, _| {
        desk.run("select --repo sample.git --seed s --output again --limit 2 --corvint corvint")
            .exits(0);
        assert_eq!(desk.json("again/tasks.json")["tasks"], desk.json("tasks/tasks.json")["tasks"]);

        run(desk, "--corvint corvint --arms control,treatment,seeded --output report.json")
            .exits(0);
        let report = desk.json("report.json");
        assert_eq!(report["corvint"]["version"], "Corvint 0.0.0-stand-in (build 0)");
        assert_eq!(
            report["corvint"]["sha256"],
            trial::Digest::of(desk.read("corvint")).to_string()
        );
        let mapped = [lanes(&report, "treatment"), lanes(&report, "seeded")].concat();
        assert_eq!(mapped.len(), 4);
        for cem in mapped.iter().map(|lane| &lane["cem"]) {
            assert_eq!(cem["accepted"], cem["cited"], "{cem}");
            assert!(cem["counts"]["supported"] == 1 && cem["verify_ok"] == true, "{cem}");
        }
    });
}

#[test]
fn the_seeded_prompt_has_suggestions_and_is_the_same_on_any_worker() {
    in_both_generations(|desk, spec| {
        let prompts = |cache| {
            let flags =
                format!("--corvint corvint --arms control,seeded --dry-run --cache {cache}");
            run(desk, &flags).exits(0).stdout
        };
        let printed = prompts("one");
        assert_eq!(printed, prompts("two"));
        let (control, seeded) = printed.split_once("===== arm seeded").unwrap();
        for text in [spec, r#""relation":"pair","reason":"shares its stem""#] {
            assert!(seeded.contains(text) && !control.contains(text), "{text} in:\n{printed}");
        }
    });
}

#[test]
fn the_stem_arm_is_told_the_baseline_s_paths() {
    let desk = Desk::with_sample(2);
    let printed = run(&desk, "--arms control,stem --dry-run").exits(0).stdout;
    let (control, stem) = printed.split_once("===== arm stem").unwrap();
    let guess = desk.json("tasks/tasks.json")["tasks"][0]["stem_baseline"][0].clone();
    assert!(stem.contains(guess.as_str().unwrap()) && !control.contains(guess.as_str().unwrap()));
}

#[test]
fn a_missing_or_false_corvint_is_refused() {
    let desk = Desk::with_sample(2);
    run(&desk, "--arms control,seeded").exits(2).says("--corvint");
    desk.script("impostor", "exit 0");
    run(&desk, "--corvint impostor").exits(2).says("no usable corvint");
}
