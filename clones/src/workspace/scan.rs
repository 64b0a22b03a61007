//! Finds the files of a workspace that may have changed, by their status alone.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::Path,
};

use bstr::ByteSlice;
use gix_ignore::{Search, glob::pattern::Case, search::Ignore};

use super::Workspace;
use crate::{
    error::{At, Error, Result},
    file::{self, Mode, Stamp},
    tree::{Entry, Kind, SCRUBBED},
};

/// Less than the header that any added file puts in a patch.
const BYTES_PER_ADDED_FILE: u64 = 64;

/// A path that is not as it was written.
pub struct Suspect<'a> {
    pub old: Option<&'a Entry>,
    /// What is there now. It can be read.
    pub new: Option<Mode>,
}

/// Refuses as soon as the files' sizes alone show that the patch would pass `limit`.
pub fn suspects(workspace: &Workspace, limit: u64) -> Result<BTreeMap<Vec<u8>, Suspect<'_>>> {
    let mut scan = Scan {
        root: &workspace.root,
        limit,
        growth: 0,
        unseen: HashMap::with_capacity(workspace.entries.len()),
        tracked_folders: HashSet::new(),
        left_out: workspace.checkout.overlay.iter().map(|file| file.path.as_bytes()).collect(),
        ignores: Search::default(),
        suspects: BTreeMap::new(),
    };
    scan.left_out.insert(SCRUBBED.as_bytes());
    for (entry, stamp) in &workspace.entries {
        match (entry.kind, stamp) {
            (_, Some(stamp)) => _ = scan.unseen.insert(&entry.path, (entry, *stamp)),
            (Kind::Folder, _) => _ = scan.tracked_folders.insert(&entry.path),
            _ => _ = scan.left_out.insert(&entry.path),
        }
    }
    let mut pending = Vec::new();
    if let Some(status) = file::inspect(scan.root)?.filter(fs::Metadata::is_dir) {
        unlock(scan.root, &status)?;
        pending.push(Visit { prefix: Vec::new(), is_ignored: false, ignore_files: 0 });
    }
    while let Some(visit) = pending.pop() {
        scan.visit(&visit, &mut pending)?;
    }
    let gone = scan.unseen.into_iter();
    let gone = gone.map(|(path, (old, _))| (path.to_vec(), Suspect { old: Some(old), new: None }));
    scan.suspects.extend(gone);
    Ok(scan.suspects)
}

struct Scan<'a> {
    root: &'a Path,
    limit: u64,
    /// The least that the suspects so far put in the patch.
    growth: u64,
    unseen: HashMap<&'a [u8], (&'a Entry, Stamp)>,
    tracked_folders: HashSet<&'a [u8]>,
    /// The overlay, what it displaced, what was scrubbed, and submodules.
    left_out: HashSet<&'a [u8]>,
    ignores: Search,
    suspects: BTreeMap<Vec<u8>, Suspect<'a>>,
}

/// A folder to look into.
struct Visit {
    /// Empty, or ending in `/`.
    prefix: Vec<u8>,
    is_ignored: bool,
    /// How many `.gitignore` files stand in the folders above it.
    ignore_files: usize,
}

impl Scan<'_> {
    fn visit(&mut self, visit: &Visit, pending: &mut Vec<Visit>) -> Result<()> {
        let folder = file::join(self.root, &visit.prefix);
        self.ignores.patterns.truncate(visit.ignore_files);
        self.read_ignore_file(&folder)?;
        for item in fs::read_dir(&folder).at(&folder)? {
            let item = item.at(&folder)?;
            let name = item.file_name();
            let path = [&visit.prefix[..], name.as_bytes()].concat();
            if !file::is_safe_name(name.as_bytes()) || self.left_out.contains(&path[..]) {
                continue;
            }
            let status = item.metadata().at(&folder)?;
            let is_ignored = || visit.is_ignored || self.is_ignored(&path, status.is_dir());
            if status.is_dir() {
                let is_ignored = is_ignored();
                if !is_ignored || self.tracked_folders.contains(&path[..]) {
                    unlock(&item.path(), &status)?;
                    let (prefix, ignore_files) =
                        ([&path[..], b"/"].concat(), self.ignores.patterns.len());
                    pending.push(Visit { prefix, is_ignored, ignore_files });
                }
            } else if let Some(mode) = file::mode_of(&status)
                && (self.unseen.contains_key(&path[..]) || !is_ignored())
            {
                self.consider(path, mode, &status)?;
            }
        }
        Ok(())
    }

    fn consider(&mut self, path: Vec<u8>, mode: Mode, status: &fs::Metadata) -> Result<()> {
        let old = self.unseen.remove(&path[..]);
        self.growth = self.growth.saturating_add(match old {
            Some((_, stamp)) if stamp == Stamp::of(status) => return Ok(()),
            Some((_, stamp)) => status.len().saturating_sub(stamp.size),
            None => status.len() + BYTES_PER_ADDED_FILE,
        });
        if self.growth > self.limit {
            return Err(Error::TooLarge { limit: self.limit });
        }
        unlock(&file::join(self.root, &path), status)?;
        self.suspects.insert(path, Suspect { old: old.map(|(entry, _)| entry), new: Some(mode) });
        Ok(())
    }

    /// Like git, this follows no symlink to a `.gitignore`.
    fn read_ignore_file(&mut self, folder: &Path) -> Result<()> {
        let path = folder.join(".gitignore");
        let Some(status) = file::inspect(&path)?.filter(fs::Metadata::is_file) else {
            return Ok(());
        };
        if status.len() > self.limit {
            return Err(Error::TooLarge { limit: self.limit });
        }
        unlock(&path, &status)?;
        let bytes = fs::read(&path).at(&path)?;
        self.ignores
            .add_patterns_buffer(&bytes, &path, Some(self.root), Ignore::default())
            .at(&path)
    }

    fn is_ignored(&self, path: &[u8], is_dir: bool) -> bool {
        (self.ignores.pattern_matching_relative_path(path.as_bstr(), Some(is_dir), Case::Sensitive))
            .is_some_and(|found| !found.pattern.is_negative())
    }
}

/// Gives back to the owner the right to read, which a lane may have taken away.
fn unlock(path: &Path, status: &fs::Metadata) -> Result<()> {
    let needed = if status.is_dir() { 0o500 } else { 0o400 };
    if status.mode() & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(status.mode() | needed)).at(path)
}
