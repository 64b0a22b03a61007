//! Finds an agent's program, and the files that it needs in order to start.

use std::{
    fs::{self, File},
    io::Read as _,
    os::unix::fs::PermissionsExt as _,
    path::{Path, PathBuf},
};

use sandbox::{Command, Scratch};

use crate::{Error, cli::Profile};

#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    /// For an npm launcher, whose `env node` would not find a node outside the lane's `PATH`.
    node: Option<PathBuf>,
    read: Vec<PathBuf>,
}

impl Program {
    /// A program that is one file.
    pub fn file(given: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Unreadable { path: given.to_owned(), cause };
        let path = given.canonicalize().map_err(unreadable)?;
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() || metadata.permissions().mode() & 0o111 == 0 {
            return Err(Error::NotExecutable(given.to_owned()));
        }
        Ok(Self { read: vec![path.clone()], path, node: None })
    }

    /// A CLI, with the rest of its package.
    pub fn installed(profile: &Profile, command: Option<&Path>) -> Result<Self, Error> {
        let mut program = match command {
            Some(path) => Self::file(&which::which(path).unwrap_or_else(|_| path.to_owned()))?,
            None => Self::file(&which::which(profile.name).map_err(|_| Error::NotInstalled {
                name: profile.name,
                install: profile.install,
            })?)?,
        };
        program.read.extend(package(&program.path, profile.name));
        if is_node_script(&program.path) {
            let node = which::which("node").ok().and_then(|node| node.canonicalize().ok());
            let node = node.ok_or_else(|| Error::NoNode(program.path.clone()))?;
            program.read.push(node.clone());
            program.node = Some(node);
        }
        Ok(program)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts the program with no argument of its own.
    pub fn command<'a>(&self, scratch: &'a Scratch) -> Command<'a> {
        let mut command = Command::new(self.node.as_ref().unwrap_or(&self.path), scratch);
        command.args.extend(self.node.as_ref().map(|_| self.path.clone().into()));
        command.read.clone_from(&self.read);
        command
    }
}

/// The files that come with `program`, and no more: the folder around it may hold anything.
fn package(program: &Path, name: &str) -> Vec<PathBuf> {
    let is_module = |path: &&Path| path.parent().is_some_and(|up| up.ends_with("node_modules"));
    // An npm scope, such as `@openai`, holds both the launcher and each platform's binary.
    if let Some(scope) = program.ancestors().find(is_module) {
        return entries(scope).collect();
    }
    let folder = program.parent().unwrap_or(program);
    match folder.parent() {
        Some(root) if root.join(format!("{name}-package.json")).is_file() => vec![root.to_owned()],
        _ => entries(folder).filter(|path| is_helper(path, name)).collect(),
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.path().canonicalize().ok())
}

fn is_helper(path: &Path, name: &str) -> bool {
    let prefix = format!("{name}-");
    path.is_file()
        && path.file_name().is_some_and(|file| file.to_string_lossy().starts_with(&prefix))
}

fn is_node_script(path: &Path) -> bool {
    const SHEBANG: &[u8; 19] = b"#!/usr/bin/env node";
    let mut start = [0; SHEBANG.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *SHEBANG
}
