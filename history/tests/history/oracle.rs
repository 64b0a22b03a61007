//! Random histories, against git's own order and against the plain-git recipe.

use std::{num::NonZeroUsize, process::Command};

use proptest::prelude::*;
use serde_json::{Value, json};
use trial::{Kind, RuleName};

use crate::support::{Script, code, project, request, review_with};

const SOURCES: &[&str] =
    &["a.go", "a/b.py", "a.b/C.TS", "é/d.swift", "testdata/e.go", "f.rs", "test_g.py"];

const OTHERS: &[&str] = &[
    "a_test.go",
    "a/b_test.py",
    "x y/z.test.tsx",
    "ÉTests.swift",
    "docs/specs/a b.md",
    "docs/specs/a.png",
    "testdata/e_test.go",
    "x/testdata/e_test.go",
    ".hidden_test.go",
    ".ci/a_test.go",
    "x/.dot",
    "A_TEST.md",
    "go.SUM",
    "NEWS",
];

/// A commit: its time, how far back its parents are, and what it does to which files.
type Step = (usize, Vec<usize>, Vec<(&'static str, u8)>);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let path = prop_oneof![1 => prop::sample::select(SOURCES), 2 => prop::sample::select(OTHERS)];
    let parents = prop_oneof![4 => 1..2usize, 1 => 2..4usize]
        .prop_flat_map(|count| prop::collection::vec(1..5usize, count));
    prop::collection::vec((0..6usize, parents, prop::collection::vec((path, 0..16u8), 1..20)), 90)
}

fn script_of(steps: &[Step]) -> Script {
    let mut script = Script::default();
    script.commit("Start");
    for path in SOURCES.iter().chain(OTHERS) {
        script.put(path, code(0));
    }
    for ((time, back, edits), version) in steps.iter().zip(1usize..) {
        let parents: Vec<_> =
            back.iter().map(|back| (version + 1).saturating_sub(*back).max(1)).collect();
        script.commit_at(1_700_000_000 + time, "Change").parents(&parents);
        for &(path, edit) in edits {
            // The recipe keeps patches that `cem begin` can't parse, so no source changes its mode.
            match edit {
                0 => script.line(format!("D {path}")),
                1 if OTHERS.contains(&path) => script.put_as("120000", path, version.to_string()),
                2 if OTHERS.contains(&path) => script.put_as("100755", path, code(0)),
                3 => script.put(path, code(version).replace('\n', "\r\n")),
                4 => script.put(path, code(version).trim_end()),
                5 => script.put(path, code(version) + "// a_test.go\n"),
                _ => script.put(path, code(version)),
            };
        }
    }
    let tips: Vec<_> = (1..=steps.len() + 1).rev().step_by(7).collect();
    script.commit("Merge").parents(&tips);
    script
}

proptest! {
    #![proptest_config(ProptestConfig { max_shrink_iters: 0, ..ProptestConfig::with_cases(4) })]

    #[test]
    fn v0_agrees_with_git_and_the_recipe(steps in steps()) {
        let place = script_of(&steps).build();
        let mut request = request(RuleName::V0, Kind::Review);
        request.limit = NonZeroUsize::new(1000);
        let manifest = review_with(&place.open("project"), &request).unwrap().manifest;

        let commits: Vec<_> = manifest.tasks.iter().map(|task| task.commit.to_string()).collect();
        let listed = place.git("project", "rev-list", &["--reverse", "HEAD"]);
        let in_order: Vec<_> = listed.lines().filter(|id| commits.iter().any(|c| c == id)).collect();
        prop_assert!(commits.len() > 10);
        prop_assert_eq!(&commits, &in_order);

        let recipe = project("../shared/tools/recipe.py");
        let mut python = Command::new("python3");
        python.arg(&recipe).args(["select", "--limit", "1000", "--repo"]).arg(place.path("project"));
        let Some(output) = recipe.exists().then(|| python.output().ok()).flatten() else {
            println!("skipped: the recipe or python3 is absent");
            return Ok(());
        };
        let expected: Value = serde_json::from_slice(&output.stdout).unwrap();
        prop_assert_eq!(&expected["population"], manifest.population);
        for (task, expected) in manifest.tasks.iter().zip(expected["tasks"].as_array().unwrap()) {
            let mut task = json!(task);
            task["gold"] = task["gold"]["paths"].take();
            for (key, value) in expected.as_object().unwrap() {
                prop_assert!(key == "patch" || task[key] == *value, "{key}: {value} in {task}");
            }
        }
    }
}
