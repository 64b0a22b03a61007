//! The files of a commit.

use std::ops::ControlFlow;

use gix::{ObjectId, objs::tree::EntryKind};
use globset::GlobSet;
use trial::CommitId;

use crate::{
    Error, Repository,
    objects::{Entry, Objects, object_id},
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
        let entry = objects.entry(tree, path)?;
        entry.map_or(Ok(None), |entry| read(&mut objects, path.to_owned(), entry))
    }

    /// The files of `commit` whose paths are UTF-8 and match `globs`, sorted.
    pub fn files_matching(&self, commit: CommitId, globs: &GlobSet) -> Result<Vec<File>, Error> {
        let mut objects = Objects::new(self);
        let tree = objects.commit(object_id(commit))?.tree;
        let mut found = Vec::new();
        objects.diff([ObjectId::empty_tree(tree.kind()), tree], |file| {
            let path = String::try_from(file.path).ok().filter(|path| globs.is_match(path));
            found.extend(path.zip(file.new));
            ControlFlow::Continue(())
        })?;
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let files = found.into_iter().map(|(path, entry)| read(&mut objects, path, entry));
        files.filter_map(Result::transpose).collect()
    }
}

fn read(objects: &mut Objects, path: String, entry: Entry) -> Result<Option<File>, Error> {
    let mode = match entry.kind {
        EntryKind::Blob => Mode::Regular,
        EntryKind::BlobExecutable => Mode::Executable,
        EntryKind::Link => Mode::Symlink,
        EntryKind::Tree | EntryKind::Commit => return Ok(None),
    };
    Ok(Some(File { path, mode, bytes: objects.blob(entry.id)?.to_vec() }))
}
