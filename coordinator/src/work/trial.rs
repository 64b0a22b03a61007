//! A trial as work: its contexts and lanes, and the checks that follow from them.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use history::{Repository, freeze::Frozen};
use proto::{context::Source, task::Kind as TaskKind};
use trial::{
    ArmName, CommitId, Digest, Kind, Observed, Task,
    arm::{Arm, ArmAgent, Context},
    prompt::{self, Question},
    report::{Attempt, CorvintRecord, RawLane, Sandboxing},
};

use super::{
    Versions, Work, bare_setup,
    hidden_tests::{HiddenTests, extensions},
    index, wire_task,
};
use crate::{
    error::{Error, Result},
    job::{Job, JobKind, Shape},
    journal::{Journal, Product},
    outcome,
    scheduler::Event,
};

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

pub struct Trial {
    pub(super) plan: Plan,
    pub(super) shape: Shape,
    /// Unknown until a worker with the CLIs has been seen.
    pub(super) versions: Option<Versions>,
    pub(super) hidden_tests: HiddenTests,
    prompts: HashMap<(u32, u8), Prompt>,
}

/// What a change's lanes share within one arm.
#[derive(Clone)]
pub(super) struct Prompt {
    pub digest: Digest,
    pub bytes: u64,
    pub fingerprint: Digest,
    replay_patch: Option<String>,
}

impl Plan {
    /// What workers are told. Its blobs reach the journal in [`Trial::open`].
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
    fn question(&self, job: Job) -> &[u8] {
        match self.kind() {
            Kind::Review => &self.frozen.patches[job.change as usize],
            Kind::Implement => self.task(job).statement.as_deref().unwrap_or_default().as_bytes(),
        }
    }
}

impl Trial {
    /// Begins the trial in a new journal, or checks that it is the one that the journal holds.
    /// `versions` are those of this machine's CLIs, if it is to run lanes.
    pub fn open(mut plan: Plan, versions: Option<Versions>, journal: &Journal) -> Result<Self> {
        let needs_worker = |arm: &Arm| !matches!(arm.context, None | Some(Context::Stem));
        let context_arms = plan.arms.iter().enumerate().filter(|(_, arm)| needs_worker(arm));
        let shape = Shape {
            kind: JobKind::Lane,
            changes: index(plan.frozen.manifest.tasks.len()),
            arms: index(plan.arms.len()),
            repeats: plan.repeats,
            context_arms: context_arms.map(|(at, _)| index(at)).collect(),
            seed: plan.seed.clone(),
        };
        for arm in &plan.arms {
            if let ArmAgent::Script { bytes, .. } = &arm.agent {
                journal.put_blob(bytes)?;
            }
            for file in arm.files.values() {
                journal.put_blob(&file.bytes)?;
            }
        }
        if let Some(binary) = plan.corvint_binary.take() {
            journal.put_blob(&binary)?;
        }
        let hidden_tests = HiddenTests::new(plan.repository.clone());
        let mut trial = Self { plan, shape, versions: None, hidden_tests, prompts: HashMap::new() };
        trial.check_fingerprint(versions, journal)?;
        Ok(trial)
    }

    /// Each arm's prompt for the first change, or why its context failed.
    pub fn first_prompts(
        &self,
        journal: &Journal,
    ) -> Result<Vec<(ArmName, Result<String, String>)>> {
        let prompts = (0..self.shape.arms).map(|arm| {
            let failed = journal.result(Job::context(0, arm))?;
            let error =
                failed.as_ref().and_then(|result| result.error()).unwrap_or("it did not run");
            let lane = Job::lane(0, arm, 1);
            let prompt = self.render(lane, journal)?.ok_or_else(|| error.to_owned());
            Ok((self.plan.arm(lane).name.clone(), prompt))
        });
        prompts.collect()
    }

