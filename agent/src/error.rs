//! Why an agent cannot be used on this machine.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is no agent: use codex, claude or script")]
    UnknownKind(String),
    #[error("{name} has no effort {given:?}: use one of {}", known.join(", "))]
    Effort { name: &'static str, given: String, known: &'static [&'static str] },
    #[error("a script agent needs its file: pass --agent-command PATH")]
    NoScript,
    #[error("{name} is not on PATH: install it with `{install}`, or pass --agent-command PATH")]
    NotInstalled { name: &'static str, install: &'static str },
    #[error("cannot use {} as an agent: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} is not an executable file: run `chmod +x` on it", .0.display())]
    NotExecutable(PathBuf),
    #[error("{} needs node, which is not on PATH: install Node.js", .0.display())]
    NoNode(PathBuf),
    #[error(
        "`{} --version` fails in the sandbox ({cause}): if it is a wrapper, pass the program that \
         it starts as --agent-command, or name what it reads with --allow-read",
        path.display()
    )]
    DoesNotStart { path: PathBuf, cause: String },
    #[error("{name} has no credential on this machine: set {variable}, or run `{log_in}`")]
    NoCredential { name: &'static str, variable: &'static str, log_in: &'static str },
    #[error("cannot use the login in {} ({cause}): run `{log_in}`", path.display())]
    Login { path: PathBuf, cause: String, log_in: &'static str },
    #[error("{0} is not an http or https URL")]
    BaseUrl(&'static str),
}
