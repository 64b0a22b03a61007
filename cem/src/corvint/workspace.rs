//! A private repository in which corvint may write, removed when dropped.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use tempfile::TempDir;

use super::{
    failed,
    process::{self, Output},
};
use crate::error::Result;

const CORVINT_LIMIT: Duration = Duration::from_mins(2);
const GIT_LIMIT: Duration = Duration::from_mins(30);

/// No setting of the operator's, and one identity and date, so that commits are reproducible.
const ENVIRONMENT: [(&str, &str); 9] = [
    ("GIT_AUTHOR_DATE", "@946684800 +0000"),
    ("GIT_AUTHOR_EMAIL", "trial@example.invalid"),
    ("GIT_AUTHOR_NAME", "cem-trial"),
    ("GIT_COMMITTER_DATE", "@946684800 +0000"),
    ("GIT_COMMITTER_EMAIL", "trial@example.invalid"),
    ("GIT_COMMITTER_NAME", "cem-trial"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("LC_ALL", "C"),
];

#[derive(Debug)]
pub struct Workspace {
    /// Holds the repository, and serves as `HOME` and `TMPDIR`.
    folder: TempDir,
    root: String,
}

impl Workspace {
    /// A checkout of `base`, with objects of its own: git touches the packs that it finds an
    /// object in, so even a hard link would change the shared clone.
    pub fn copy_of(scratch: &Path, clone: &Path, base: &str) -> Result<Self> {
        let workspace = Self::empty(scratch)?;
        let clone = resolved(clone)?;
        workspace.git(&["fetch", "-q", "--update-shallow", "--no-auto-gc", "--", &clone, base])?;
        workspace.check_out(base)?;
        Ok(workspace)
    }

    /// A repository whose one commit holds one file.
    pub fn with_file(scratch: &Path, name: &str, text: &str) -> Result<Self> {
        let workspace = Self::empty(scratch)?;
        workspace.write(name, text.as_bytes())?;
        workspace.git(&["add", name])?;
        workspace.check_out(&workspace.commit_index(&[])?)?;
        Ok(workspace)
    }

    fn empty(scratch: &Path) -> Result<Self> {
        // corvint refuses a path with a symlink in it.
        let folder = TempDir::with_prefix_in("corvint-", resolved(scratch)?).map_err(failed)?;
        let root = format!("{}/repository", folder.path().display());
        fs::create_dir(&root).map_err(failed)?;
        let workspace = Self { folder, root };
        workspace.git(&["init", "-q", "--template="])?;
        Ok(workspace)
    }

    /// Commits the patch in the file `patch` on top of `base`, and gives the commit's id.
    pub fn commit_patch(&self, base: &str, patch: &str) -> Result<String> {
        self.git(&["apply", "--cached", "--whitespace=nowarn", patch])?;
        let target = self.commit_index(&["-p", base])?;
        self.check_out(&target)?;
        Ok(target)
    }

    fn commit_index(&self, parents: &[&str]) -> Result<String> {
        let tree = self.git(&["write-tree"])?;
        self.git(&[&["commit-tree", "-m", "change"], parents, &[&tree]].concat())
    }

    /// Leaves `.corvint` an empty folder, whatever the commit has there: it could be a symlink.
    fn check_out(&self, commit: &str) -> Result<()> {
        self.git(&["checkout", "-q", "--force", "--detach", commit])?;
        let own = self.path(".corvint");
        match fs::symlink_metadata(&own) {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&own).map_err(failed)?,
            Ok(_) => fs::remove_file(&own).map_err(failed)?,
            Err(_) => {}
        }
        fs::create_dir(own).map_err(failed)
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.root).join(name)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        fs::read_to_string(self.path(name))
            .map_err(|error| failed(format_args!("cannot read corvint's {name}: {error}")))
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path(name);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|error| failed(format_args!("cannot write {}: {error}", path.display())))
    }

    pub fn run(&self, program: &Path, args: &[&str]) -> Result<Output> {
        self.run_within(CORVINT_LIMIT, program, args)
    }

    fn git(&self, args: &[&str]) -> Result<String> {
        let stdout = self.run_within(GIT_LIMIT, Path::new("git"), args)?.success();
        let stdout =
            stdout.map_err(|error| failed(format_args!("git {}: {}", args[0], error.message)))?;
        Ok(stdout.trim().to_owned())
    }

    fn run_within(&self, limit: Duration, program: &Path, args: &[&str]) -> Result<Output> {
        let folder = self.folder.path();
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.root).env_clear().envs(ENVIRONMENT);
        command.env("HOME", folder).env("TMPDIR", folder);
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        process::run(command, folder, limit)
            .map_err(|error| failed(format_args!("cannot run {}: {error}", program.display())))
    }
}

fn resolved(path: &Path) -> Result<String> {
    let fault = |cause: &dyn std::fmt::Display| failed(format_args!("{}: {cause}", path.display()));
    let real = path.canonicalize().map_err(|error| fault(&error))?;
    real.into_os_string().into_string().map_err(|_| fault(&"the path is not UTF-8"))
}