    /// The lane's prompt, once its arm's context is made.
    pub(super) fn prompt(&mut self, lane: Job, journal: &Journal) -> Result<Option<Prompt>> {
        if let Some(prompt) = self.prompts.get(&(lane.change, lane.arm)) {
            return Ok(Some(prompt.clone()));
        }
        let Some(text) = self.render(lane, journal)? else { return Ok(None) };
        journal.put_blob(text.as_bytes())?;
        let digest = Digest::of(&text);
        let has_map = self.plan.arm(lane).context.as_ref().is_some_and(Context::has_map);
        let prompt = Prompt {
            digest,
            bytes: text.len() as u64,
            fingerprint: self.lane_fingerprint(lane, digest),
            replay_patch: has_map
                .then(|| journal.put_blob(self.plan.question(lane)))
                .transpose()?,
        };
        self.prompts.insert((lane.change, lane.arm), prompt.clone());
        Ok(Some(prompt))
    }

    /// A lane of which nothing was observed.
    pub(super) fn blank_lane(&self, lane: Job, prompt: Option<&Prompt>) -> RawLane {
        let arm = self.plan.arm(lane);
        let order = self.shape.arm_order(lane.change, lane.repeat).into_iter();
        RawLane {
            id: self.plan.task(lane).id.clone(),
            arm: arm.name.clone(),
            repeat: lane.repeat,
            arm_order: order.map(|at| self.plan.arms[usize::from(at)].name.clone()).collect(),
            cem: None,
            wall_ms: Observed(None),
            tokens: Observed(None),
            tool_calls: Observed(None),
            exit_code: Observed(None),
            reply: String::new(),
            reply_truncated: false,
            prompt_sha256: Observed(prompt.map(|prompt| prompt.digest)),
            prompt_bytes: Observed(prompt.map(|prompt| prompt.bytes)),
            reused_from: None,
            error: None,
            error_kind: None,
            stderr: None,
            cost_usd: Observed(None),
            agent_version: self.version(lane.arm),
            transcript: None,
            refused_hosts: Vec::new(),
            leak: false,
            stopped_by: None,
            patch: None,
            score: None,
            fingerprint: prompt.map(|prompt| prompt.fingerprint),
            worker: Observed(None),
            attempts: Vec::new(),
        }
    }

    /// Stores a transcript durably, under its digest.
    pub(super) fn keep_transcript(&self, gzipped: &[u8]) -> Result<Digest> {
        let digest = Digest::of(gzipped);
        let folder = &self.plan.transcripts;
        let path = transcript_path(folder, digest);
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(gzipped)?;
            file.as_file().sync_data()?;
            file.persist(&path)?;
            File::open(folder)?.sync_all()
        };
        write().map(|()| digest).map_err(|cause| Error::Write { path, cause })
    }

    fn render(&self, lane: Job, journal: &Journal) -> Result<Option<String>> {
        let (task, arm) = (self.plan.task(lane), self.plan.arm(lane));
        let context = match arm.context {
            None => Vec::new(),
            Some(Context::Stem) => vec![task.stem_baseline.join("\n")],
            Some(_) => {
                match journal.result(Job::context(lane.change, lane.arm))?.and_then(|r| r.product) {
                    Some(Product::Context(parts)) => parts,
                    _ => return Ok(None),
                }
            }
        };
        let bytes = self.plan.question(lane);
        let text = String::from_utf8_lossy(bytes);
        Ok(Some(match self.plan.kind() {
            Kind::Review => {
                let patch = cem::Patch::parse(bytes)
                    .map_err(|cause| Error::Patch { change: task.id.clone(), cause })?;
                let hunks = patch.hunks().map(|hunk| (hunk.path(), hunk.header())).collect();
                prompt::render(arm, &Question::Review { hunks, patch: &text }, &context)
            }
            Kind::Implement => {
                let time_limit = Duration::from_millis(self.plan.sandbox.timeout_ms);
                prompt::render(arm, &Question::Implement { statement: &text, time_limit }, &context)
            }
        }))
    }

    fn context_task(&self, job: Job, journal: &Journal) -> Result<proto::Context> {
        let source = match &self.plan.arm(job).context {
            Some(Context::Command { argv, program }) => Source::Command(proto::CommandContext {
                argv: argv.clone(),
                program: program.as_ref().map(|bytes| journal.put_blob(bytes)).transpose()?,
            }),
            Some(Context::Seeded) => Source::Map(proto::MapContext {
                subjects: self.plan.task(job).source_files.clone(),
            }),
            _ => Source::Map(proto::MapContext::default()),
        };
        Ok(proto::Context {
            question: journal.put_blob(self.plan.question(job))?,
            source: Some(source),
        })
    }
}

