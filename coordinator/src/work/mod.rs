//! What a coordinator's jobs are: a trial, or the validation of candidate tasks.

mod fingerprint;
mod hidden_tests;
mod pair_evidence;
mod plan;
mod prompts;
mod report;
mod reuse;
mod transcripts;
mod trial;
mod validation;

use std::collections::BTreeMap;

use ::trial::{
    CommitId, Task,
    report::{Attempt, Sandboxing},
};

pub use self::{
    plan::Plan,
    report::Written,
    trial::Trial,
    validation::{Dropped, Validation},
};
use crate::{
    error::Result,
    job::{Job, Shape},
    journal::{Journal, Product},
    scheduler::Event,
};

/// The version of each arm's CLI, by the arm's index.
pub type Versions = BTreeMap<u32, String>;

/// Gives meaning to the jobs that the scheduler hands out.
pub trait Work: Send + 'static {
    fn shape(&self) -> Shape;

    fn setup(&self) -> proto::Setup;

    /// Whether its changes are development data.
    fn is_pilot(&self) -> bool {
        false
    }

    /// Each change's base, in order.
    fn bases(&self) -> Vec<CommitId>;

    /// What a worker needs for the job. Its blobs go into the journal.
    fn task(&mut self, job: Job, journal: &Journal) -> Result<proto::Task>;

    /// The lane that an answer makes.
    fn lane(
        &mut self,
        _job: Job,
        _answer: proto::Answer,
        _attempt: &Attempt,
        _journal: &Journal,
    ) -> Result<Option<Product>> {
        Ok(None)
    }

    /// What follows from the start of a run, new or resumed.
    fn started(&mut self, _journal: &Journal) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    /// What follows from a job's sound result.
    fn succeeded(&mut self, _job: Job, _journal: &Journal) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    /// What follows from a worker's joining, or why it is turned away.
    fn admit(&mut self, _: &Versions, _journal: &Journal) -> Result<Result<Vec<Event>, String>> {
        Ok(Ok(Vec::new()))
    }
}

/// The part of a run's setup that needs no arms.
fn bare_setup(sandbox: &Sandboxing, project_names: &[String]) -> proto::Setup {
    proto::Setup {
        confined: sandbox.confined,
        timeout_ms: sandbox.timeout_ms,
        allow_read: sandbox.allow_read.clone(),
        allow_host: sandbox.allow_host.clone(),
        agent_env: sandbox.agent_env.clone(),
        memory_bytes: sandbox.memory_bytes,
        processes: sandbox.processes,
        disk_bytes: sandbox.disk_bytes,
        project_names: project_names.to_vec(),
        arms: Vec::new(),
        corvint: None,
        extensions: Vec::new(),
    }
}

fn wire_task(task: &Task, label: String, kind: proto::task::Kind) -> proto::Task {
    proto::Task {
        label,
        base: task.base_commit.to_string(),
        withheld: task.commit.to_string(),
        kind: Some(kind),
    }
}

/// An index that the limits on changes and arms keep small.
fn index<T: TryFrom<usize>>(index: usize) -> T {
    T::try_from(index).ok().expect("the plan is within the limits")
}
