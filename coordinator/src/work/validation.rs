//! Validating candidate tasks: their hidden tests must fail on the base and pass on the true fix.

use history::Repository;
use trial::{
    CommitId, Grading, Task,
    report::{Check, Sandboxing},
};

use super::{
    Work, bare_setup,
    hidden_tests::{HiddenTests, extensions},
    index, wire_task,
};
use crate::{
    error::Result,
    job::{Job, JobKind, Shape},
    journal::{Journal, Product},
};

const BASE: u8 = 0;
const FIX: u8 = 1;

pub struct Validation {
    /// Each task, with its true fix.
    tasks: Vec<(Task, Vec<u8>)>,
    grading: Grading,
    setup: proto::Setup,
    hidden_tests: HiddenTests,
}

/// Why a candidate makes no task.
#[derive(Debug)]
pub struct Dropped {
    pub reason: &'static str,
    /// The check that showed it.
    pub check: Option<Check>,
}

impl Validation {
    pub fn new(
        repository: Repository,
        tasks: Vec<(Task, Vec<u8>)>,
        grading: Grading,
        sandbox: &Sandboxing,
        project_names: &[String],
    ) -> Self {
        let extensions = extensions(tasks.iter().map(|(task, _)| task));
        let setup = proto::Setup { extensions, ..bare_setup(sandbox, project_names) };
        Self { tasks, grading, setup, hidden_tests: HiddenTests::new(repository) }
    }

    /// Why each task is dropped, if it is. The inner error is this machine's fault, and says
    /// nothing about any task.
    pub fn verdicts(&self, journal: &Journal) -> Result<Result<Vec<Option<Dropped>>, String>> {
        (0..self.tasks.len()).map(|at| self.verdict(at, journal)).collect()
    }

    fn verdict(&self, at: usize, journal: &Journal) -> Result<Result<Option<Dropped>, String>> {
        for arm in [FIX, BASE] {
            let job = Job { kind: JobKind::Validation, change: index(at), arm, repeat: 1 };
            let Some(result) = journal.result(job)? else {
                return Ok(Err("it did not run".to_owned()));
            };
            let error = result.error().unwrap_or_default().to_owned();
            let Some(Product::Checks(run)) = result.product else { return Ok(Err(error)) };
            if let Some(dropped) = self.judge(arm, run.checks) {
                return Ok(Ok(Some(dropped)));
            }
        }
        Ok(Ok(None))
    }

    fn judge(&self, side: u8, mut checks: Vec<Check>) -> Option<Dropped> {
        let dropped = |reason, check: &Check| Dropped { reason, check: Some(check.clone()) };
        if let Some(check) = checks.iter().find(|check| check.exit_code.is_none()) {
            let reason =
                if check.timed_out { "its tests timed out" } else { "its tests could not be run" };
            return Some(dropped(reason, check));
        }
        let kept = checks.split_off(checks.len().saturating_sub(self.grading.pass_to_pass.len()));
        let failed = |check: &&Check| check.exit_code != Some(0);
        match (side, checks.iter().find(failed), kept.iter().find(failed)) {
            (FIX, Some(check), _) => Some(dropped("its tests fail on the change", check)),
            (FIX, _, Some(check)) => Some(dropped("pass_to_pass fails on the change", check)),
            (BASE, None, _) => {
                Some(Dropped { reason: "its tests pass on the base", check: checks.pop() })
            }
            (BASE, _, Some(check)) => Some(dropped("pass_to_pass fails on the base", check)),
            _ => None,
        }
    }
}

impl Work for Validation {
    fn shape(&self) -> Shape {
        Shape {
            kind: JobKind::Validation,
            changes: index(self.tasks.len()),
            arms: 2,
            repeats: 1,
            context_arms: Vec::new(),
            seed: String::new(),
        }
    }

    fn setup(&self) -> proto::Setup {
        self.setup.clone()
    }

    fn bases(&self) -> Vec<CommitId> {
        self.tasks.iter().map(|(task, _)| task.base_commit).collect()
    }

    fn task(&mut self, job: Job, journal: &Journal) -> Result<proto::Task> {
        let (task, fix) = &self.tasks[job.change as usize];
        let mut checks = self.hidden_tests.of(task, fix, &self.grading, journal)?;
        checks.patch.take_if(|_| job.arm == BASE);
        let label = format!("{} {:.12}", job.kind.name(), task.commit);
        Ok(wire_task(task, label, proto::task::Kind::Checks(checks)))
    }
}
