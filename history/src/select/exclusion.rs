//! The changes of earlier manifests, which a held-out set must not share.

use std::{collections::HashSet, path::PathBuf};

use trial::{CommitId, Manifest};

use super::Error;
use crate::freeze::read_capped;

/// The commits that `--exclude` names.
#[derive(Clone, Debug)]
pub struct Exclusion(HashSet<CommitId>);

impl Exclusion {
    /// Reads a comma-separated list of manifests.
    pub fn read(list: &str) -> Result<Self, Error> {
        let mut commits = HashSet::new();
        for name in list.split(',').map(str::trim) {
            if name.is_empty() {
                return Err(Error::ExcludeEmpty);
            }
            let path = PathBuf::from(name);
            let bytes = read_capped(&path)
                .map_err(|cause| Error::ExcludeUnreadable { path: path.clone(), cause })?;
            let named = Manifest::commits(&bytes);
            commits.extend(named.map_err(|cause| Error::ExcludeInvalid { path, cause })?);
        }
        Ok(Self(commits))
    }

    pub(super) fn names(&self, commit: CommitId) -> bool {
        self.0.contains(&commit)
    }
}
