//! Writes a clone's files and its `.git`, without running git.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    time::{Duration, SystemTime},
};

use gix::index::{
    self,
    entry::{Flags, Stat, stat::Time},
};
use rayon::prelude::*;
use trial::CommitId;

use crate::{
    error::{At, Error, Result},
    file::{self, Access, File, Mode},
    objects::{Objects, Reader},
    tree::{Entry, Kind},
    wire::HASH,
};

const CONFIG: &str = "\
[core]
\trepositoryformatversion = 0
\tfilemode = true
\tbare = false
\tlogAllRefUpdates = false
\tprotectNTFS = false
[user]
\tname = Agent
\temail = agent@example.invalid
[gc]
\tauto = 0
[maintenance]
\tauto = false
";
/// Files are written as git stores them, so git must not convert them when it compares.
const ATTRIBUTES: &str = "* -text !eol !filter -ident !working-tree-encoding\n";
/// Git reads a file again whenever it is no older than the index, by whole seconds.
const FILE_AGE: Duration = Duration::from_secs(2);
/// Fewer files than this are written on the calling thread.
const FILES_PER_THREAD: usize = 1024;

/// What a clone is to hold.
pub struct Contents<'a> {
    pub base: CommitId,
    pub shallow: &'a [CommitId],
    pub objects: &'a Objects,
    pub entries: &'a [Entry],
    pub overlay: &'a [File],
}

/// What a clone is made from.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The clone is read-only, and hard-links the packs.
    Packs,
    /// The clone is a writable copy of this one, with which it shares no inode.
    Checkout(&'a Path),
}

impl Origin<'_> {
    fn access(self) -> Access {
        match self {
            Self::Packs => Access::ReadOnly,
            Self::Checkout(_) => Access::Writable,
        }
    }
}

/// Fills the empty folder `root`. Returns the status of each entry that was written as a file.
pub fn populate(
    root: &Path,
    contents: &Contents<'_>,
    origin: Origin<'_>,
) -> Result<Vec<Option<fs::Metadata>>> {
    for entry in contents.entries {
        if !entry.hidden && matches!(entry.kind, Kind::Folder | Kind::Submodule) {
            let path = file::join(root, &entry.path);
            fs::create_dir(&path).at(&path)?;
        }
    }
    let writer = Writer { root, origin, modified: SystemTime::now() - FILE_AGE };
    let written = (contents.entries.par_iter().with_min_len(FILES_PER_THREAD))
        .map_init(
            || (contents.objects.reader(), Vec::new()),
            |(reader, buffer), entry| match entry.kind {
                Kind::File(mode) if !entry.hidden => {
                    writer.write(entry, mode, reader, buffer).map(Some)
                }
                _ => Ok(None),
            },
        )
        .collect::<Result<Vec<_>>>()?;
    for file in contents.overlay {
        file::lay(file, root, origin.access())?;
    }
    let git_dir = root.join(".git");
    write_git_dir(&git_dir, contents.base, contents.shallow)?;
    link_packs(root, contents.objects, origin)?;
    write_index(&git_dir.join("index"), contents.entries, &written)?;
    Ok(written)
}

struct Writer<'a> {
    root: &'a Path,
    origin: Origin<'a>,
    modified: SystemTime,
}

impl Writer<'_> {
    fn write(
        &self,
        entry: &Entry,
        mode: Mode,
        reader: &Reader<'_>,
        buffer: &mut Vec<u8>,
    ) -> Result<fs::Metadata> {
        let path = file::join(self.root, &entry.path);
        if mode == Mode::Symlink {
            file::link(&path, reader.blob(&entry.id, buffer)?)?;
            return fs::symlink_metadata(&path).at(&path);
        }
        let mut out = file::create(&path, mode, self.origin.access())?;
        match self.origin {
            Origin::Packs => out.write_all(reader.blob(&entry.id, buffer)?).at(&path)?,
            Origin::Checkout(checkout) => {
                let source = file::join(checkout, &entry.path);
                io::copy(&mut fs::File::open(&source).at(&source)?, &mut out).at(&path)?;
            }
        }
        out.set_modified(self.modified).and_then(|()| out.metadata()).at(&path)
    }
}

/// Makes a git directory with no object, whose detached `HEAD` is `base`.
pub fn write_git_dir(git_dir: &Path, base: CommitId, shallow: &[CommitId]) -> Result<()> {
    let lines = |ids: &[CommitId]| ids.iter().map(|id| id.to_string() + "\n").collect::<String>();
    fs::create_dir(git_dir).at(git_dir)?;
    for folder in ["info", "objects", "objects/pack", "refs"] {
        fs::create_dir(git_dir.join(folder)).at(git_dir)?;
    }
    let (head, shallow) = (lines(&[base]), lines(shallow));
    let files = [
        ("HEAD", &*head),
        ("config", CONFIG),
        ("info/attributes", ATTRIBUTES),
        ("shallow", &shallow),
    ];
    for (name, text) in files.into_iter().filter(|(_, text)| !text.is_empty()) {
        fs::write(git_dir.join(name), text).at(git_dir)?;
    }
    Ok(())
}

pub const PACK_FOLDER: &str = ".git/objects/pack";

pub fn link_packs(root: &Path, objects: &Objects, origin: Origin<'_>) -> Result<()> {
    for source in objects.0.iter().flat_map(|bundle| [bundle.pack.path(), bundle.index.path()]) {
        let name = Path::new(PACK_FOLDER).join(source.file_name().unwrap_or_default());
        let path = root.join(&name);
        match origin {
            Origin::Packs => fs::hard_link(source, &path),
            Origin::Checkout(checkout) => symlink(checkout.join(&name), &path),
        }
        .at(&path)?;
    }
    Ok(())
}

fn write_index(path: &Path, entries: &[Entry], written: &[Option<fs::Metadata>]) -> Result<()> {
    let mut state = index::State::new(HASH);
    for (entry, written) in entries.iter().zip(written) {
        let mode = match entry.kind {
            Kind::Folder => continue,
            Kind::Submodule => index::entry::Mode::COMMIT,
            Kind::File(mode) => index::entry::Mode::from_bits_retain(file::mode_bits(mode)),
        };
        let flags =
            if entry.hidden { Flags::EXTENDED | Flags::SKIP_WORKTREE } else { Flags::empty() };
        let stat = written.as_ref().map(index_stat).unwrap_or_default();
        state.dangerously_push_entry(stat, entry.id, flags, mode, entry.path.as_ref());
    }
    state.sort_entries();
    let mut bytes = Vec::new();
    index::File::from_state(state, path)
        .write_to(&mut bytes, index::write::Options::default())
        .map_err(|cause| Error::gix(path, &cause))?;
    fs::write(path, bytes).at(path)
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "git's index keeps the low 32 bits of each field"
)]
fn index_stat(status: &fs::Metadata) -> Stat {
    Stat {
        mtime: Time { secs: status.mtime() as u32, nsecs: status.mtime_nsec() as u32 },
        ctime: Time { secs: status.ctime() as u32, nsecs: status.ctime_nsec() as u32 },
        dev: status.dev() as u32,
        ino: status.ino() as u32,
        uid: status.uid(),
        gid: status.gid(),
        size: status.size() as u32,
    }
}
