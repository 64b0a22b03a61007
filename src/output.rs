//! Where results go: to stdout, or to a file that is whole or else untouched.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, ErrorKind, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use anyhow::Context;

use crate::exit::{Failure, Refuse};

/// Writes to stdout. A reader that leaves early is no failure, and gives `None`.
pub fn to_stdout<T>(write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<Option<T>> {
    match buffered(io::stdout().lock(), write) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(None),
        written => written.map(Some),
    }
}

/// Writes text to stdout.
pub fn print(text: &str) -> io::Result<()> {
    to_stdout(|out| out.write_all(text.as_bytes())).map(drop)
}

/// Replaces the file at `path` once `write` has succeeded.
pub fn to_file<T>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> Result<T, Failure> {
    let context = || format!("can't write {}", path.display());
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe is written to, never replaced.
        let device = File::create(path).with_context(context).or_refuse()?;
        return Ok(buffered(device, write).with_context(context)?);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let draft = tempfile::Builder::new()
        .permissions(old.map_or(Permissions::from_mode(0o666), |old| old.permissions()))
        .tempfile_in(target.parent().unwrap_or(&target))
        .with_context(context)
        .or_refuse()?;
    let result = buffered(draft.as_file(), write).with_context(context)?;
    draft.as_file().sync_all().with_context(context)?;
    draft.persist(&target).map_err(|failed| failed.error).with_context(context)?;
    Ok(result)
}

/// Writes a file that must not exist yet.
pub fn to_new_file(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(text.as_bytes())
}

fn buffered<T>(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> io::Result<T> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let result = write(&mut out)?;
    out.flush()?;
    Ok(result)
}

/// A path as one word of a command that the user may paste into a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).unwrap_or(text.clone()).into_owned()
}
