//! The coordinator's side: one thin pack for each base, cut when a worker first needs it.

mod cut;
mod delta;
mod graph;
mod novelty;

use std::{
    collections::{HashMap, HashSet},
    fs,
    io::{BufRead, BufReader, BufWriter, Write},
    num::NonZero,
    path::Path,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use gix_pack::cache::lru::MemoryCappedHashmap;
use history::Repository;
use tempfile::TempDir;
use trial::CommitId;

use self::graph::Graph;
use crate::{
    error::{At, Error, Result},
    lock, record,
    wire::{Boundary, PackSize, Plan},
};

type Odb = gix::odb::Handle;

const MOST_CUTS_AT_ONCE: usize = 4;
const DELTA_CACHE_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 1 << 16;

/// Serves the bases of one run.
///
/// A base's pack depends only on the run's set of bases, so it is cut once for all workers.
pub struct PackSource {
    history: Repository,
    packs: HashMap<CommitId, Mutex<Option<PackSize>>>,
    graph: Mutex<Graph>,
    readers: Vec<Mutex<Odb>>,
    next_reader: AtomicUsize,
    scratch: TempDir,
}

impl PackSource {
    /// Reads nothing yet. Packs are kept in a new folder in `scratch` until this is dropped.
    pub fn new(history: Repository, bases: &[CommitId], scratch: &Path) -> Result<Self> {
        let mut odb = history.gix().objects.into_inner();
        odb.prevent_pack_unload();
        odb.ignore_replacements = true;
        odb.set_pack_cache(|| Box::new(MemoryCappedHashmap::new(DELTA_CACHE_BYTES)));
        let readers =
            thread::available_parallelism().map_or(1, NonZero::get).min(MOST_CUTS_AT_ONCE);
        Ok(Self {
            packs: bases.iter().map(|&base| (base, Mutex::default())).collect(),
            graph: Mutex::new(Graph::new(odb.clone(), bases, history.shallow())),
            readers: (0..readers).map(|_| Mutex::new(odb.clone())).collect(),
            next_reader: AtomicUsize::new(0),
            scratch: tempfile::Builder::new().prefix("packs-").tempdir_in(scratch).at(scratch)?,
            history,
        })
    }

    /// What a worker passes to [`Store::begin_run`](crate::Store::begin_run).
    pub fn boundary(&self) -> Boundary {
        Boundary::of(self.history.shallow())
    }

    /// Writes what a worker that holds the bases `held` lacks for `base`.
    pub fn serve(&self, base: CommitId, held: &[CommitId], out: &mut dyn Write) -> Result<()> {
        if !self.packs.contains_key(&base) {
            return Err(Error::NotABase(base));
        }
        let held: HashSet<_> = held.iter().copied().collect();
        let steps =
            lock(&self.graph).steps(base, &held).map_err(|cause| self.unreadable(&cause))?;
        let plan = Plan { boundary: self.boundary(), steps };
        record::write(out, &plan).map_err(Error::Send)?;
        for step in &plan.steps {
            let path = self.scratch.path().join(step.base.to_string());
            record::write(out, &self.cut_once(step.base, &path)?).map_err(Error::Send)?;
            send(&path, out)?;
        }
        out.flush().map_err(Error::Send)
    }

    fn cut_once(&self, base: CommitId, path: &Path) -> Result<PackSize> {
        let mut known = lock(&self.packs[&base]);
        if let Some(size) = known.filter(|_| path.exists()) {
            return Ok(size);
        }
        let commits = lock(&self.graph).commits(base);
        let odb = self.reader();
        let objects = novelty::objects(&odb, &commits).map_err(|cause| self.unreadable(&cause))?;
        let out = BufWriter::with_capacity(CHUNK_BYTES, fs::File::create(path).at(path)?);
        let size = cut::write(&odb, &objects, out).map_err(|failure| {
            fs::remove_file(path).ok();
            match failure {
                cut::Failure::Read(cause) => self.unreadable(&cause),
                cut::Failure::Write(cause) => Error::io(path, cause),
            }
        })?;
        Ok(*known.insert(size))
    }

    /// Waits for one of the few readers, which bounds how many cuts run at once. The first is
    /// preferred, since its cache holds what the last cut read.
    fn reader(&self) -> MutexGuard<'_, Odb> {
        self.readers.iter().find_map(|reader| reader.try_lock().ok()).unwrap_or_else(|| {
            let turn = self.next_reader.fetch_add(1, Ordering::Relaxed);
            lock(&self.readers[turn % self.readers.len()])
        })
    }

    fn unreadable(&self, cause: &gix::Error) -> Error {
        let cause = cause.probable_cause().to_string();
        Error::History { path: self.history.path().to_owned(), cause }
    }
}

fn send(path: &Path, out: &mut dyn Write) -> Result<()> {
    let mut pack = BufReader::with_capacity(CHUNK_BYTES, fs::File::open(path).at(path)?);
    loop {
        let chunk = pack.fill_buf().at(path)?;
        let length = chunk.len();
        if length == 0 {
            return Ok(());
        }
        out.write_all(chunk).map_err(Error::Send)?;
        pack.consume(length);
    }
}
