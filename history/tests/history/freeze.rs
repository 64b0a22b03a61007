//! Writing a selection, and checking it before a run.

use std::fs;

use history::{freeze, select};
use serde_json::{Value, json};
use trial::Digest;

use crate::support::{Place, candidates, review};

fn selected() -> (Place, Value) {
    let place = candidates(3).build();
    let selection = review(&place.open("project"));
    selection.write(&place.path("out")).unwrap();
    (place, json!(selection.manifest))
}

fn load(place: &Place, manifest: &Value) -> Result<freeze::Frozen, freeze::Error> {
    place.write("out/tasks.json", &manifest.to_string());
    freeze::load(&place.path("out/tasks.json"), &place.open("project"))
}

#[test]
fn what_select_wrote_passes() {
    let place = candidates(2).build();
    let repository = place.open("project");
    let selection = review(&repository);
    let path = selection.write(&place.path("out")).unwrap();
    let frozen = freeze::load(&path, &repository).unwrap();
    assert_eq!(frozen.sha256, Digest::of(fs::read(path).unwrap()));
    assert_eq!((frozen.manifest, frozen.patches), (selection.manifest, selection.patches));
    assert_eq!(frozen.subjects, ["Change 1", "Change 2"]);
}

#[test]
fn each_edit_is_refused_by_name() {
    let (place, manifest) = selected();
    for (pointer, value, expected) in [
        ("/gold/paths", json!(["pkg/a.go"]), "the gold of c02-"),
        ("/source_files", json!([]), "the source_files of c02-"),
        ("/stem_baseline", json!([]), "the stem_baseline of c02-"),
        ("/gold_unreachable", json!(["x"]), "the gold_unreachable of c02-"),
        ("/hunk_count", json!(4), "the hunk_count of c02-"),
        ("/patch_sha256", json!("0".repeat(64)), "does not have the digest"),
        ("/patch_path", json!("absent.patch"), "cannot read"),
        ("/commit", json!("1".repeat(40)), "lacks 1111"),
        ("/base_commit", manifest["tasks"][0]["base_commit"].clone(), "is not the one parent"),
    ] {
        let mut edited = manifest.clone();
        *edited["tasks"][1].pointer_mut(pointer).unwrap() = value;
        let refusal = load(&place, &edited).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{pointer}: {refusal}");
    }
}

#[test]
fn a_go_manifest_runs_as_it_stands_with_its_digests_checked() {
    let (place, mut manifest) = selected();
    manifest
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["profile", "kind", "rule"].contains(&&**key));
    manifest["selection_rule"] = json!("other words");
    manifest["tasks"][0]["gold"]["paths"] = json!(["other_test.go"]);
    assert_eq!(load(&place, &manifest).unwrap().manifest.tasks[0].gold.paths, ["other_test.go"]);

    place.write(&format!("out/{}", manifest["tasks"][2]["patch_path"].as_str().unwrap()), "");
    assert!(matches!(load(&place, &manifest), Err(freeze::Error::PatchMoved(_))));
}

#[test]
fn a_history_too_shallow_for_the_tasks_is_refused() {
    let (place, _) = selected();
    let refusal = freeze::load(&place.path("out/tasks.json"), &place.clone_as("cut", "--depth=3"));
    assert!(refusal.unwrap_err().to_string().contains("--unshallow"));
}

#[test]
fn only_the_same_selection_is_written_again() {
    let (place, _) = selected();
    let mut selection = review(&place.open("project"));
    let patch = format!("out/{}", selection.manifest.tasks[0].patch_path);
    place.write(&patch, "damaged");
    selection.write(&place.path("out")).unwrap();
    assert_eq!(fs::read(place.path(&patch)).unwrap(), selection.patches[0]);

    selection.manifest.seed = "other".to_owned();
    assert!(matches!(selection.write(&place.path("out")), Err(select::Error::Occupied(_))));

    // The patches may belong to a manifest that was renamed.
    fs::rename(place.path("out/tasks.json"), place.path("out/old.json")).unwrap();
    selection.patches[0].clear();
    assert!(matches!(selection.write(&place.path("out")), Err(select::Error::Occupied(_))));
}
