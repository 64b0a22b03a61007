//! `cem status` and `cem report`: a map as a worklist, for programs and for people.

use serde_json::{Value, json};

use super::map::{Map, SPEC};
use crate::{
    Error,
    engine::{Disposition, status_text},
};

/// With no ceiling set, any valid map is ready, however little it supports.
pub fn state(valid: bool) -> &'static str {
    if valid { "ready-for-ci" } else { "invalid" }
}

pub fn status(map: &Map, fault: Option<&Error>) -> String {
    let valid = fault.is_none();
    let issues: Vec<_> =
        fault.iter().map(|fault| json!({"code": fault.code(), "message": fault.message})).collect();
    status_text(json!({
        "counts": map.counts(),
        "excludedPath": null,
        "map": null,
        "mutates": false,
        "ok": valid,
        "patch": null,
        "patchSource": "explicit-out-of-band",
        "policyIssues": [],
        "state": state(valid),
        "tool": "cem-status",
        "verification": {
            "baseRevision": if valid { &map.base_revision } else { "" },
            "drift": [],
            "evidenceTotal": if valid { map.evidence.len() } else { 0 },
            "hunksTotal": if valid { map.hunks.len() } else { 0 },
            "issues": issues,
            "patchSha256": if valid { &map.patch_sha256 } else { "" },
            "spec": SPEC,
            "targetRevision": null,
            "valid": valid,
        },
        "warnings": ["patch-supplied-out-of-band"],
        "worklist": worklist(map).collect::<Vec<_>>(),
    }))
}

pub fn report(map: &Map, fault: Option<&Error>) -> String {
    let counts = map.counts();
    let mut lines = vec![
        "# Change Evidence Map review\n".to_owned(),
        "Share with care: paths and digests can give away facts about a repository.\n".to_owned(),
        format!("- Spec: `{SPEC}`"),
        format!("- Valid: {}", fault.is_none()),
        format!("- Base: `{}`", map.base_revision),
        format!("- Patch SHA-256: `{}`", map.patch_sha256),
        "\n## Counts\n".to_owned(),
        format!("- Total: {}", counts.total),
        format!("- Supported: {}", counts.supported),
        format!("- Unknown: {}", counts.unknown),
        format!("- Mechanical: {}", counts.mechanical),
    ];
    lines.extend(fault.map(|fault| format!("\n## Verification issues\n\n- {fault}")));
    lines.push("\n## Hunks\n".to_owned());
    lines.extend(worklist(map).map(|row| {
        let [path, id, disposition, reason, next] = ["path", "id", "disposition", "reason", "next"]
            .map(|key| row[key].as_str().unwrap_or_default());
        format!("{}. `{path}` `{id}`: {disposition} ({reason}), next: {next}", row["selector"])
    }));
    lines.join("\n") + "\n"
}

fn worklist(map: &Map) -> impl Iterator<Item = Value> {
    map.hunks.iter().zip(1..).map(|(entry, selector)| {
        json!({
            "disposition": entry.disposition,
            "id": entry.id,
            "newRange": entry.new_range,
            "next": match entry.disposition {
                Disposition::Supported => "done",
                Disposition::Unknown => "cite-or-mark",
                Disposition::Mechanical => "review-mechanical",
            },
            "oldRange": entry.old_range,
            "path": entry.path,
            "reason": entry.reason,
            "selector": selector,
        })
    })
}
