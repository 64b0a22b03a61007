//! A writable clone: where an agent works, or where checks run.

mod changes;
mod edit;
mod patch;
mod scan;

use std::{
    fs,
    path::{self, Path, PathBuf},
};

pub use self::changes::{Change, changed_paths};
use self::patch::{Patch, Version};
use crate::{
    Checkout,
    error::{At, Result},
    file::{self, Stamp},
    populate::{self, Contents, Origin},
    tree::{self, Entry, Kind},
};

/// A writable clone. It pins the checkout whose packs it reads.
pub struct Workspace {
    checkout: Checkout,
    root: PathBuf,
    /// The base's entries, each file with its status as it was written.
    entries: Vec<(Entry, Option<Stamp>)>,
}

impl Workspace {
    pub(crate) fn new(checkout: Checkout, dir: &Path) -> Result<Self> {
        let root = fs::create_dir_all(dir).and_then(|()| path::absolute(dir)).at(dir)?;
        let (base, overlay, objects) = (checkout.base(), &*checkout.overlay, &checkout.objects()?);
        let entries = tree::list(&objects.reader(), base, overlay)?;
        let shallow = &checkout.built.layer.shallow;
        let contents = Contents { base, shallow, objects, entries: &entries, overlay };
        let written = populate::populate(&root, &contents, Origin::Checkout(checkout.path()))?;
        let stamps = written.iter().map(|status| status.as_ref().map(Stamp::of));
        Ok(Self { checkout, root, entries: entries.into_iter().zip(stamps).collect() })
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// What a lane must be able to read for git to work here.
    pub fn readable_paths(&self) -> Vec<PathBuf> {
        vec![self.checkout.path().join(populate::PACK_FOLDER)]
    }

    /// The tree as it stands, less ignored files and the overlay, as a patch of at most `limit`
    /// bytes. Call it once the lane's processes have ended. Nothing in a `.git` is read, and the
    /// patch depends only on the two trees.
    pub fn result(&self, limit: u64) -> Result<String> {
        let objects = self.checkout.objects()?;
        let (reader, mut buffer) = (objects.reader(), Vec::new());
        let mut patch = Patch::new(limit);
        for (path, suspect) in scan::suspects(self, limit)? {
            let old = match suspect.old {
                Some(&Entry { kind: Kind::File(mode), ref id, .. }) => {
                    Some(Version { mode, bytes: reader.blob(id, &mut buffer)? })
                }
                _ => None,
            };
            let on_disk = file::join(&self.root, &path);
            let bytes = suspect.new.map(|mode| file::contents(&on_disk, mode)).transpose()?;
            let new =
                suspect.new.zip(bytes.as_deref()).map(|(mode, bytes)| Version { mode, bytes });
            if old != new {
                patch.push(&path, old, new)?;
            }
        }
        Ok(patch.into_text())
    }
}
