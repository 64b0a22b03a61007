//! How an implementation trial's results are tested.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `[process_grading]` table of `trial.toml`, frozen in the manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grading {
    /// Run once per hidden test file, with `{path}`, `{dir}` and `{stem}` filled in.
    pub command: Vec<String>,
    /// Commands that pass before and after the change, and must pass on a result too.
    #[serde(default)]
    pub pass_to_pass: Vec<Vec<String>>,
    /// Variables set for every check.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Globs of the files that are put back as the change has them before scoring.
    #[serde(default = "default_protect")]
    pub protect: Vec<String>,
    /// Turns pair evidence on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_tests: Option<NewTests>,
}

/// Which files of a result are its new tests, and how one is run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTests {
    /// Patterns in which `*` stays within one path component.
    pub paths: Vec<String>,
    /// Run once per file, with `{path}`, `{dir}` and `{stem}` filled in.
    pub command: Vec<String>,
}

fn default_protect() -> Vec<String> {
    ["**/conftest.py"].map(String::from).into()
}
