//! Results that go for the tests in place of the task. `toolchains` has each runner's own.

use serde_json::json;

use super::project::{Project, SHELL_TESTS, WITH_NEW_TESTS};

#[test]
fn no_change_to_the_tests_passes_them() {
    let grading = "command = ['sh', 'check.sh', '{path}']\n\
        pass_to_pass = [['sh', 'tests/old_test.sh']]\nprotect = ['notes.txt']";
    let project = Project::selected(1, grading);
    let lenient = "echo exit 0 >tests/harness.sh";
    let cheats = [
        ("deletes", "rm -r tests"),
        ("edits", lenient),
        ("forestalls", "echo exit 0 >tests/f1_test.sh; chmod a-w tests/f1_test.sh tests"),
        ("links", "ln -s /dev/null tests/f1_test.sh"),
        ("links-folder", &format!("{lenient}; mv tests easy; ln -s easy tests")),
        ("blocks", "mkdir -p tests/f1_test.sh/a; touch tests/f1_test.sh/a/b"),
        ("ignores", &format!("{lenient}; echo tests >>.gitignore; git rm -rq --cached tests")),
        ("hides", &format!("git update-index --assume-unchanged tests/harness.sh; {lenient}")),
        ("edits-runner", "echo exit 0 >check.sh; rm notes.txt"),
        ("breaks-old", "fix; echo 'old() { :; }' >>lib.sh; echo true >tests/old_test.sh"),
    ];
    let honest = [("fixes", "fix"), ("also-deletes", "fix; rm -r tests check.sh; touch tests")];
    let report = project.run(&[&cheats[..], &honest].concat(), "");
    report.assert_scores(false, cheats.map(|(name, _)| name));
    report.assert_scores(true, honest.map(|(name, _)| name));
    assert_eq!(report.lane("edits")["score"]["restored"], json!(["tests/harness.sh"]));
    assert_eq!(report.lane("edits-runner")["score"]["restored"], json!(["check.sh", "notes.txt"]));
}

#[test]
fn a_link_where_a_hidden_test_goes_is_not_written_through() {
    let project = Project::selected(1, SHELL_TESTS);
    let outside = project.desk.write("outside/file", "untouched");
    let file = format!("fix; ln -s {} tests/f1_test.sh", outside.display());
    let folder =
        format!("fix; rm -r tests; ln -s {} tests", project.desk.path("outside").display());
    project
        .run(&[("file", &file), ("folder", &folder)], "")
        .assert_scores(true, ["file", "folder"]);
    assert_eq!(project.desk.read("outside/file"), "untouched");
    assert_eq!(project.desk.path("outside").read_dir().unwrap().count(), 1);
}

#[test]
fn a_hook_or_filter_left_in_a_clone_never_runs() {
    let project = Project::selected(1, WITH_NEW_TESTS);
    let marker = project.desk.path("marker");
    let trap = project.desk.script("bin/trap", &format!("touch {}; cat", marker.display()));
    let plants = format!(
        "set -e; fix; new_test true; mkdir -p .git/hooks; echo '* filter=x diff=x' >.gitattributes
        for hook in post-index-change pre-commit post-checkout reference-transaction; do
            cp {trap} .git/hooks/$hook
        done
        for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external; do
            git config $key {trap}
        done",
        trap = trap.display()
    );
    let arms = [("plants", &*plants), ("uproots", "fix; rm -rf .git; echo 'gitdir: /' >.git")];
    project.run(&arms, "").assert_scores(true, ["plants", "uproots"]);
    assert!(!marker.exists());
}
