//! `cem-trial status`.

use std::{collections::BTreeMap, fmt::Write};

use trial::{FailureKind, Progress};

use crate::{
    exit::{Exit, Failure, Refuse},
    host, output, progress,
    remote::{self, RemoteArgs},
};

/// Show how far a run has come, and its workers
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: RemoteArgs,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    let RemoteArgs { coordinator, tls } = &args.remote;
    let dialer = remote::dialer(coordinator, tls).or_refuse()?;
    let progress = host::block_on(remote::progress(&dialer, coordinator))?;
    let text = if args.json {
        serde_json::to_string(&progress)?
    } else {
        views::inert(&text(&progress)?).into_owned()
    };
    output::print(&format!("{}\n", text.trim_end()))?;
    Ok(Exit::Done)
}

fn text(progress: &Progress) -> Result<String, std::fmt::Error> {
    let marks = [(progress.unconfined, "UNCONFINED  "), (progress.pilot, "PILOT  ")];
    let mut text: String =
        marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
    text += &progress::line(progress, "lanes");
    writeln!(text, "\nqueued: {}", progress.queue_depth)?;
    let by_kind = |counts: &BTreeMap<FailureKind, u64>| {
        let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
        if counts.is_empty() { "none".to_owned() } else { counts.join(", ") }
    };
    writeln!(
        text,
        "errors: {}\nretries: {}",
        by_kind(&progress.errors),
        by_kind(&progress.retries)
    )?;
    let names = progress.workers.iter().map(|worker| worker.name.chars().count());
    if let Some(width) = names.max().map(|widest| widest.max("worker".len())) {
        writeln!(text, "\n{:width$}  {:9}  slots  running    done  failed", "worker", "state")?;
        for trial::WorkerProgress { name, state, slots, running, done, failed } in &progress.workers
        {
            let state = state.as_str();
            writeln!(
                text,
                "{name:width$}  {state:9}  {slots:5}  {running:7}  {done:6}  {failed:6}"
            )?;
        }
    }
    Ok(text)
}
