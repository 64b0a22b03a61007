//! Small values that are sent or stored with a digest, so that damage can't pass for data.

use std::{
    fs,
    io::{self, ErrorKind, Read, Write},
    path::Path,
    time::SystemTime,
};

use serde::{Serialize, de::DeserializeOwned};
use trial::Digest;

use crate::error::{At, Result};

pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?;
    out.write_all(&[&length.to_be_bytes()[..], &Digest::of(&json).0, &json].concat())
}

pub fn read<T: DeserializeOwned>(input: &mut dyn Read) -> io::Result<T> {
    let (mut length, mut digest, mut json) = ([0; 4], [0; 32], Vec::new());
    input.read_exact(&mut length)?;
    input.read_exact(&mut digest)?;
    input.take(u32::from_be_bytes(length).into()).read_to_end(&mut json)?;
    if Digest::of(&json) != Digest(digest) {
        return Err(io::Error::new(ErrorKind::InvalidData, "a header does not match its digest"));
    }
    Ok(serde_json::from_slice(&json)?)
}

/// The file that says what a folder of the cache holds. It is written last.
const NAME: &str = "record";

pub fn save(folder: &Path, value: &impl Serialize) -> Result<()> {
    let path = folder.join(NAME);
    fs::File::create(&path).and_then(|mut file| write(&mut file, value)).at(&path)
}

/// `None` for a folder that was left unfinished, or is damaged.
pub fn load<T: DeserializeOwned>(folder: &Path) -> Option<T> {
    read(&mut fs::read(folder.join(NAME)).ok()?.as_slice()).ok()
}

/// Marks a folder as used now. Failing to only changes the order of a later eviction.
pub fn touch(folder: &Path) {
    fs::File::open(folder.join(NAME)).and_then(|file| file.set_modified(SystemTime::now())).ok();
}

pub fn touched(folder: &Path) -> SystemTime {
    fs::metadata(folder.join(NAME))
        .and_then(|file| file.modified())
        .unwrap_or(SystemTime::UNIX_EPOCH)
}
