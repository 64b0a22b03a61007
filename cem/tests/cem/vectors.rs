//! The format's published conformance cases, where a copy lies beside the workspace.

use std::{fs, path::Path};

use cem::Engine;
use serde_json::Value;

use crate::repository::Repository;

#[test]
fn published_maps_get_their_published_verdicts() {
    let vectors = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/vectors/cem-0.1");
    let Ok(cases) = fs::read_dir(&vectors) else {
        return println!("skipped: no conformance vectors at {}", vectors.display());
    };
    let json = |path: &Path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
    let base = json(&vectors.join("base.json"));
    let files = base["files"].as_object().unwrap().iter();
    let files: Vec<_> = files.map(|(name, text)| (&name[..], text.as_str().unwrap())).collect();
    let [author, date, message] =
        ["author", "date", "message"].map(|key| base[key].as_str().unwrap());
    let repository = Repository::committed(&files, author, date, message);

    let cases: Vec<_> =
        cases.map(|case| case.unwrap().path()).filter(|case| case.is_dir()).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let [map, patch] =
            ["map.json", "change.patch"].map(|name| fs::read(case.join(name)).unwrap());
        let fault = cem::verify(repository.path(), &map, &patch).err().map(|error| error.code());
        assert_eq!(fault, json(&case.join("expected.json"))["code"].as_str(), "{}", case.display());

        let begun =
            Engine::built_in().prepare(repository.path(), &repository.base, &patch).unwrap();
        let places = |map: &[u8]| {
            let map: Value = serde_json::from_slice(map).unwrap();
            let place =
                |hunk: &Value| ["id", "path", "oldRange", "newRange"].map(|key| hunk[key].clone());
            let mut places: Vec<_> = map["hunks"].as_array().unwrap().iter().map(place).collect();
            places.sort_by_key(|[id, ..]| id.to_string());
            places
        };
        assert_eq!(places(begun.material().map.as_bytes()), places(&map), "{}", case.display());
    }
}
