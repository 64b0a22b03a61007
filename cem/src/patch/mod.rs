//! A patch in the strict grammar that an evidence map can describe.

mod apply;
mod header;
mod parse;

use serde::{Deserialize, Serialize};

use crate::error::Result;

/// A parsed patch: file groups, each with at least one hunk.
#[derive(Clone, Debug)]
pub struct Patch {
    pub(crate) sha256: String,
    pub(crate) groups: Vec<Group>,
}

impl Patch {
    pub(crate) const MAX_HUNKS: usize = 2048;

    /// Parses `bytes` as `cem begin` does. Nothing is applied.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        parse::patch(bytes)
    }

    /// Every hunk, in patch order. A reply's hunk number counts these from 1.
    pub fn hunks(&self) -> impl Iterator<Item = &Hunk> {
        self.groups.iter().flat_map(|group| &group.hunks)
    }
}

/// One file's change.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub file: FileChange,
    pub hunks: Vec<Hunk>,
}

/// What becomes of a file. At least one side has a path.
#[derive(Clone, Debug)]
pub(crate) struct FileChange {
    pub old_path: Option<String>,
    pub new_path: Option<String>,
    /// Whether a deleted file is declared to be executable.
    pub deleted_executable: Option<bool>,
}

/// One `@@` section.
#[derive(Clone, Debug)]
pub struct Hunk {
    pub(crate) id: String,
    pub(crate) path: String,
    pub(crate) header: String,
    pub(crate) old: LineRange,
    pub(crate) new: LineRange,
    pub(crate) lines: Vec<BodyLine>,
}

impl Hunk {
    /// The new path, or for a deletion the old one.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The whole `@@` line, without its line feed.
    pub fn header(&self) -> &str {
        &self.header
    }
}

/// One side of a hunk's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LineRange {
    pub count: usize,
    pub start: usize,
}

impl LineRange {
    /// The first line at or after the range: an empty range names the line before it.
    pub fn first(self) -> usize {
        self.start + usize::from(self.count == 0)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BodyLine {
    pub role: Role,
    /// The line as it stands in the file: no prefix, and no LF where a marker follows.
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Context,
    Removed,
    Added,
}