impl Work for Trial {
    fn shape(&self) -> Shape {
        self.shape.clone()
    }

    fn setup(&self) -> proto::Setup {
        self.plan.setup()
    }

    fn is_pilot(&self) -> bool {
        self.plan.frozen.manifest.partition == trial::Partition::Pilot
    }

    fn bases(&self) -> Vec<CommitId> {
        self.plan.frozen.manifest.tasks.iter().map(|task| task.base_commit).collect()
    }

    fn task(&mut self, job: Job, journal: &Journal) -> Result<proto::Task> {
        let kind = match job.kind {
            JobKind::Context => TaskKind::Context(self.context_task(job, journal)?),
            JobKind::Lane => {
                let prompt = self.prompt(job, journal)?.expect("a lane waits for its context");
                TaskKind::Lane(proto::Lane {
                    arm: job.arm.into(),
                    prompt: prompt.digest.to_string(),
                    writable: self.plan.kind() == Kind::Implement,
                    replay_patch: prompt.replay_patch,
                })
            }
            _ => TaskKind::Checks(self.check_task(job, journal)?),
        };
        let (task, arm) = (self.plan.task(job), self.plan.arm(job));
        let label = format!("{} {} {} #{}", job.kind.name(), task.id, arm.name, job.repeat);
        Ok(wire_task(task, label, kind))
    }

    fn lane(
        &mut self,
        job: Job,
        answer: proto::Answer,
        attempt: &Attempt,
        journal: &Journal,
    ) -> Result<Option<Product>> {
        let prompt = self.prompt(job, journal)?;
        let lane = RawLane {
            cem: answer.replay.map(outcome::replay),
            wall_ms: attempt.wall_ms,
            tokens: attempt.tokens,
            tool_calls: Observed(answer.tool_calls),
            exit_code: Observed(answer.exit_code),
            reply: answer.reply,
            reply_truncated: answer.reply_truncated,
            stderr: Some(answer.stderr).filter(|text| attempt.error.is_some() && !text.is_empty()),
            cost_usd: attempt.cost_usd,
            transcript: answer.transcript.map(|bytes| self.keep_transcript(&bytes)).transpose()?,
            refused_hosts: answer.refused_hosts,
            leak: answer.leak,
            stopped_by: answer.timed_out.then_some(trial::FailureKind::Timeout),
            patch: answer.patch,
            ..self.blank_lane(job, prompt.as_ref())
        };
        Ok(Some(Product::Lane(Box::new(lane))))
    }

    fn started(&mut self, journal: &Journal) -> Result<Vec<Event>> {
        if self.plan.dry_run {
            let contexts = self.shape.context_arms.iter().map(|&arm| Job::context(0, arm));
            return Ok(contexts.map(Event::Unlocked).chain([Event::WindDown]).collect());
        }
        self.adopt_all(journal)
    }

    fn succeeded(&mut self, job: Job, journal: &Journal) -> Result<Vec<Event>> {
        match job.kind {
            JobKind::Context => self.adopt(job.change, job.arm, journal),
            JobKind::Lane => {
                Ok(self.unlocked_by(job, journal)?.into_iter().map(Event::Unlocked).collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    fn admit(
        &mut self,
        versions: &Versions,
        journal: &Journal,
    ) -> Result<Result<Vec<Event>, String>> {
        let first = self.versions.is_none();
        match self.pin_versions(versions, journal) {
            Ok(()) if first => self.adopt_all(journal).map(Ok),
            Ok(()) => Ok(Ok(Vec::new())),
            Err(Error::Changed { part, before, now }) => {
                Ok(Err(format!("{part} is {now} here, and {before} in the run; install that one")))
            }
            Err(error) => Err(error),
        }
    }
}

pub(super) fn transcript_path(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("{digest}.gz"))
}
