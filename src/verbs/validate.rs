//! Runs tasks' tests on their bases and true fixes: for `select`, and before a `run`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use clones::PackSource;
use coordinator::{
    Conclusion, Coordinator, Dropped, Journal, MAX_SLOTS, Options, Plan, Validation, Work,
    scheduler::Policy,
};
use history::{
    Repository,
    select::{Draft, Listed, Mining, Request, Selection},
};
use trial::report::Check;

use crate::{
    bounds::BoundsArgs,
    conduct::{conduct, local_worker},
    config_file::ConfigFile,
    exit::{Exit, Failure, Refuse},
    host::{self, CacheArgs, Signals, secret},
    logging::notice,
};

/// How many of a failed check's last lines are shown.
const SHOWN_LINES: usize = 12;

/// With this many candidates dropped and none kept, the fault is likely the setup's.
const PATIENCE: usize = 30;

const NEEDS: &str = "Tests run offline, and read only the system, your toolchain and --allow-read \
    paths. Install what they import, or name its folder with --allow-read";

#[derive(clap::Args)]
pub struct ValidateArgs {
    /// The trial.toml with `[process_grading]`, and any listed tasks
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many runs of tests to make at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_SLOTS)))]
    workers: Option<u32>,
    #[command(flatten)]
    bounds: BoundsArgs,
    #[command(flatten)]
    cache: CacheArgs,
}

impl ValidateArgs {
    /// A review takes nothing from `trial.toml` here, but its faults are best found early.
    pub fn check_unused(&self) -> anyhow::Result<()> {
        let file = self.config.as_deref().map(ConfigFile::load).transpose()?;
        let lists_tasks = file.is_some_and(|file| !file.config.tasks.is_empty());
        anyhow::ensure!(!lists_tasks, "--config lists [[tasks]], which need --kind implement");
        Ok(())
    }
}

/// Mines or takes the tasks, and keeps those whose tests fail on the base and pass on the change.
pub fn select(
    args: &ValidateArgs,
    repository: &Repository,
    request: &Request,
    output: &Path,
) -> Result<Selection, Failure> {
    let mut mining = start(args, repository, request).or_refuse()?;
    mining.check_output(output).or_refuse()?;
    let mut secrets = args.cache.secrets();
    secrets.extend(repository.directories().iter().map(|folder| secret("the history", folder)));

    let sandbox = args.bounds.sandboxing().or_refuse()?;
    let cores = thread::available_parallelism().map_or(1, |n| n.get().try_into().unwrap_or(1));
    let machine = Machine { slots: args.workers.unwrap_or(cores), cache: &args.cache, secrets };
    let grading = mining.grading().clone();

    let (mut kept, mut reasons) = (0, BTreeMap::<_, usize>::new());
    while kept > 0 || reasons.values().sum::<usize>() < PATIENCE {
        let mut drafts = mining.next_round().or_refuse()?;
        if drafts.is_empty() {
            break;
        }
        let tasks = drafts.iter().map(|draft| &draft.task);
        let names = args.bounds.project_names(repository, &request.name, tasks);
        // The second time gives a flaky test a chance to show.
        for again in [false, true] {
            let tasks = drafts.iter().map(|it| (it.task.clone(), it.patch.clone())).collect();
            let round =
                Validation::new(repository.clone(), tasks, grading.clone(), &sandbox, &names);
            let mut verdicts = machine.judge(round, repository)?.into_iter();
            drafts.retain(|Draft { task, .. }| {
                let Some(Dropped { reason, check }) = verdicts.next().flatten() else {
                    return true;
                };
                let reason =
                    if again { "its tests gave another result the second time" } else { reason };
                let count = reasons.entry(reason).or_default();
                *count += 1;
                // The first drop of each kind comes with its output.
                let output = excerpt(check.as_ref().filter(|_| *count == 1));
                notice(&format!("dropped {:.12}: {reason}{output}", task.commit));
                false
            });
        }
        kept += drafts.len();
        for draft in drafts {
            mining.keep(draft);
        }
    }
    let dropped: Vec<_> =
        reasons.iter().map(|(reason, count)| format!("\n  {count:4}  {reason}")).collect();
    notice(&format!(
        "validated {kept}, dropped {}{}",
        reasons.values().sum::<usize>(),
        dropped.concat()
    ));
    let advice = |error| {
        anyhow!(
            "{error}\n{NEEDS}. If only recent commits pass with what is installed, add --since."
        )
    };
    mining.finish().map_err(advice).or_refuse()
}

