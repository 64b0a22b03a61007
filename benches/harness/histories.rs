//! Generates large histories, and keeps them in cargo's folder for the next run.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::Path,
    thread,
};

use anyhow::Result;
use history::git::Git;

use crate::bench::absolute;

/// Branches that are worked on side by side, and merged into `main` again and again.
const BRANCHES: usize = 8;

/// Of so many commits, one is a merge and one a candidate for either kind of trial.
const CYCLE: usize = 5;

/// A shell project in which every module has a test.
#[derive(Clone, Copy)]
pub struct Shape {
    pub commits: usize,
    pub files: usize,
}

impl Shape {
    pub fn with_candidates(candidates: usize, files: usize) -> Self {
        Self { commits: CYCLE * (candidates + BRANCHES), files }
    }

    /// The path of a bare repository of this shape.
    pub fn history(self) -> Result<String> {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("harness");
        let path = kept.join(format!("{}-commits-{}-files.git", self.commits, self.files));
        if !path.exists() {
            fs::create_dir_all(&kept)?;
            let unfinished = tempfile::tempdir_in(&kept)?;
            self.generate(unfinished.path())?;
            fs::rename(unfinished.keep(), &path)?;
        }
        absolute(&path)
    }

    fn generate(self, dir: &Path) -> Result<()> {
        Git::new("init").args(["--quiet", "--bare", "--initial-branch=main"]).arg(dir).output()?;
        let (reader, writer) = io::pipe()?;
        let writing = thread::spawn(move || self.write(&mut BufWriter::new(writer)));
        let import = Git::new("fast-import").git_dir(dir).args(["--quiet", "--active-branches=16"]);
        import.stream(reader, |stdout| io::copy(stdout, &mut io::sink()))?;
        writing.join().expect("writing does not panic")?;
        // A clone is packed like this, and not as fast-import leaves it.
        Git::new("repack").git_dir(dir).args(["-adfq", "--no-write-bitmap-index"]).output()?;
        Ok(())
    }

    fn write(self, out: &mut impl Write) -> io::Result<()> {
        let modules = (self.files / 2).max(1);
        commit(out, "main", 0)?;
        (0..modules).try_for_each(|module| source(out, module, 0).and(test(out, module, 0)))?;
        for branch in 0..BRANCHES {
            writeln!(out, "reset refs/heads/{branch}\nfrom refs/heads/main")?;
        }
        for number in 1..=self.commits {
            let (branch, module) = (number % BRANCHES, number * 7919 % modules);
            if number % CYCLE == 0 {
                commit(out, "main", number)?;
                writeln!(out, "merge refs/heads/{branch}")?;
                continue;
            }
            commit(out, &branch.to_string(), number)?;
            source(out, module, number)?;
            file(out, "NEWS", &format!("Version {number}\n"))?;
            if number % CYCLE == 1 {
                test(out, module, number)?;
            } else {
                file(out, "VERSION", &format!("{number}\n"))?;
            }
        }
        out.flush()
    }
}

fn commit(out: &mut impl Write, branch: &str, number: usize) -> io::Result<()> {
    let time = 1_600_000_000 + 60 * number;
    writeln!(out, "commit refs/heads/{branch}")?;
    writeln!(out, "committer Sample <sample@example.invalid> {time} +0000")?;
    writeln!(out, "data <<.\nMove on to version {number}\n.")
}

/// Without its extension. No folder holds more than 40 files or 50 folders.
fn stem(module: usize) -> String {
    format!("lib/area{}/part{}/module{module}", module / 1000, module / 20 % 50)
}

fn source(out: &mut impl Write, module: usize, version: usize) -> io::Result<()> {
    let steps = "    : one step of many\n".repeat(8);
    let function = |name| format!("{name}_{module}() {{\n{steps}    echo {version}\n}}\n\n");
    file(out, &format!("{}.sh", stem(module)), &["open", "read", "close"].map(function).concat())
}

fn test(out: &mut impl Write, module: usize, version: usize) -> io::Result<()> {
    let stem = stem(module);
    let text = format!(". ./{stem}.sh\n[ \"$(read_{module})\" = {version} ]\n");
    file(out, &format!("{stem}_test.sh"), &text)
}

fn file(out: &mut impl Write, path: &str, text: &str) -> io::Result<()> {
    writeln!(out, "M 644 inline {path}\ndata {}\n{text}", text.len())
}
