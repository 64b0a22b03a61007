//! The files of a commit.

use gix::objs::tree::EntryKind;
use trial::CommitId;

use crate::{
    Error, Repository,
    objects::{Objects, object_id},
};

/// A file as a commit has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub path: String,
    pub mode: Mode,
    /// For a symlink, its target.
    pub bytes: Vec<u8>,
}

/// The kinds of file that git tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Regular,
    Executable,
    Symlink,
}

impl Repository {
    /// The file at `path` in `commit`. A folder or a submodule is no file.
    pub fn file(&self, commit: CommitId, path: &str) -> Result<Option<File>, Error> {
        let mut objects = Objects::new(self);
        let tree = objects.commit(object_id(commit))?.tree;
        let Some(entry) = objects.entry(tree, path)? else { return Ok(None) };
        let mode = match entry.kind {
            EntryKind::Blob => Mode::Regular,
            EntryKind::BlobExecutable => Mode::Executable,
            EntryKind::Link => Mode::Symlink,
            EntryKind::Tree | EntryKind::Commit => return Ok(None),
        };
        Ok(Some(File { path: path.to_owned(), mode, bytes: objects.blob(entry.id)?.to_vec() }))
    }
}
