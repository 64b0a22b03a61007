//! The part of `select --kind implement` that runs each candidate's tests.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use clones::PackSource;
use coordinator::{
    Conclusion, Coordinator, Dropped, Journal, MAX_SLOTS, Options, Validation, Work,
    scheduler::Policy,
};
use history::{
    Repository,
    select::{Draft, Listed, Mining, Request, Selection},
};

use crate::{
    bounds::BoundsArgs,
    conduct::{conduct, local_worker},
    config_file::ConfigFile,
    exit::{Exit, Failure, Refuse},
    host::{self, CacheArgs, Signals, secret},
    logging::notice,
};

/// How many of a failed check's last lines are shown.
const SHOWN_LINES: usize = 6;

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
    secrets.extend(repository.directories()?.iter().map(|folder| secret("the history", folder)));

    let (mut kept, mut reasons) = (0, BTreeMap::<_, usize>::new());
    loop {
        let drafts = mining.next_round().or_refuse()?;
        if drafts.is_empty() {
            break;
        }
        let tasks =
            drafts.iter().map(|Draft { task, patch }| (task.clone(), patch.clone())).collect();
        let names = args.bounds.project_names(
            repository,
            &request.name,
            drafts.iter().map(|draft| &draft.task),
        );
        let sandbox = args.bounds.sandboxing().or_refuse()?;
        let round =
            Validation::new(repository.clone(), tasks, mining.grading().clone(), &sandbox, &names);
        worker::check(&round.setup(), secrets.clone()).or_refuse()?;
        let verdicts = host::block_on(judge(args, round, repository, secrets.clone()))?;
        for (draft, verdict) in drafts.into_iter().zip(verdicts) {
            if let Some(dropped) = verdict {
                let count = reasons.entry(dropped.reason).or_default();
                *count += 1;
                report_dropped(&draft, &dropped, *count == 1);
            } else {
                kept += 1;
                mining.keep(draft);
            }
        }
    }
    let dropped: Vec<_> =
        reasons.iter().map(|(reason, count)| format!("\n  {count:4}  {reason}")).collect();
    notice(&format!(
        "validated {kept}, dropped {}{}",
        reasons.values().sum::<usize>(),
        dropped.concat()
    ));
    mining.finish().or_refuse()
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

/// Why each of a round's tasks is dropped, if it is.
async fn judge(
    args: &ValidateArgs,
    round: Validation,
    repository: &Repository,
    secrets: worker::Secrets,
) -> Result<Vec<Option<Dropped>>, Failure> {
    let cores =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().try_into().unwrap_or(1));
    let worker = local_worker(args.workers.unwrap_or(cores), secrets, args.cache.open()?);
    // Tests cost no money, so this journal need not outlast the round.
    let scratch = tempfile::tempdir()?;
    let journal = Journal::open(&scratch.path().join("journal"))?;
    let packs = PackSource::new(repository.clone(), &round.bases(), scratch.path())?;
    let options =
        Options { policy: Policy { retries: 2, ..Policy::default() }, ..Options::default() };
    let coordinator = Coordinator::start(round, journal, packs, &options)?;
    let ended = conduct(coordinator, Some(worker), Signals::listen()?, "runs of tests").await?;
    let cannot_run =
        |cause| Failure::refusal(format!("the tests cannot be run on this machine: {cause}"));
    match ended.conclusion {
        Conclusion::Complete => ended.work.verdicts(&ended.journal)?.map_err(cannot_run),
        Conclusion::Halted(cause) => Err(cannot_run(cause)),
        _ => Err(Failure {
            exit: Exit::Interrupted,
            error: anyhow!("interrupted; nothing was written"),
        }),
    }
}

/// The first drop of each kind comes with its output, which usually shows what is missing.
fn report_dropped(draft: &Draft, dropped: &Dropped, with_output: bool) {
    let mut text = format!("dropped {:.12}: {}", draft.task.commit, dropped.reason);
    if let Some(check) = dropped.check.as_ref().filter(|_| with_output) {
        let lines: Vec<_> = check.output.trim_end().lines().collect();
        let command = check.command.iter().map(|argv| format!("$ {}", argv.join(" ")));
        let shown =
            lines[lines.len().saturating_sub(SHOWN_LINES)..].iter().map(ToString::to_string);
        text.extend(command.chain(shown).flat_map(|line| ["\n  | ".to_owned(), line]));
    }
    notice(&text);
}
