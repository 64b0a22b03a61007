//! The operator's login file.
//!
//! A refresh token works once. If lanes held it, the first to use it would end the login for the
//! others and for the operator. So lanes get the access token alone, and the worker has the login
//! renewed ahead of time, under a lock that every worker on the machine takes.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Cli, Credential, Profile};
use crate::{Kind, environment::setting};

/// A lane's output is scrubbed after its token may have left the file.
static TOKENS_SEEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A login file, locked until this is dropped.
pub struct LoginFile {
    path: PathBuf,
    _lock: File,
}

impl LoginFile {
    pub fn lock(path: &Path) -> io::Result<Self> {
        let lock = File::open(path)?;
        lock.lock()?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    pub fn read(&self) -> io::Result<Value> {
        let saved = serde_json::from_slice(&fs::read(&self.path)?)?;
        note_tokens(&saved, &mut TOKENS_SEEN.lock());
        Ok(saved)
    }

    pub fn share(&self, cli: &dyn Cli) -> io::Result<Credential> {
        cli.share_login(&self.read()?).ok_or_else(|| io::Error::other("it holds no key or token"))
    }

    pub fn writable(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }

    /// Lays `renewed` over `saved`, in place: the file may be a mount, and it carries the lock.
    pub fn save(&self, saved: &Value, renewed: Value) -> io::Result<()> {
        let mut merged = saved.clone();
        overlay(&mut merged, renewed);
        let mut file = self.writable()?;
        // Padding makes it one write, with no moment at which the file is not JSON.
        let mut bytes = serde_json::to_vec(&merged)?;
        let old_length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        bytes.resize(bytes.len().max(old_length), b' ');
        file.write_all(&bytes)?;
        file.sync_all()
    }
}

/// The login files that exist, each with its name in words. No lane may be able to read them.
pub fn login_paths() -> Vec<(String, PathBuf)> {
    let profiles = Kind::ALL.into_iter().filter_map(|kind| Some(kind.cli()?.profile()));
    let named = profiles.filter_map(|it| Some((format!("the login of {}", it.name), path(it)?)));
    named.filter(|(_, path)| path.exists()).collect()
}

pub fn path(profile: &Profile) -> Option<PathBuf> {
    let moved = setting(profile.folder_variable).map(PathBuf::from);
    let folder = moved.or_else(|| Some(env::home_dir()?.join(profile.folder)))?;
    Some(folder.join(profile.login_file))
}

pub fn tokens_seen() -> BTreeSet<String> {
    TOKENS_SEEN.lock().clone()
}

fn note_tokens(value: &Value, tokens: &mut BTreeSet<String>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        let name = name.to_ascii_lowercase();
        if name.ends_with("token") || name.ends_with("key") {
            tokens.extend(field.as_str().map(str::to_owned));
        }
        note_tokens(field, tokens);
    }
}

fn overlay(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, field) in new {
                overlay(old.entry(name).or_insert(Value::Null), field);
            }
        }
        (_, Value::Null) => {}
        (old, new) => *old = new,
    }
}
