//! The folders that lanes write: one area for each worker, and in it a scratch for each lane.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::command::failed_to;
use crate::readable::entries;
use crate::walk;

const AREA_PREFIX: &str = "cem-trial-lanes-";

/// A lane's three private folders, empty at first and removed on drop.
///
/// The lane can't rename or replace them. Never hard-link a file into them: it could be written.
#[derive(Debug)]
pub struct Scratch {
    folders: [PathBuf; 3],
    _area: Arc<Area>,
}

impl Scratch {
    pub(crate) fn new(area: &Arc<Area>) -> io::Result<Self> {
        let home = random_folder(&area.path, "", ".home")
            .map_err(failed_to("make a folder in", &area.path))?;
        let (tmp, work) = (home.with_extension("tmp"), home.with_extension("work"));
        let scratch = Self { folders: [home, tmp, work], _area: Arc::clone(area) };
        for folder in &scratch.folders[1..] {
            rustix::fs::mkdir(folder, rustix::fs::Mode::RWXU).map_err(failed_to("make", folder))?;
        }
        Ok(scratch)
    }

    /// The lane's `HOME`.
    pub fn home(&self) -> &Path {
        &self.folders[0]
    }

    /// The lane's `TMPDIR`.
    pub fn tmp(&self) -> &Path {
        &self.folders[1]
    }

    /// Where the caller may put a writable clone.
    pub fn work(&self) -> &Path {
        &self.folders[2]
    }

    pub(crate) fn folders(&self) -> &[PathBuf; 3] {
        &self.folders
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.folders.iter().for_each(|folder| remove(folder));
    }
}

/// One worker's folder in the scratch root, locked for as long as that worker lives.
#[derive(Debug)]
pub(crate) struct Area {
    pub path: PathBuf,
    _lock: File,
}

impl Area {
    /// Makes an area in `root`, and removes those of workers that are gone.
    pub fn new(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let is_ours =
            |stat: fs::Metadata| stat.is_dir() && stat.uid() == rustix::process::geteuid().as_raw();
        for entry in entries(&root) {
            let path = entry.path();
            if Self::any_holds(&root, &path)
                && entry.metadata().is_ok_and(is_ours)
                && let Ok(claim) = File::open(&path)
                && claim.try_lock().is_ok()
            {
                remove(&path);
            }
        }
        loop {
            // Until it is locked, another worker that starts may take it for abandoned.
            let path = random_folder(&root, AREA_PREFIX, "")?;
            let lock = locked(&path);
            if path.try_exists()? {
                return Ok(Self { _lock: lock?, path });
            }
        }
    }

    /// Whether `path` is an area in `root`, or lies in one.
    pub fn any_holds(root: &Path, path: &Path) -> bool {
        path.strip_prefix(root).is_ok_and(|rest| rest.to_string_lossy().starts_with(AREA_PREFIX))
    }

    /// Removes the area at `path`, once its worker has let go of it.
    pub fn remove_abandoned(path: &Path) {
        if let Ok(_claim) = locked(path) {
            remove(path);
        }
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn locked(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

fn random_folder(parent: &Path, prefix: &str, suffix: &str) -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(prefix).suffix(suffix).rand_bytes(8).permissions(Permissions::from_mode(0o700));
    Ok(builder.tempdir_in(parent)?.keep())
}

fn remove(folder: &Path) {
    if let Err(error) = walk::remove(folder) {
        tracing::warn!(folder = %folder.display(), %error, "can't remove a scratch folder");
    }
}
