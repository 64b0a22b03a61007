//! Outcomes kept on disk until the coordinator acknowledges them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use prost::Message;
use trial::Digest;

/// How long outcomes wait for a run that may never be resumed.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// A quicker job is cheaper to run again after a power cut than to sync.
const WORTH_SYNCING_MS: u64 = 500;

/// One run's outcomes, in files named `RUN-JOB-ATTEMPT-DIGEST`.
pub(crate) struct Spool {
    folder: PathBuf,
    prefix: String,
}

/// An encoded outcome. It stays in memory too if it is small, or could not be written.
#[derive(Clone)]
pub(crate) struct Spooled {
    path: PathBuf,
    bytes: Option<Bytes>,
}

impl Spool {
    pub fn new(folder: PathBuf, run: &str) -> Self {
        Self { folder, prefix: format!("{:.16}-", Digest::of(run)) }
    }

    pub fn keep(&self, grant: proto::Grant, outcome: &proto::Outcome) -> Spooled {
        let bytes = Bytes::from(outcome.encode_to_vec());
        let name = format!("{}{}-{}-{}", self.prefix, grant.job, grant.attempt, Digest::of(&bytes));
        let path = self.folder.join(name);
        let written =
            write(&path, &bytes, outcome.wall_ms.is_some_and(|ms| ms >= WORTH_SYNCING_MS));
        if let Err(error) = &written {
            tracing::error!(%error, folder = %self.folder.display(), "cannot keep an outcome on disk");
            _ = fs::remove_file(&path);
        }
        let in_memory = written.is_err() || bytes.len() <= proto::CHUNK_BYTES;
        Spooled { path, bytes: in_memory.then_some(bytes) }
    }

    /// What earlier processes left undelivered. Torn files, and those too old to matter, go.
    pub fn recover(&self) -> Vec<(proto::Grant, Spooled)> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let recovered = entries.filter_map(|entry| {
            let spooled = Spooled { path: entry.path(), bytes: None };
            let name = entry.file_name().into_string().ok()?;
            let Some(name) = name.strip_prefix(&self.prefix) else {
                if entry.metadata().ok()?.modified().ok()?.elapsed().ok()? > KEPT_FOR {
                    spooled.remove();
                }
                return None;
            };
            let mut fields = name.split('-').map(str::parse);
            let grant = proto::Grant { job: fields.next()?.ok()?, attempt: fields.next()?.ok()? };
            if spooled.read().is_none() {
                spooled.remove();
                return None;
            }
            Some((grant, spooled))
        });
        recovered.collect()
    }
}

impl Spooled {
    /// `None` if the file is gone or damaged.
    pub fn read(&self) -> Option<Bytes> {
        self.bytes.clone().or_else(|| {
            let bytes = fs::read(&self.path).ok()?;
            self.path.to_str()?.ends_with(&Digest::of(&bytes).to_string()).then(|| bytes.into())
        })
    }

    pub fn remove(&self) {
        // If it stays, it is delivered once more and counted once.
        _ = fs::remove_file(&self.path);
    }
}

fn write(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.write_all(bytes)?;
    if sync {
        file.sync_all()?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_process_finds_the_whole_outcomes_of_its_own_run() {
        let folder = tempfile::tempdir().unwrap();
        let spool = |run| Spool::new(folder.path().to_owned(), run);
        let outcome = proto::Outcome { wall_ms: Some(900), ..proto::Outcome::default() };
        let grant = |attempt| proto::Grant { job: 7, attempt };
        spool("a").keep(grant(1), &outcome);
        spool("b").keep(grant(2), &outcome);
        let torn = spool("a").keep(grant(3), &outcome);
        fs::write(&torn.path, b"").unwrap();

        let [(found, spooled)] = &spool("a").recover()[..] else { panic!("one outcome is whole") };
        assert_eq!((*found, spooled.read().unwrap()), (grant(1), outcome.encode_to_vec().into()));
        assert_eq!(spool("b").recover().len(), 1);
        assert!(!torn.path.exists());
    }
}
