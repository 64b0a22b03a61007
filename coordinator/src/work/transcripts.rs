//! The folder of transcripts beside a report.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use trial::Digest;

use crate::error::{Error, Result};

/// Stores a transcript durably, under its digest.
pub(super) fn keep(folder: &Path, gzipped: &[u8]) -> Result<Digest> {
    let digest = Digest::of(gzipped);
    let path = path_in(folder, digest);
    let write = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(gzipped)?;
        file.as_file().sync_data()?;
        file.persist(&path)?;
        File::open(folder)?.sync_all()
    };
    write().map(|()| digest).map_err(|cause| Error::Write { path, cause })
}

pub(super) fn path_in(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("{digest}.gz"))
}
