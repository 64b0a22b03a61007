//! `cem-trial man`.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap::CommandFactory;

use super::Cli;
use crate::exit::{Exit, Failure};

/// Write the man pages, one for the program and one for each verb
#[derive(clap::Args)]
pub struct Args {
    /// The folder for the pages
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    fs::create_dir_all(&args.output)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &args.output))
        .with_context(|| format!("cannot write to {}", args.output.display()))?;
    Ok(Exit::Done)
}
