//! Lists a history's commits in the order of `git rev-list`.

use std::{cmp::Reverse, collections::BinaryHeap};

use gix::{ObjectId, hashtable::HashMap};

use super::Step;
use crate::{Error, objects::Objects};

/// A commit with one parent.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// The base, then the commit.
    pub commits: [ObjectId; 2],
    /// Their trees.
    pub trees: [ObjectId; 2],
    /// The commit's committer date.
    pub time: i64,
}

/// Calls `each` with `head` and its ancestors, newest first.
///
/// Like git, it next takes the newest commit of those that a listed one leads to, and of equally
/// new ones the first that it met. With clock skew that is neither date order nor topological.
pub(super) fn walk(
    objects: &mut Objects,
    head: ObjectId,
    mut each: impl FnMut(Result<Edge, Step>),
) -> Result<(), Error> {
    let first = objects.commit(head)?;
    let mut trees = HashMap::default();
    trees.insert(head, first.tree);
    let mut queue = BinaryHeap::from([(first.time, Reverse(0), head, first.parents)]);
    while let Some((time, _, commit, parents)) = queue.pop() {
        for &id in &parents {
            if !trees.contains_key(&id) {
                let parent = objects.commit(id)?;
                trees.insert(id, parent.tree);
                queue.push((parent.time, Reverse(trees.len()), id, parent.parents));
            }
        }
        each(match parents[..] {
            [] => Err(Step::NoParent),
            [base] => {
                let commits = [base, commit];
                Ok(Edge { commits, trees: commits.map(|id| trees[&id]), time })
            }
            _ => Err(Step::Merge),
        });
    }
    Ok(())
}
