//! What the cases share: a working folder, the commands under test, and timing them in turn.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;
use trial::Manifest;

use crate::{
    Options,
    figures::{Costs, Target},
    histories::Shape,
    job::{self, Job},
};

/// The slots of every run, and the workers of every baseline.
pub const SLOTS: usize = 2;

pub const NULL_AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/null-agent.sh");

/// One case's surroundings. Relative paths are within its folder.
pub struct Bench<'a> {
    options: &'a Options,
    folder: TempDir,
    binary: String,
    /// The real history.
    pub repo: String,
}

/// A selection, ready to be run.
pub struct Tasks {
    pub history: String,
    pub folder: String,
    pub manifest: Manifest,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let sample = folder.path().join("sample.git");
        if options.repo.is_none() {
            history::sample::create(&sample)?;
        }
        let built = Path::new(env!("CARGO_BIN_EXE_cem-trial"));
        let binary = absolute(options.binary.as_deref().unwrap_or(built))?;
        let repo = absolute(options.repo.as_deref().unwrap_or(&sample))?;
        Ok(Self { options, folder, binary, repo })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A large input's size, as `--shrink` leaves it.
    pub fn size(&self, full: usize) -> usize {
        full.div_ceil(self.options.shrink.get())
    }

    pub fn rounds(&self) -> usize {
        self.options.rounds.get()
    }

    /// The program under test, with `flags` split at spaces and then `more` as they are.
    pub fn ours(&self, flags: &str, more: &[&str]) -> Vec<String> {
        command(&self.binary, flags, more)
    }

    /// The same for a baseline's script, if it is there and Python can import `module`.
    pub fn baseline(
        &self,
        (script, module): (&str, &str),
        flags: &str,
        more: &[&str],
    ) -> Result<Option<Vec<String>>> {
        let script = absolute(&self.options.baselines.join(script))?;
        let python = match &self.options.python {
            name if name.components().count() == 1 => name.display().to_string(),
            path => absolute(path)?,
        };
        let import = Job::new("", command(&python, "-c", &[&format!("import {module}")]));
        if !Path::new(&script).exists() {
            println!("  skipped: {script} is absent; see --baselines");
        } else if self.run(&import).is_err() {
            println!("  skipped: {python} can't import {module}; see --python");
        } else {
            return Ok(Some([vec![python], command(&script, flags, more)].concat()));
        }
        Ok(None)
    }

    pub fn run(&self, job: &Job) -> Result<job::Cost> {
        job.run(self.folder.path())
    }

    /// Runs the jobs in turn, `rounds` times over, and prints what each cost.
    pub fn time(&self, rounds: usize, jobs: &[Job]) -> Result<Vec<Costs>> {
        let mut costs: Vec<_> = jobs.iter().map(|_| Costs(Vec::new())).collect();
        for _ in 0..rounds {
            for (job, costs) in jobs.iter().zip(&mut costs) {
                costs.0.push(self.run(job)?);
            }
        }
        jobs.iter().zip(&costs).for_each(|(job, costs)| costs.print(&job.name));
        Ok(costs)
    }

    /// Times a job once beside ten runs of one a tenth its size, and returns what the larger cost.
    ///
    /// One short run would end before the kernel has to find fresh memory or write to the disk.
    pub fn growth(&self, name: &str, [small, large]: [Job; 2]) -> Result<Costs> {
        let small = self.time(10, &[small])?.remove(0).seconds();
        let large = self.time(1, &[large])?.remove(0);
        let times = |seconds: f64| large.seconds().times(1.0 / seconds);
        times(small.0.iter().sum::<f64>() / 10.0).print(
            name,
            "× the mean time",
            Target::AtMost(12.0),
        );
        times(small.least()).print("or", "× the shortest", Target::None);
        Ok(large)
    }

    /// The job that selects from `history` into `folder`.
    pub fn selecting(&self, name: &str, history: &str, folder: &str, flags: &str) -> Job {
        let flags = format!("select --seed 1 --output {folder} {flags} --repo");
        Job::new(name, self.ours(&flags, &[history])).after_removing(folder)
    }

    pub fn select(&self, history: &str, folder: &str, flags: &str) -> Result<Tasks> {
        self.run(&self.selecting("select", history, folder, flags))?;
        let manifest = Manifest::parse(&fs::read(self.path(folder).join("tasks.json"))?)?;
        Ok(Tasks { history: history.to_owned(), folder: folder.to_owned(), manifest })
    }

    /// `changes` changes of a generated history with `files` files.
    pub fn generated(&self, files: usize, changes: usize, flags: &str) -> Result<Tasks> {
        let history = Shape::with_candidates(changes, files).history()?;
        let folder = format!("tasks-{files}-{changes}");
        self.select(&history, &folder, &format!("--limit {changes} {flags}"))
    }

    /// The job that runs `tasks` into `run/report.json`, with whatever `cache` holds.
    pub fn running(&self, name: &str, tasks: &Tasks, agent: &str, flags: &str) -> Job {
        let flags = format!(
            "run --tasks {}/tasks.json --output run/report.json --cache cache --agent script {flags}",
            tasks.folder
        );
        let slots = SLOTS.to_string();
        let mut more = vec!["--history", &tasks.history, "--agent-command", agent];
        if !flags.contains("--workers") {
            more.extend(["--workers", &slots]);
        }
        Job::new(name, self.ours(&flags, &more)).after_removing("run")
    }

    /// The job that runs `tasks` with the null agent.
    pub fn repeats(&self, name: &str, tasks: &Tasks, repeats: usize) -> Job {
        let name = format!("{name}, {} lanes", tasks.lanes(repeats));
        self.running(&name, tasks, NULL_AGENT, &format!("--repeats {repeats}"))
    }

    /// Writes an executable file, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> Result<String> {
        fs::write(self.path(name), text)?;
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755))?;
        absolute(&self.path(name))
    }

    /// Writes `trial.toml` with this grading command, and returns the flag that names it.
    pub fn graded_by(&self, command: &str) -> Result<&'static str> {
        let arms = "[arms.a]\n[arms.b]";
        self.write("trial.toml", &format!("{arms}\n[process_grading]\ncommand = {command}\n"))?;
        Ok("--config trial.toml")
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        _ = job::remove(self.folder.path());
    }
}

impl Tasks {
    /// The lanes of a run with two arms.
    pub fn lanes(&self, repeats: usize) -> usize {
        2 * self.manifest.tasks.len() * repeats
    }

    /// The repeats that give about so many lanes.
    pub fn repeats_for(&self, lanes: usize) -> usize {
        lanes.div_ceil(self.lanes(1))
    }
}

pub fn command(program: &str, flags: &str, more: &[&str]) -> Vec<String> {
    let words = [program].into_iter().chain(flags.split_whitespace()).chain(more.iter().copied());
    words.map(str::to_owned).collect()
}

pub fn absolute(path: &Path) -> Result<String> {
    Ok(path::absolute(path)?.to_str().context("a path is not UTF-8")?.to_owned())
}
