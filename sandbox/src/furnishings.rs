//! What lanes find ready besides their clone: programs, and links to packages that they may read.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// None of this makes a path readable; `allow_read` does.
#[derive(Debug, Default)]
pub struct Furnishings {
    /// Folders for the front of `PATH`.
    pub programs: Vec<PathBuf>,
    /// Links in each lane's `HOME`, with their targets.
    pub links_in_home: Vec<(&'static str, PathBuf)>,
    /// Links in the folder that holds every work folder.
    pub links_above: Vec<(&'static str, PathBuf)>,
}

pub(crate) fn make_links(folder: &Path, links: &[(&str, PathBuf)]) -> io::Result<()> {
    links.iter().try_for_each(|(name, target)| {
        let link = folder.join(name);
        fs::create_dir_all(link.parent().unwrap_or(folder))?;
        symlink(target, link)
    })
}
