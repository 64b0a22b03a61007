//! The review rule, step by step.

use std::num::NonZeroUsize;

use history::select::{Date, Error, Step};
use trial::{Kind, RuleName};

use crate::support::{Script, candidates, code, request, review, review_with};

#[test]
fn each_step_removes_its_own_commit() {
    type Edit = fn(&mut Script) -> &mut Script;
    let cases: [(Step, Edit); 14] = [
        (Step::TooFewFiles, |s| s.put("NEWS", "a 0\n").put("logo.PNG", "").put(".ci/run", "")),
        (Step::TooManyFiles, |s| (0..10).fold(s, |s, n| s.put(format!("docs/{n}"), ""))),
        (Step::NoSource, |s| s.put("a.go", code(0)).put("new.go", code(1))),
        (Step::NoSource, |s| s.put_as("120000", "a.go", "elsewhere")),
        (Step::NoGold, |s| s.put("a_test.go", "test 0\n").put("new_test.go", "")),
        (Step::PathNotText, |s| s.put(b"\xff_test.go", "")),
        (Step::PatchTooLarge, |s| s.put("a.go", code(1) + &"x".repeat(64 * 1024))),
        (Step::Unparsable, |s| s.put_as("100755", "a.go", code(1))),
        (Step::Unparsable, |s| s.put("a.go", code(1) + "\0")),
        (Step::Unparsable, |s| s.put("with space.go", code(1))),
        (Step::TooFewHunks, |s| s.put("a.go", code(0) + "more\n")),
        (Step::TooManyHunks, |s| s.put("long.go", code(1).repeat(6))),
        (Step::NamesGold, |s| s.put("a.go", code(1) + "// see a_test.go\n")),
        (Step::NamesGold, |s| s.put("a.go", code(1) + "// b_test.go\n").put("x/b_test.go", "")),
    ];
    for (index, (step, edit)) in cases.into_iter().enumerate() {
        let mut script = Script::default();
        script.commit("Start").change("a", 0);
        script.put("with space.go", code(0)).put("long.go", code(0).repeat(6));
        edit(script.commit("Change").change("a", 1));
        let place = script.build();
        match review_with(&place.open("project"), &request(RuleName::Auto, Kind::Review)) {
            Err(Error::NoCandidates(tally)) => {
                assert_eq!(tally.removed(step), 1, "{index}\n{tally}");
            }
            other => panic!("case {index}: {other:?}"),
        }
    }
}

#[test]
fn odd_files_give_gits_own_patch_and_the_right_gold() {
    let mut script = Script::default();
    for version in 0..2 {
        let pointer = format!("version https://git-lfs.github.com/spec/v1\nsize {version}\n");
        script.commit("Change").put("größe/漢.go", code(version).replace('\n', "\r\n"));
        script.put("b.py", code(version) + &version.to_string()).put("data/big file.csv", pointer);
        script
            .put("tests/test_with space é.py", "same\n".to_owned() + &"new\n".repeat(2 * version));
        script.put_as("120000", "link_test.go", version.to_string());
        script.put("tests/conftest.py", code(version)).put(b"notes-\xff", version.to_string());
        script.line(format!("M 160000 {} module", (version + 1).to_string().repeat(40)));
        match version {
            0 => script.put("old_test.go", "x\n"),
            _ => script.line("R old_test.go new_test.go"),
        };
    }
    let place = script.build();
    let selection = review(&place.open("project"));
    let task = &selection.manifest.tasks[0];
    assert_eq!(task.source_files, ["b.py", "größe/漢.go"]);
    assert_eq!(task.gold.paths, ["old_test.go", "tests/test_with space é.py"]);
    assert_eq!(task.gold_unreachable, ["link_test.go", "new_test.go"]);
    let spans: Vec<_> = task.gold.spans.iter().map(|span| (&*span.path, &*span.lines)).collect();
    assert_eq!(spans, [("tests/test_with space é.py", "2:3")]);
    let plain = ["--full-index", "--no-indent-heuristic", "HEAD~", "HEAD", "--", "b.py", "größe"];
    assert_eq!(selection.patches[0], place.git("project", "diff", &plain).as_bytes());
}

#[test]
fn the_chosen_are_spread_evenly_from_the_oldest() {
    // Enough commits for several batches.
    let place = candidates(200).build();
    let mut request = request(RuleName::Auto, Kind::Review);
    request.limit = NonZeroUsize::new(3);
    let repository = place.open("project");
    let manifest = review_with(&repository, &request).unwrap().manifest;
    let expected =
        [0, 66, 133].map(|at| repository.resolve(&format!("HEAD~{}", 199 - at)).unwrap());
    assert_eq!(manifest.population, 200);
    assert_eq!(manifest.tasks.iter().map(|task| task.commit).collect::<Vec<_>>(), expected);
    assert_eq!(manifest.tasks[2].id.0, format!("c03-{:.12}", expected[2]));
}

#[test]
fn since_is_midnight_utc_and_sees_past_a_skewed_clock() {
    let midnight = 1_704_067_200;
    let mut script = Script::default();
    for (version, time) in [0, midnight, midnight - 1, 5, midnight + 1].into_iter().enumerate() {
        script.commit_at(time, "Change").change("a", version);
    }
    let mut request = request(RuleName::Auto, Kind::Review);
    request.since = Some(Date::constant(2024, 1, 1));
    let selection = review_with(&script.build().open("project"), &request).unwrap();
    assert_eq!((selection.manifest.population, selection.tally.removed(Step::TooOld)), (2, 2));
}

#[test]
fn the_edge_of_a_shallow_clone_is_no_candidate() {
    let selection = review(&candidates(5).build().clone_as("shallow", "--depth=3"));
    assert_eq!((selection.manifest.population, selection.tally.removed(Step::NoParent)), (2, 1));
}

#[test]
fn a_partial_clone_is_refused_and_the_advice_mends_it() {
    let place = candidates(3).build();
    for (name, filter) in [("blobless", "--filter=blob:none"), ("treeless", "--filter=tree:0")] {
        let repository = place.clone_as(name, filter);
        let refusal = review_with(&repository, &request(RuleName::Auto, Kind::Review)).unwrap_err();
        assert!(
            matches!(refusal, Error::History(history::Error::MissingObject { .. })),
            "{refusal}"
        );

        place.git(name, "config", &["--unset", "remote.origin.partialclonefilter"]);
        place.git(name, "fetch", &["-q", "--refetch"]);
        assert_eq!(review(&place.open(name)).manifest.population, 3);
    }
}