/// Validates a run's first task again. Otherwise a forgotten `--allow-read` would show only after
/// agents had been paid, and their lanes could not be kept once it was added.
pub fn rehearse(plan: &Plan, machine: &Machine<'_>) -> Result<(), Failure> {
    let Plan { frozen, repository, sandbox, project_names, .. } = plan;
    let (Some(grading), Some(task)) = (&frozen.manifest.grading, frozen.manifest.tasks.first())
    else {
        return Ok(());
    };
    let tasks = vec![(task.clone(), frozen.patches[0].clone())];
    let round = Validation::new(repository.clone(), tasks, grading.clone(), sandbox, project_names);
    let Some(Dropped { reason, check }) = machine.judge(round, repository)?.pop().flatten() else {
        return Ok(());
    };
    Err(Failure::refusal(format!(
        "task {} was valid when it was selected, but here {reason}{}\n\
         no agent was called; give run the dependencies, --allow-read and --timeout that select had",
        task.id,
        excerpt(check.as_ref()),
    )))
}

fn start(
    args: &ValidateArgs,
    repository: &Repository,
    request: &Request,
) -> anyhow::Result<Mining> {
    const NEEDED: &str =
        "--kind implement needs --config, with a [process_grading] table that says how tests run";
    let path = args.config.as_deref().context(NEEDED)?;
    let file = ConfigFile::load(path)?;
    let grading = file.config.process_grading.clone().context(NEEDED)?;
    grading.validate().with_context(|| path.display().to_string())?;
    let listed = file.config.tasks.iter().map(|task| {
        let prompt = task.prompt.as_deref().map(|path| file.prose(path)).transpose()?;
        Ok(Listed { revision: task.change.clone(), prompt })
    });
    Ok(Mining::start(repository, request, grading, &listed.collect::<anyhow::Result<Vec<_>>>()?)?)
}

/// Where tasks are validated.
pub struct Machine<'a> {
    pub slots: u32,
    pub cache: &'a CacheArgs,
    pub secrets: worker::Secrets,
}

impl Machine<'_> {
    /// Why each of a round's tasks is dropped, if it is.
    fn judge(
        &self,
        round: Validation,
        repository: &Repository,
    ) -> Result<Vec<Option<Dropped>>, Failure> {
        let bases = round.bases();
        if bases.is_empty() {
            return Ok(Vec::new());
        }
        worker::check(&round.setup(), self.secrets.clone()).or_refuse()?;
        // Tests cost no money, so this journal need not outlast the round.
        let scratch = tempfile::tempdir()?;
        let journal = Journal::open(&scratch.path().join("journal"))?;
        let packs = PackSource::new(repository.clone(), &bases, scratch.path())?;
        let policy =
            Policy { retries: 2, retry_delay: Duration::from_millis(200), ..Policy::default() };
        let ended = host::block_on(async {
            let worker = local_worker(self.slots, self.secrets.clone(), self.cache.open()?);
            let options = Options { policy, ..Options::default() };
            let coordinator = Coordinator::start(round, journal, packs, &options)?;
            conduct(coordinator, Some(worker), Signals::listen()?, "runs of tests").await
        })?;
        let cannot_run =
            |cause| Failure::refusal(format!("the tests cannot be run here: {cause}\n{NEEDS}."));
        match ended.conclusion {
            Conclusion::Complete => ended.work.verdicts(&ended.journal)?.map_err(cannot_run),
            Conclusion::Halted(cause) => Err(cannot_run(cause)),
            _ => Err(Failure {
                exit: Exit::Interrupted,
                error: anyhow!("interrupted; nothing was written"),
            }),
        }
    }
}

/// A check's command and the end of its output, which usually shows what is missing.
fn excerpt(check: Option<&Check>) -> String {
    let Some(check) = check else { return String::new() };
    let lines: Vec<_> = check.output.trim_end().lines().collect();
    let command = check.command.iter().map(|argv| format!("$ {}", argv.join(" ")));
    let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().map(ToString::to_string);
    command.chain(shown).flat_map(|line| ["\n  | ".to_owned(), line]).collect()
}
