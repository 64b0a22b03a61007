//! What a trial is to be, and what its workers are told of that.

use std::path::PathBuf;

use history::{Repository, freeze::Frozen};
use trial::{
    Digest, Kind, Task,
    arm::{Arm, ArmAgent},
    report::{CorvintRecord, Sandboxing},
};

use super::{bare_setup, hidden_tests::extensions};
use crate::job::Job;

/// All that the user asked of a run.
pub struct Plan {
    pub frozen: Frozen,
    pub repository: Repository,
    /// The first is the reference.
    pub arms: Vec<Arm>,
    pub repeats: u32,
    pub seed: String,
    pub sandbox: Sandboxing,
    pub project_names: Vec<String>,
    pub corvint: CorvintRecord,
    pub corvint_binary: Option<Vec<u8>>,
    /// The folder for transcripts, made when the first one comes.
    pub transcripts: PathBuf,
    /// Make the first change's contexts, and call no agent.
    pub dry_run: bool,
}

impl Plan {
    /// What workers are told. Its blobs reach the journal in [`super::Trial::open`].
    pub fn setup(&self) -> proto::Setup {
        let blob = |bytes: &Vec<u8>| Digest::of(bytes).to_string();
        let arms = self.arms.iter().filter(|_| !self.dry_run).map(|arm| {
            let (script, cli_path) = match &arm.agent {
                ArmAgent::Script { bytes, .. } => (Some(blob(bytes)), None),
                ArmAgent::Cli { path, .. } => (None, path.clone()),
            };
            let files = arm.files.iter().map(|(path, file)| proto::File {
                path: path.clone(),
                mode: if file.executable { proto::Mode::Executable } else { proto::Mode::Regular }
                    .into(),
                blob: blob(&file.bytes),
            });
            proto::Arm {
                agent: arm.agent.kind().to_owned(),
                script,
                cli_path,
                model: arm.model.clone(),
                effort: arm.effort.clone(),
                files: files.collect(),
            }
        });
        let graded = self.frozen.manifest.tasks.iter().filter(|_| self.kind() == Kind::Implement);
        proto::Setup {
            arms: arms.collect(),
            extensions: extensions(graded),
            corvint: self.corvint.sha256.0.map(|digest| digest.to_string()),
            ..bare_setup(&self.sandbox, &self.project_names)
        }
    }

    pub(super) fn kind(&self) -> Kind {
        self.frozen.manifest.kind
    }

    pub(super) fn task(&self, job: Job) -> &Task {
        &self.frozen.manifest.tasks[job.change as usize]
    }

    pub(super) fn arm(&self, job: Job) -> &Arm {
        &self.arms[usize::from(job.arm)]
    }

    /// The patch of a review, or the statement of an implementation task.
    pub(super) fn question(&self, job: Job) -> &[u8] {
        match self.kind() {
            Kind::Review => &self.frozen.patches[job.change as usize],
            Kind::Implement => self.task(job).statement.as_deref().unwrap_or_default().as_bytes(),
        }
    }
}
