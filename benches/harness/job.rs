//! Measures commands: wall time, the CPU time of all their processes, and peak memory.
//!
//! Linux counts a parent's peak memory towards the program that it starts, so each job is started
//! by a fresh copy of this program, which is small.

use std::{
    env, fs,
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use wait4::{ResUse, Wait4};

/// Holds the job of a copy of this program.
pub const VARIABLE: &str = "HARNESS_JOB";

/// Commands that are timed as one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// Run one after another.
    pub commands: Vec<Vec<String>>,
    /// An address, and a command to start once the last of the others listens there.
    pub worker: Option<(String, Vec<String>)>,
    /// Files and folders that are moved out of the way before the clock starts.
    pub fresh: Vec<String>,
    /// Whether exit 2, a refusal, is an answer too.
    pub may_refuse: bool,
}

/// What one run of a job cost.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cost {
    pub started: SystemTime,
    pub wall: Duration,
    pub cpu: Duration,
    /// Of the largest single process, in bytes.
    pub peak: u64,
}

impl Job {
    pub fn new(name: impl Into<String>, command: Vec<String>) -> Self {
        Self { name: name.into(), commands: vec![command], ..Self::default() }
    }

    pub fn after_removing(mut self, path: &str) -> Self {
        self.fresh.push(path.to_owned());
        self
    }

    /// Runs the job in `folder`, and keeps its last command's stdout there as `stdout`.
    pub fn run(&self, folder: &Path) -> Result<Cost> {
        for path in self.fresh.iter().map(|path| folder.join(path)).filter(|path| path.exists()) {
            // Without a journal, ext4 makes files slowly for a while after it has deleted many.
            let aside = tempfile::Builder::new().prefix("old-").tempdir_in(folder)?.keep();
            fs::rename(path, aside.join("it"))?;
        }
        let mut copy = Command::new(env::current_exe()?);
        copy.env(VARIABLE, serde_json::to_string(self)?).env("RUST_BACKTRACE", "0");
        let output = copy.current_dir(folder).output()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        let end: Vec<_> = stderr.lines().rev().take(8).collect();
        let end: Vec<_> = end.into_iter().rev().collect();
        ensure!(output.status.success(), "{}:\n{}", self.name, end.join("\n"));
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

/// Runs the job that is given as JSON, and prints its cost.
pub fn serve(job: &str) -> Result<()> {
    let job: Job = serde_json::from_str(job)?;
    let (started, clock) = (SystemTime::now(), Instant::now());
    let mut ended = Vec::new();
    for command in &job.commands {
        let child = spawn(command, fs::File::create("stdout")?.into())?;
        match &job.worker {
            Some((address, worker)) => ended.extend(with_worker(child, address, worker)?),
            None => ended.push(child.wait4()?),
        }
    }
    let wall = clock.elapsed();
    for ResUse { status, .. } in &ended {
        ensure!(status.success() || (job.may_refuse && status.code() == Some(2)), "{status}");
    }
    let cpu = ended.iter().map(|end| end.rusage.utime + end.rusage.stime).sum();
    let peak = ended.iter().map(|end| end.rusage.maxrss).max().unwrap_or(0);
    println!("{}", serde_json::to_string(&Cost { started, wall, cpu, peak })?);
    Ok(())
}

fn with_worker(mut coordinator: Child, address: &str, worker: &[String]) -> Result<Vec<ResUse>> {
    // A worker that starts first would add its wait before reconnecting to the time.
    while TcpStream::connect(address).is_err() {
        if let Some(ended) = coordinator.try_wait4()? {
            return Ok(vec![ended]);
        }
        thread::sleep(Duration::from_millis(1));
    }
    let mut children = vec![coordinator, spawn(worker, Stdio::null())?];
    let mut ended = Vec::new();
    while let Some(mut child) = children.pop() {
        if let Some(end) = child.try_wait4()? {
            // The other would wait for this one for ever.
            if !end.status.success() {
                children.iter_mut().try_for_each(Child::kill)?;
            }
            ended.push(end);
        } else {
            children.insert(0, child);
            thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(ended)
}

fn spawn(command: &[String], stdout: Stdio) -> Result<Child> {
    let mut child = Command::new(&command[0]);
    child.args(&command[1..]).env_remove(VARIABLE).stdin(Stdio::null()).stdout(stdout);
    child.spawn().with_context(|| format!("cannot start {}", command[0]))
}

/// Removes a file or folder. A cache holds folders that even their owner can't write to.
pub fn remove(path: &Path) -> Result<()> {
    Command::new("chmod").args(["-R", "u+w"]).arg(path).status()?;
    ensure!(Command::new("rm").arg("-rf").arg(path).status()?.success(), "cannot remove a folder");
    Ok(())
}
