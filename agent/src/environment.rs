//! The variables that a lane starts with.

use std::{env, ffi::OsString};

use sandbox::Sandbox;

/// `PATH`, `LANG`, and those of this process's variables that `agent_env` names. The sandbox adds
/// `HOME` and `TMPDIR`.
pub fn lane_environment(sandbox: &Sandbox, agent_env: &[String]) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    set(&mut variables, "PATH", sandbox.search_path());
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
