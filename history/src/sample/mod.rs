//! A small history to try the harness on: a shell library that gains one function a commit.

mod functions;
mod project;

use std::{fmt::Write, path::Path};

use functions::{ADDED, FIRST};
use project::Project;

use crate::git::{Git, GitError};

/// 6 January 2025, 09:00 UTC. Each commit is a day after the last.
const START: usize = 1_736_154_000;

/// Creates the sample history as a bare repository at `dir`. Its commits have the same ids on
/// every machine.
pub fn create(dir: &Path) -> Result<(), GitError> {
    let options = ["--quiet", "--bare", "--initial-branch=main", "--"];
    Git::new("init").args(options).arg(dir).output()?;
    Git::new("fast-import").git_dir(dir).arg("--quiet").feed(stream().as_bytes())?;
    Ok(())
}

fn stream() -> String {
    let mut stream = Stream::default();
    let mut project = Project { functions: FIRST.iter().collect(), notes: 0 };
    let mut tip = stream.commit("Start a library of shell helpers", &[], &project);
    for (function, count) in ADDED.iter().zip(1..) {
        let before = project.clone();
        project.functions.push(function);
        let added = stream.commit(&function.commit_message(), &[tip], &project);
        // Every fourth function is written on a branch, while the README changes on main.
        tip = if count % 4 == 0 {
            project.notes += 1;
            let noted = Project { notes: project.notes, ..before };
            let noted = stream.commit("Say more in the README", &[tip], &noted);
            stream.commit(&format!("Merge branch '{}'", function.name), &[noted, added], &project)
        } else {
            added
        };
    }
    stream.text
}

/// Input for `git fast-import`.
#[derive(Default)]
struct Stream {
    text: String,
    commits: usize,
}

impl Stream {
    /// Adds a commit of the whole project, and returns its mark.
    fn commit(&mut self, message: &str, parents: &[usize], project: &Project) -> usize {
        let time = START + self.commits * 86_400;
        self.commits += 1;
        let data = |text: &str| format!("data {}\n{text}", text.len());
        let mut lines = vec![
            format!("commit refs/heads/main\nmark :{}", self.commits),
            format!("committer Sample <sample@example.invalid> {time} +0000"),
            data(&format!("{message}\n")),
        ];
        lines.extend(["from", "merge"].iter().zip(parents).map(|(key, at)| format!("{key} :{at}")));
        let files = project.files().into_iter();
        lines.extend(files.map(|(path, text)| format!("M 644 inline {path}\n{}", data(&text))));
        writeln!(self.text, "{}", lines.join("\n")).expect("a string takes any text");
        self.commits
    }
}
