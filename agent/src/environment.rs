//! The variables that a lane starts with.

use std::{env, ffi::OsString};

use sandbox::Sandbox;

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// `PATH`, `LANG`, and those of this process's variables that `agent_env` names. The sandbox adds
/// `HOME` and `TMPDIR`.
pub fn lane_environment(sandbox: &Sandbox, agent_env: &[String]) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    set(&mut variables, "PATH", readable_path(sandbox));
    set(&mut variables, "LANG", "C.UTF-8");
    for name in agent_env {
        if let Some(value) = env::var_os(name) {
            set(&mut variables, name, value);
        }
    }
    variables
}

pub fn set(variables: &mut Vec<(OsString, OsString)>, name: &str, value: impl Into<OsString>) {
    variables.retain(|(other, _)| other != name);
    variables.push((name.into(), value.into()));
}

/// A variable of this process, where an empty one counts as unset.
pub fn setting(name: &str) -> Option<String> {
    let value = env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// A shell stops at the first program of a name, even one that it may not run.
fn readable_path(sandbox: &Sandbox) -> OsString {
    let own = env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::new();
    let first = sandbox.programs().iter().cloned();
    for folder in first.chain(env::split_paths(&own)).chain(env::split_paths(SYSTEM_PATH)) {
        if folder.is_absolute() && !folders.contains(&folder) && sandbox.can_read(&folder) {
            folders.push(folder);
        }
    }
    env::join_paths(folders).unwrap_or_default()
}
