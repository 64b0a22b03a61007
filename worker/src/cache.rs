//! A worker's folder: its clones, the programs that it was sent, and its undelivered outcomes.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use clones::Store;
use trial::Digest;

use crate::Error;

pub struct Cache {
    pub(crate) store: Store,
    root: PathBuf,
}

impl Cache {
    /// Opens the cache in `folder`, which one worker can use at a time.
    pub fn open(folder: &Path, cap_bytes: u64) -> Result<Self, Error> {
        let unusable = |cause| Error::Cache { path: folder.to_owned(), cause };
        let root = path::absolute(folder).map_err(unusable)?;
        let make = |path: PathBuf| DirBuilder::new().recursive(true).mode(0o700).create(path);
        make(root.join("outcomes")).map_err(unusable)?;
        let cache = Self { store: Store::open(&root.join("clones"), cap_bytes)?, root };
        // What a run put here is of no use once its worker is gone.
        _ = fs::remove_dir_all(cache.programs());
        make(cache.programs()).map_err(unusable)?;
        Ok(cache)
    }

    /// Opens the first of `parent`'s numbered caches that no other worker is using.
    pub fn first_free(parent: &Path, cap_bytes: u64) -> Result<Self, Error> {
        let mut opened = (0_u32..).map(|n| Self::open(&parent.join(n.to_string()), cap_bytes));
        let free =
            opened.find(|cache| !matches!(cache, Err(Error::Clones(clones::Error::InUse(_)))));
        free.expect("the numbers outlast the workers")
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub(crate) fn outcomes(&self) -> PathBuf {
        self.root.join("outcomes")
    }

    pub(crate) fn programs(&self) -> PathBuf {
        self.root.join("programs")
    }

    /// Makes an executable file of `bytes`. Its name is their digest, which tells a lane nothing.
    pub(crate) fn program(&self, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.programs().join(Digest::of(bytes).to_string());
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(self.programs())?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(0o555))?;
            // A file that is still open for writing can't be run.
            file.into_temp_path().persist(&path)?;
        }
        Ok(path)
    }
}
