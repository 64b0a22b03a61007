//! Records the commit from which the binary is built, for `--version`.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-env-changed=CEM_TRIAL_COMMIT");
    let commit = env::var("CEM_TRIAL_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = commit.or_else(checked_out).unwrap_or_else(|| "unknown".to_owned());
    println!("cargo::rustc-env=CEM_TRIAL_COMMIT={commit}");
}

/// A source archive unpacked inside some other repository has no commit of its own.
fn checked_out() -> Option<String> {
    let git = |arguments: &[&str]| {
        let output = Command::new("git").arg("rev-parse").args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    Path::new(".git").exists().then_some(())?;
    let log = git(&["--git-path", "logs/HEAD"]).filter(|log| Path::new(log).exists());
    println!("cargo::rerun-if-changed={}", log.or_else(|| git(&["--git-path", "HEAD"]))?);
    git(&["--short=12", "HEAD"])
}
