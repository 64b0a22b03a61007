//! The patch grammar.

use cem::{Engine, Patch};
use proptest::prelude::*;

use crate::repository::Repository;

const GIT: &str = "diff --git a/f b/f\n";
const SIDES: &str = "--- a/f\n+++ b/f\n";
const HUNK: &str = "@@ -1 +1 @@ fn f()\n-a\n+b\n";

#[test]
fn hunks_have_their_paths_and_headers() {
    let text =
        [SIDES, "@@ -1,2 +1 @@\n--- a/g\n-x\n+++ b/g\n", "--- a/é\n+++ b/é\n", HUNK].concat();
    let patch = Patch::parse(text.as_bytes()).unwrap();
    let hunks: Vec<_> = patch.hunks().map(|hunk| (hunk.path(), hunk.header())).collect();
    assert_eq!(hunks, [("f", "@@ -1,2 +1 @@"), ("é", "@@ -1 +1 @@ fn f()")]);
}

#[test]
fn each_fault_has_its_code() {
    let created = "--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n";
    let cases: [(&[&str], &str); 22] = [
        (&[], "binary-patch"),
        (&[SIDES, "@@ -1 +1 @@\n-\0\n+b\n"], "binary-patch"),
        (&[GIT, "index 1234..5678\nBinary files a/f and b/f differ\n"], "binary-patch"),
        (&["Subject: x\n", SIDES, HUNK], "malformed-patch"),
        (&[GIT, "old mode 100644\nnew mode 100755\n", SIDES, HUNK], "malformed-patch"),
        (&[GIT, "index 1234..5678\nindex 1234..5678\n", SIDES, HUNK], "malformed-patch"),
        (&[GIT, "index 1234..5678 120000\n", SIDES, HUNK], "unsupported-tree-mode"),
        (&["--- a/f g\t\n+++ b/f g\t\n", HUNK], "path-traversal"),
        (&["--- a/../f\n+++ b/../f\n", HUNK], "path-traversal"),
        (&["--- a/f\n+++ b/g\n", HUNK], "malformed-patch"),
        (&["diff --git a/f b/g\n--- a/f\n+++ b/g\n", HUNK], "diff-metadata-mismatch"),
        (&["diff --git a/g b/g\n", SIDES, HUNK], "diff-metadata-mismatch"),
        (&[GIT, created], "diff-metadata-mismatch"),
        (
            &[GIT, "new file mode 100644\nindex 0000..5678 100755\n", created],
            "diff-metadata-mismatch",
        ),
        (&[SIDES], "malformed-patch"),
        (&[SIDES, "@@ -01 +1 @@\n-a\n+b\n"], "malformed-patch"),
        (&[SIDES, "@@ -1 +2 @@\n-a\n+b\n"], "malformed-patch"),
        (&[SIDES, "@@ -1 +1 @@\n a\n"], "malformed-patch"),
        (&[SIDES, "@@ -1 +1 @@\n-a\n+b"], "malformed-patch"),
        (&[SIDES, HUNK, HUNK], "malformed-patch"),
        (&[SIDES, HUNK, SIDES, HUNK], "malformed-patch"),
        (&[SIDES, HUNK, "+c\n"], "extra-hunk-payload"),
    ];
    for (parts, code) in cases {
        let text = parts.concat();
        assert_eq!(Patch::parse(text.as_bytes()).unwrap_err().code(), code, "{text}");
    }
}

#[test]
fn whatever_git_writes_parses_and_applies() {
    let file = r"((a|b|c|d|-- a/f|@@ -1 \+1 @@|\\ x|)\r?\n){0,30}[ab]?";
    proptest!(ProptestConfig::with_cases(24), |(old in file, new in file)| {
        prop_assume!(old != new);
        let repository = Repository::new(&[("f", &old)]);
        let patch = repository.patch(&[("f", &new)]);
        let prepared = Engine::built_in().prepare(repository.path(), &repository.base, patch.as_bytes());
        let replay = prepared.unwrap().replay(repository.path(), &[]).unwrap();
        prop_assert_eq!(replay.verify_ok, Some(true));
        prop_assert_eq!(replay.counts.unwrap().total as usize, patch.matches("\n@@ ").count());
    });
}

#[test]
fn a_damaged_patch_is_refused_or_judged() {
    let (repository, patch) = Repository::sample();
    proptest!(ProptestConfig::with_cases(512), |(at in 0..patch.len(), cut in 0..4_usize, text in "[-+@ ,0-9\n]{0,3}")| {
        let damaged = [&patch[..at], &text, &patch[(at + cut).min(patch.len())..]].concat();
        let prepared = Engine::built_in().prepare(repository.path(), &repository.base, damaged.as_bytes());
        prop_assert_eq!(prepared.is_ok(), Patch::parse(damaged.as_bytes()).is_ok());
    });
}
