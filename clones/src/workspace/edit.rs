//! Prepares a fresh workspace for checks. None of this follows a symlink.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use globset::GlobSet;
use history::git::{Git, GitError};
use walkdir::WalkDir;

use super::Workspace;
use crate::{
    error::{At, Error, Result},
    file::{self, Access, File},
    tree::{self, SCRUBBED},
};

/// How git, in the C locale, ends a message when the disk is full.
const FULL_DISK: [&str; 2] = ["No space left on device", "Disk quota exceeded"];
/// What git says of other faults that are the machine's, not the patch's.
const MACHINE_FAULTS: [&str; 9] = [
    "Input/output error",
    "Read-only file system",
    "Permission denied",
    "Too many open files",
    "Cannot allocate memory",
    "Out of memory",
    "File too large",
    "not a git repository",
    "bad config",
];

impl Workspace {
    /// Applies a patch against the base.
    pub fn apply(&self, patch: &[u8]) -> Result<()> {
        self.apply_in(&self.root, patch, [format!("--exclude={SCRUBBED}/*")])
    }

    /// Makes just `paths` what `patch` makes them on the base, whatever is there now.
    pub fn lay_from_patch(&self, patch: &[u8], paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir_in(&self.root).at(&self.root)?;
        let objects = self.checkout.objects()?;
        let reader = objects.reader();
        for path in paths {
            file::check_path(path.as_bytes())?;
            if let Some(file) = tree::read(&reader, self.checkout.base(), path)? {
                file.lay(scratch.path(), Access::Writable)?;
            }
        }
        let only = paths.iter().map(|path| format!("--include={}", literal_pattern(path)));
        self.apply_in(scratch.path(), patch, only)?;
        let mut files = Vec::new();
        for path in paths {
            match File::read(scratch.path(), path)? {
                Some(file) => files.push(file),
                None => file::remove(&self.root, path.as_bytes())?,
            }
        }
        self.lay(&files)
    }

    /// Writes `files`. A symlink, file or folder in the way, at any depth, is replaced.
    pub fn lay(&self, files: &[File]) -> Result<()> {
        files.iter().try_for_each(|file| file.lay(&self.root, Access::Writable))
    }

    /// Makes `paths` absent. A symlink in the way, at any depth, is removed.
    pub fn remove(&self, paths: &[String]) -> Result<()> {
        paths.iter().try_for_each(|path| file::remove(&self.root, path.as_bytes()))
    }

    /// Makes the files that match `globs` exactly `files`. Returns the paths that differed, sorted.
    pub fn restore(&self, globs: &GlobSet, files: &[File]) -> Result<Vec<String>> {
        let wanted: HashSet<_> = files.iter().map(|file| Path::new(&file.path)).collect();
        let mut differed = BTreeSet::new();
        let walk = WalkDir::new(&self.root).min_depth(1).into_iter();
        for entry in walk.filter_entry(|entry| file::is_safe_name(entry.file_name().as_bytes())) {
            let entry = entry.map_err(io::Error::from).at(&self.root)?;
            let path = entry.path().strip_prefix(&self.root).expect("the walk starts there");
            if !entry.file_type().is_dir() && globs.is_match(path) && !wanted.contains(path) {
                file::remove(&self.root, path.as_os_str().as_bytes())?;
                differed.insert(path.to_string_lossy().into_owned());
            }
        }
        for file in files {
            if File::read(&self.root, &file.path)?.as_ref() != Some(file) {
                file.lay(&self.root, Access::Writable)?;
                differed.insert(file.path.clone());
            }
        }
        Ok(differed.into_iter().collect())
    }

    /// Git takes its settings from the read-only checkout, never from the workspace's own `.git`.
    fn apply_in(
        &self,
        dir: &Path,
        patch: &[u8],
        filters: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        if patch.is_empty() {
            return Ok(());
        }
        let git = Git::new("apply").git_dir(self.checkout.path().join(".git"));
        let git = git.env("GIT_WORK_TREE", dir).current_dir(dir);
        let Err(error) = git.arg("--whitespace=nowarn").args(filters).feed(patch) else {
            return Ok(());
        };
        let GitError::Failed { status, stderr, .. } = &error else { return Err(error.into()) };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        Err(if says(&FULL_DISK) {
            Error::DiskFull(dir.to_owned())
        } else if status.code().is_none() || says(&MACHINE_FAULTS) {
            error.into()
        } else {
            let last_line = stderr.lines().last().unwrap_or_default();
            Error::Unpreparable(format!("the patch does not apply: {last_line}"))
        })
    }
}

/// A wildmatch pattern that matches only `path`.
fn literal_pattern(path: &str) -> String {
    path.chars()
        .flat_map(|c| ['\\', c].into_iter().skip(usize::from(!"*?[\\".contains(c))))
        .collect()
}
