//! `cem-trial run`: the coordinator, with this machine's worker beside it.

mod args;
mod arms;
mod doors;
mod files;
mod plan;

use std::{
    fs,
    io::{self, IsTerminal, Write},
};

use anyhow::{Context, anyhow};
use clones::PackSource;
use coordinator::{
    Budget, Conclusion, Coordinator, Ended, Journal, Options, Shape, Trial, Work, Written,
    scheduler::Policy,
};

pub use self::args::Args;
use self::{doors::Doors, files::RunFiles, plan::Checked};
use super::validate::{Machine, rehearse};
use crate::{
    conduct::{conduct, local_worker},
    exit::{Exit, Failure, Refuse},
    host::{self, Signals},
    logging::{self, notice},
    output, progress,
};

/// With `summarize`, it ends with a short account of the report on stderr.
pub fn run(args: &Args, summarize: bool) -> Result<Exit, Failure> {
    let files = RunFiles::choose(args.output.as_deref().filter(|_| !args.dry_run));
    files.check(args.resume).or_refuse()?;
    let checked = plan::check(args, &files).or_refuse()?;
    if args.workers > 0 && !args.dry_run && !files.journal().exists() {
        let secrets = checked.secrets.clone();
        rehearse(&checked.plan, &Machine { slots: args.workers, cache: &args.cache, secrets })?;
    }
    host::block_on(async {
        let mut signals = Signals::listen()?;
        let ended = coordinate(args, &files, checked, Signals::listen()?).await;
        _ = fs::remove_dir_all(files.packs());
        if args.dry_run {
            // A dry run always concludes as stopped, so only the signal tells of an interruption.
            let printed = tokio::select! {
                biased;
                _ = signals.next() => Ok(Exit::Interrupted),
                printed = async { print_prompts(&ended?) } => printed,
            };
            files.remove_unnamed();
            printed
        } else {
            finish(args, &files, ended?, summarize)
        }
    })
}

async fn coordinate(
    args: &Args,
    files: &RunFiles,
    checked: Checked,
    signals: Signals,
) -> Result<Ended<Trial>, Failure> {
    let Checked { plan, secrets, versions } = checked;
    let earlier = args.reuse.as_deref().filter(|_| !args.dry_run);
    let earlier = earlier
        .map(|path| views::open_report(path).map(|report| (report, views::transcripts_of(path))));
    let earlier = earlier.transpose().context("--reuse").or_refuse()?;
    let doors = if args.dry_run { Doors::default() } else { Doors::open(&args.fleet).await? };
    let cache = versions.is_some().then(|| args.cache.open()).transpose()?;
    let worker = cache.map(|cache| local_worker(args.workers.max(1), secrets, cache));

    files.make_folder().or_refuse()?;
    let in_journal = || files.journal().display().to_string();
    let journal = Journal::open(&files.journal()).with_context(in_journal).or_refuse()?;
    let repository = plan.repository.clone();
    let trial = Trial::open(plan, versions, &journal).with_context(in_journal).or_refuse()?;
    if let Some((report, transcripts)) = earlier {
        trial.offer(report, &transcripts, &journal)?;
    }
    // The journal's lock shows that any packs here are a dead run's.
    _ = fs::remove_dir_all(files.packs());
    fs::create_dir(files.packs())
        .with_context(|| format!("cannot make {}", files.packs().display()))?;
    let packs = PackSource::new(repository, &trial.bases(), &files.packs())?;

    let spending = &args.spending;
    let options = Options {
        policy: Policy {
            lease: args.fleet.lease,
            retries: spending.retries,
            retry_delay: spending.retry_delay,
        },
        budget: Budget { tokens: spending.max_tokens, cost_usd: spending.max_cost },
        remote_workers: args.fleet.listen.is_some(),
    };
    let mut coordinator =
        Coordinator::start(trial, journal, packs, &options).with_context(in_journal)?;
    doors.serve(&mut coordinator)?;
    if files.to_stdout && !args.dry_run {
        notice(&format!("if this run is cut short, add: {}", resume_flags(files)));
    }
    let controls = coordinator.controls();
    let ended = conduct(coordinator, worker, signals, "lanes").await.map_err(
        |Failure { error, .. }| {
            anyhow!(
                "{error:#}\nno finished lane is lost; mend that, then run again with {}",
                resume_flags(files)
            )
        },
    )?;
    if !args.dry_run {
        notice(&progress::line(&controls.progress(), "lanes"));
    }
    Ok(ended)
}

