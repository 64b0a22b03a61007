//! Why a history can't be read.

use std::{io, path::PathBuf};

use gix::ObjectId;

use crate::git::GitError;

/// A failure to read a repository.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {path}: {cause}")]
    Open { path: PathBuf, cause: io::Error },
    #[error("{0} is not a git repository; name the top folder of a clone, or a bare repository")]
    NotARepository(PathBuf),
    #[error("{0} names its objects by SHA-256; only SHA-1 repositories can be used")]
    Sha256(PathBuf),
    #[error("{path} has no commit named {revision:?}")]
    UnknownRevision { path: PathBuf, revision: String },
    #[error(
        "{path} lacks object {id}; clone it again without --filter, or run `git config --unset \
         remote.origin.partialclonefilter` and then `git fetch --refetch` in it"
    )]
    MissingObject { path: PathBuf, id: ObjectId },
    #[error("cannot read {path}: {cause}; check it with `git fsck`")]
    Unreadable { path: PathBuf, cause: gix::Error },
    #[error("cannot write to the temporary folder: {0}; set TMPDIR to a writable one")]
    Scratch(io::Error),
    #[error(transparent)]
    Git(#[from] GitError),
}
