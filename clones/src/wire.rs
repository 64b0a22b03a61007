//! What a coordinator sends for a base: a [`Plan`], then a [`PackSize`] and a pack's entries
//! for each step.

use gix::ObjectId;
use serde::{Deserialize, Serialize};
use trial::{CommitId, Digest};

/// Where a history is cut off. One commit has other ancestors in a shallow clone than in a full
/// one, so what a worker holds counts only under the same boundary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Boundary(pub Digest);

impl Boundary {
    pub(crate) fn of(shallow: &[ObjectId]) -> Self {
        Self(Digest::of(shallow.iter().map(ObjectId::as_slice).collect::<Vec<_>>().concat()))
    }
}

impl Default for Boundary {
    /// The boundary of a history that is whole.
    fn default() -> Self {
        Self::of(&[])
    }
}

/// The bases that a worker lacks on its way to the one it asked for, ancestors first.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub boundary: Boundary,
    pub steps: Vec<Step>,
}

/// How much of a base's ancestry its pack holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// What no base among its ancestors has.
    Thin,
    /// All of it, which takes the least room. A worker asks for this by naming the base as held.
    Whole,
}

/// A base, whose objects are those of its `parents` and one more pack.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub base: CommitId,
    /// The nearest bases among its ancestors.
    pub parents: Vec<CommitId>,
    /// The commits in the pack whose own parents are cut off.
    pub shallow: Vec<CommitId>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PackSize {
    pub entries: u32,
    /// How many delta bases the worker has to add.
    pub borrowed: u32,
    /// The most that the pack takes once it is completed and indexed.
    pub stored: u64,
}

pub const HASH: gix::hash::Kind = gix::hash::Kind::Sha1;
