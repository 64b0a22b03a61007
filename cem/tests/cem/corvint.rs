//! Driving a corvint binary, against the stand-in in both generations.

use std::{fs, path::Path, process::Command, thread};

use cem::{Counts, Engine};
use tempfile::TempDir;

use crate::repository::{Repository, citation};

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/corvint-stand-in.py");

/// Runs `test` on the stand-in for each generation, and sees that it leaves nothing behind.
fn in_both_generations(test: impl Fn(&Engine, &str)) {
    if Command::new("python3").arg("-V").output().is_err() {
        return println!("skipped: the corvint stand-in needs python3");
    }
    for spec in ["cem/0.1", "cem/1.0"] {
        let [folder, scratch] = [(); 2].map(|()| TempDir::new().unwrap());
        let binary = folder.path().join("corvint");
        // Written by another process: a file that this one held open could be "text busy".
        let script = r#"sed "s|^SPEC = .*|SPEC = '$1'|" "$2" > "$3" && chmod +x "$3""#;
        let copied =
            Command::new("sh").args(["-c", script, "sh", spec, STAND_IN]).arg(&binary).status();
        assert!(copied.unwrap().success());
        test(&Engine::corvint(&binary, scratch.path()).unwrap(), spec);
        assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
    }
}

#[test]
fn material_names_nothing_of_this_machine() {
    in_both_generations(|engine, spec| {
        assert_eq!(engine.version(), "Corvint 0.0.0-stand-in (build 0)");
        let (repository, patch) = Repository::sample();
        let prepare = |engine: &Engine| {
            let prepared = engine.prepare(repository.path(), &repository.base, patch.as_bytes());
            prepared.unwrap().material().clone()
        };
        let material = prepare(engine);
        assert_eq!(material, prepare(engine));
        assert!(material.map.contains(spec) && material.status.contains(r#""selector":4"#));
        if spec == "cem/0.1" {
            assert_eq!(material.map, prepare(&Engine::built_in()).map);
        } else {
            assert!(material.report.ends_with("Root: .\nTarget: <target>\n"));
        }
        assert_eq!(repository.git(&["status", "--porcelain", "--ignored"]), "");
    });
}

#[test]
fn lanes_replay_side_by_side() {
    in_both_generations(|engine, _| {
        let (repository, patch) = Repository::sample();
        let prepared =
            engine.prepare(repository.path(), &repository.base, patch.as_bytes()).unwrap();
        let lane = |hunks: &[&str], supported| {
            let mut citations = vec![citation("1", "new.go", "1:1"), citation("1", "a\0", "1:1")];
            citations.extend(hunks.iter().map(|hunk| citation(hunk, "a_test.go", "1:2")));
            let replay = prepared.replay(repository.path(), &citations).unwrap();
            let counts = Counts { mechanical: 0, supported, total: 4, unknown: 4 - supported };
            assert_eq!(replay.refusals, ["missing-evidence", "invalid-arguments"]);
            assert_eq!((replay.accepted, replay.counts), (supported, Some(counts)));
            assert_eq!(replay.verify_ok, Some(true));
        };
        thread::scope(|scope| {
            scope.spawn(|| lane(&["1"], 1));
            lane(&["2", "3"], 2);
        });

        let crashed = prepared.replay(repository.path(), &[citation("1", "crash", "1:1")]).unwrap();
        assert_eq!(crashed.refusals, ["corvint-failed"]);
        assert_eq!((crashed.counts, crashed.verify_ok), (None, None));
    });
}

#[test]
fn context_skips_the_subject_and_new_files() {
    in_both_generations(|engine, _| {
        let (repository, patch) = Repository::sample();
        let sources = ["a.go", "new.go"].map(str::to_owned);
        let row =
            r#"{"subject":"a.go","path":"a_test.go","relation":"pair","reason":"shares its stem"}"#;
        let context = engine.context(repository.path(), &repository.base, &sources).unwrap();
        assert_eq!(context, format!("{row}\n"));
        assert!(engine.accepts(patch.as_bytes()).unwrap());
        assert!(!engine.accepts(b"no patch\n").unwrap());
    });
}

#[test]
fn hunks_that_corvint_numbers_otherwise_are_an_error() {
    in_both_generations(|engine, spec| {
        let repository = Repository::new(&[("f", "a\nb\nc\n")]);
        let split = b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n-a\n+A\n b\n@@ -3 +3 @@\n-c\n+C\n";
        let prepared = engine.prepare(repository.path(), &repository.base, split);
        let refused = prepared.is_err_and(|error| error.to_string().contains("other hunks"));
        assert_eq!(refused, spec == "cem/1.0");
    });
}

#[test]
fn a_program_that_is_no_corvint_is_named() {
    let scratch = TempDir::new().unwrap();
    for binary in ["/bin/true", "/no/such/corvint"] {
        let error = Engine::corvint(Path::new(binary), scratch.path()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("--corvint {binary} is no usable corvint")), "{error}");
    }
}
