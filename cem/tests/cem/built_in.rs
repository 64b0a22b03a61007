//! Citing and verifying in the built-in map.

use std::fs;

use cem::{Citation, Counts, Engine, Prepared, Replay};
use serde_json::{Value, json};

use crate::repository::{Repository, citation};

fn prepare(repository: &Repository, patch: &str) -> Prepared {
    Engine::built_in().prepare(repository.path(), &repository.base, patch.as_bytes()).unwrap()
}

#[test]
fn each_refusal_has_its_code() {
    let (repository, patch) = Repository::sample();
    let prepared = prepare(&repository, &patch);
    let cases = [
        (citation("1", "a_test.go", "1:3"), None),
        (citation("4", "./docs//règle.md", "1:1"), None),
        (citation("1", "a.go", "5:6"), None),
        (Citation { relation: "vibes", ..citation("1", "a.go", "5:6") }, Some("invalid-arguments")),
        (citation("1", "a.go", "6:5"), Some("invalid-arguments")),
        (citation("1", "a.go", "5-6"), Some("invalid-arguments")),
        (citation("1", "/a.go", "5:6"), Some("invalid-arguments")),
        (citation("1", "docs/../a.go", "5:6"), Some("invalid-arguments")),
        (citation("1", "docs\\x", "1:1"), Some("path-traversal")),
        (citation("1", "new.go", "1:1"), Some("missing-evidence")),
        (citation("1", "docs", "1:1"), Some("missing-evidence")),
        (citation("1", "a.go/x", "1:1"), Some("missing-evidence")),
        (citation("1", "a.go", "0:1"), Some("invalid-line-range")),
        (citation("1", "a_test.go", "1:4"), Some("line-range-out-of-range")),
        (citation("1", "empty", "1:1"), Some("line-range-out-of-range")),
        (citation("5", "a.go", "5:6"), Some("invalid-arguments")),
        (citation("01", "a.go", "5:6"), Some("invalid-arguments")),
        (citation("first", "a.go", "5:6"), Some("unknown-hunk-id")),
        (citation("1", "a.go", "1:3"), Some("cite-span-not-stable")),
        (citation("1", "a.go", "9:9"), Some("cite-span-not-stable")),
        (citation("1", "gone.go", "1:1"), Some("cite-span-not-stable")),
    ];
    for (citation, refusal) in cases {
        let replay = prepared.replay(repository.path(), &[citation]).unwrap();
        assert_eq!(replay.refusals.first().map(String::as_str), refusal, "{citation:?}");
        assert_eq!(replay.counts.unwrap().supported, u32::from(refusal.is_none()));
        assert_eq!(replay.verify_ok, Some(true));
    }
}

#[test]
fn a_hunk_holds_32_citations_and_a_repeat_is_free() {
    let (repository, patch) = Repository::sample();
    let spans: Vec<_> = (3..=8).flat_map(|s| (10..=15).map(move |e| format!("{s}:{e}"))).collect();
    let citations: Vec<_> = spans.iter().map(|lines| citation("2", "a.go", lines)).collect();
    let replay = prepare(&repository, &patch).replay(repository.path(), &citations.repeat(2));
    let expected = Replay {
        accepted: 64,
        refusals: vec!["invalid-arguments".to_owned(); 8],
        counts: Some(Counts { mechanical: 0, supported: 1, total: 4, unknown: 3 }),
        state: Some("ready-for-ci".to_owned()),
        verify_ok: Some(true),
    };
    assert_eq!(replay.unwrap(), expected);
}

#[test]
fn material_is_the_same_in_any_clone_and_outlives_it() {
    let ((first, patch), (second, _)) = (Repository::sample(), Repository::sample());
    let prepared = prepare(&first, &patch);
    drop(first);
    assert_eq!(prepared.material(), prepare(&second, &patch).material());
    let replay = prepared.replay(second.path(), &[citation("1", "a_test.go", "1:1")]);
    assert_eq!(replay.unwrap().accepted, 1);
}

#[test]
fn a_patch_that_does_not_fit_makes_an_invalid_map() {
    let (repository, patch) = Repository::sample();
    let prepared = prepare(&repository, &patch.replace("-line 19", "-line 91"));
    assert!(prepared.material().status.contains("base-mismatch"));
    assert_eq!(prepared.replay(repository.path(), &[]).unwrap().verify_ok, Some(false));
}

#[test]
fn a_missing_object_is_an_error_and_no_refusal() {
    let (repository, patch) = Repository::sample();
    let prepared = prepare(&repository, &patch);
    let tree = repository.git(&["rev-parse", "HEAD:docs"]);
    let (folder, name) = tree.trim().split_at(2);
    fs::remove_file(repository.path().join(".git/objects").join(folder).join(name)).unwrap();
    let replay = prepared.replay(repository.path(), &[citation("1", "docs/règle.md", "1:1")]);
    assert_eq!(replay.unwrap_err().code(), "git-read-failed");
}

#[test]
fn verify_finds_a_map_that_was_tampered_with() {
    let (repository, patch) = Repository::sample();
    let map: Value = serde_json::from_str(&prepare(&repository, &patch).material().map).unwrap();
    let fault = |edit: &dyn Fn(&mut Value)| {
        let mut map = map.clone();
        edit(&mut map);
        let verdict = cem::verify(repository.path(), map.to_string().as_bytes(), patch.as_bytes());
        verdict.err().map_or("none", |error| error.code())
    };
    let mark = |disposition: &'static str, reason: &'static str| {
        move |map: &mut Value| {
            map["hunks"][0]["disposition"] = json!(disposition);
            map["hunks"][0]["reason"] = json!(reason);
        }
    };
    assert_eq!(fault(&|_| {}), "none");
    assert_eq!(fault(&|map| map["spec"] = json!("cem/1.0")), "unsupported-spec");
    assert_eq!(fault(&|map| map["extra"] = json!(1)), "unknown-field");
    assert_eq!(fault(&|map| map["hunks"][0] = json!({})), "missing-field");
    assert_eq!(fault(&|map| map["patchSha256"] = json!("0".repeat(64))), "patch-digest-mismatch");
    assert_eq!(fault(&|map| map["hunks"][0]["path"] = json!("b.go")), "invalid-field");
    assert_eq!(fault(&|map| map["hunks"] = json!([])), "uncited-hunk");
    assert_eq!(fault(&mark("supported", "evidence-backed")), "unsupported-without-basis");
    assert_eq!(fault(&mark("mechanical", "whitespace-only")), "unproven-mechanical");
}