/// Writes the report, and says what it holds and what to do next.
fn finish(
    args: &Args,
    files: &RunFiles,
    ended: Ended<Trial>,
    summarize: bool,
) -> Result<Exit, Failure> {
    let Ended { mut work, journal, conclusion } = ended;
    let again = format!("run again with {}", resume_flags(files));
    let write = |out: &mut dyn Write| work.write_report(&journal, out).map_err(io::Error::other);
    let written = if files.to_stdout {
        output::to_stdout(write)
            .map_err(anyhow::Error::from)
            .and_then(|written| written.context("stdout is closed"))
    } else {
        output::to_file(&files.report, write).map_err(|failure| failure.error)
    };
    let Written { header, summary, lanes_reused, first_error } = written.map_err(|error| {
        anyhow!(
            "{error:#}\nthe report is not written, but no lane is lost; mend that, then {again}"
        )
    })?;

    if summarize {
        logging::styled_notice(&format!(
            "\n{}",
            views::summary(&header, &summary, views::Terminal::stderr())
        ));
    }
    if let Some(earlier) = &args.reuse {
        let why =
            if lanes_reused == 0 { "; none had the same change, arm and fingerprint" } else { "" };
        notice(&format!("reused {lanes_reused} lanes of {}{why}", earlier.display()));
    }
    if let Some(error) = first_error.filter(|_| !matches!(conclusion, Conclusion::Halted(_))) {
        notice(&format!("the first error: {error}"));
    }
    let whole = !summary.partial() && summary.errored_lanes == 0;
    if !files.to_stdout {
        notice(&format!("wrote {}", files.report.display()));
    } else if files.transcripts().exists() {
        notice(&format!("the transcripts are in {}", files.transcripts().display()));
    } else if whole {
        drop(journal);
        files.remove_unnamed();
    }

    match conclusion {
        Conclusion::Stopped => {
            notice(&format!("interrupted; to go on, {again}"));
            return Ok(Exit::Interrupted);
        }
        Conclusion::Halted(cause) => {
            return Err(anyhow!(
                "stopped early, as jobs all fail alike: {cause}\nmend that, then {again}"
            )
            .into());
        }
        Conclusion::BudgetSpent => {
            notice(&format!("the budget is spent; to go on, raise it and {again}"));
        }
        Conclusion::Complete => {}
    }
    views::invalid(&summary).map_or(Ok(Exit::Done), |why| Err(anyhow!(why).into()))
}

fn print_prompts(Ended { work, journal, .. }: &Ended<Trial>) -> Result<Exit, Failure> {
    let shape @ Shape { changes, arms, repeats, .. } = work.shape();
    let mut parts = vec![format!(
        "{} lanes: {changes} × {arms} × {repeats} (changes × arms × repeats)\n",
        shape.lanes()
    )];
    for (arm, prompt) in work.first_prompts(journal)? {
        let prompt = prompt.map_err(|error| anyhow!("the context of arm {arm} failed: {error}"))?;
        let (bytes, digest) = (prompt.len(), trial::Digest::of(&prompt));
        parts.push(format!(
            "===== arm {arm}, first change: {bytes} bytes, sha256 {digest}\n{prompt}"
        ));
    }
    // A pipe gets the exact bytes, which a terminal must not obey.
    let text = parts.join("\n");
    output::print(&if io::stdout().is_terminal() {
        views::inert(&text)
    } else {
        text.as_str().into()
    })?;
    Ok(Exit::Done)
}

fn resume_flags(files: &RunFiles) -> String {
    if files.to_stdout {
        format!("--output {} --resume", output::quoted(&files.report))
    } else {
        "--resume".to_owned()
    }
}
