//! `cem-trial export`: a report as tidy rows.

use std::{mem::ManuallyDrop, path::PathBuf};

use clap::ValueEnum;
use views::{Rows, Run};

use crate::{
    exit::{Exit, Failure, Refuse},
    logging, output,
};

/// Print a report as tidy rows, for pandas, R or a spreadsheet.
#[derive(clap::Args)]
pub struct Args {
    /// The report to export.
    report: PathBuf,
    /// How to write the rows.
    #[arg(long, value_enum, default_value_t = Format::Csv)]
    format: Format,
    /// What a row stands for.
    #[arg(long, value_enum, default_value_t = Table::Lanes)]
    table: Table,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// With a row of headings; a value that was not measured is empty.
    Csv,
    /// An object a line; a value that was not measured is null.
    Jsonl,
}

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    /// One agent call.
    Lanes,
    /// One arm on one change.
    Changes,
    /// The reference arm and one other, on one change and repeat.
    Pairs,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    // Freeing a large report lane by lane would only delay the exit.
    let run = ManuallyDrop::new(Run::open(&args.report).or_refuse()?);
    let format = match args.format {
        Format::Csv => views::Format::Csv,
        Format::Jsonl => views::Format::JsonLines,
    };
    let rows = match args.table {
        Table::Lanes => Rows::Lanes,
        Table::Changes => Rows::Changes,
        Table::Pairs => Rows::Pairs,
    };
    run.warnings().for_each(|text| logging::warning(&text));
    output::to_stdout(|out| views::export(&run, rows, format, out))?;
    Ok(Exit::Done)
}
