//! A repository with one commit, and the patches of edits to it.

use std::{env, fs, path::Path, process::Command};

use cem::Citation;
use tempfile::TempDir;

pub struct Repository {
    folder: TempDir,
    pub base: String,
}

impl Repository {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::committed(files, "Sample <sample@example.invalid>", "2001-01-01T00:00:00Z", "Base")
    }

    pub fn committed(files: &[(&str, &str)], author: &str, date: &str, message: &str) -> Self {
        let mut repository = Self { folder: TempDir::new().unwrap(), base: String::new() };
        repository.git(&["init", "-q"]);
        repository.stage(files);
        let (name, email) = author.trim_end_matches('>').split_once(" <").unwrap();
        let mut commit = repository.command(&["commit", "-qm", message]);
        for role in ["AUTHOR", "COMMITTER"] {
            for (field, value) in [("NAME", name), ("EMAIL", email), ("DATE", date)] {
                commit.env(format!("GIT_{role}_{field}"), value);
            }
        }
        assert!(commit.status().unwrap().success());
        repository.git(&["rev-parse", "HEAD"]).trim().clone_into(&mut repository.base);
        repository
    }

    /// `a.go` changes twice, `new.go` is made and `gone.go` deleted: four hunks.
    pub fn sample() -> (Self, String) {
        let old = (1..=20).map(|n| format!("line {n}\n")).collect::<Vec<_>>().concat();
        let new = old.replace("line 2\n", "line 9\n").replace("line 19\n", "changed\n");
        let repository = Self::new(&[
            ("a.go", &old),
            ("a_test.go", "one\r\ntwo\r\nthree"),
            ("docs/règle.md", "rule\n"),
            ("empty", ""),
            ("gone.go", "gone\n"),
        ]);
        repository.git(&["rm", "-q", "gone.go"]);
        let patch = repository.patch(&[("a.go", &new), ("new.go", "new\n")]);
        (repository, patch)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The patch that gives `files` these contents, after which they are put back.
    pub fn patch(&self, files: &[(&str, &str)]) -> String {
        self.stage(files);
        let patch = self.git(&["-c", "core.quotepath=false", "diff", "--cached"]);
        self.git(&["reset", "-q", "--hard"]);
        patch
    }

    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn stage(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = self.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        self.git(&["add", "-A"]);
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(args).current_dir(self.path()).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }
}

pub fn citation<'a>(hunk: &'a str, path: &'a str, lines: &'a str) -> Citation<'a> {
    Citation { hunk, path, lines, relation: "test-claim" }
}
