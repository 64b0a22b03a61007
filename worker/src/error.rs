//! Why a worker can't go on.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the coordinator turned this worker away: {0}")]
    TurnedAway(String),
    #[error("the coordinator sent a run that this worker cannot read: {0}")]
    Setup(String),
    #[error("cannot use the cache {}: {cause}; choose another with --cache", .path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Clones(#[from] clones::Error),
    #[error(transparent)]
    Sandbox(#[from] sandbox::Refusal),
    #[error(transparent)]
    Agent(#[from] agent::Error),
    #[error("--agent-env {0}: that variable is not set on this machine")]
    Variable(String),
    #[error("the corvint binary does not work here: {0}")]
    Corvint(#[from] cem::Error),
}
