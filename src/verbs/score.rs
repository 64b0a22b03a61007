//! `cem-trial score`: derives a report's figures again.

use std::{io::Write, mem::ManuallyDrop, path::PathBuf};

use crate::{
    exit::{Exit, Failure, Refuse},
    output,
};

/// Rebuild every derived field of a report from its raw records.
///
/// A report of this version comes back byte for byte; one of the Go tool's comes back in this
/// version's profile. Exits 1 when the report is invalid.
#[derive(clap::Args)]
pub struct Args {
    /// The report to score.
    #[arg(long, value_name = "FILE")]
    report: PathBuf,
    /// Write the report here, which may be the same file, and not to stdout.
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    // Freeing a large report lane by lane would only delay the exit.
    let report = ManuallyDrop::new(views::open_report(&args.report).or_refuse()?);
    let write = |out: &mut dyn Write| Ok(report.write(out)?);
    let summary = match &args.output {
        Some(path) => output::to_file(path, write)?,
        None => output::to_stdout(write)?.map_or_else(|| report.score().map(|s| s.summary), Ok)?,
    };
    views::invalid(&summary).map_or(Ok(Exit::Done), |why| Err(anyhow::Error::msg(why).into()))
}
