//! The command line: one module per verb.

mod completions;

use clap::{Parser, Subcommand};

use crate::exit::{Exit, Failure};

/// Does this change to a coding agent help on your repository? Find out with a paired trial.
#[derive(Parser)]
#[command(name = "cem-trial", version)]
pub struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    Completions(completions::Args),
}

impl Cli {
    pub fn run(self) -> Result<Exit, Failure> {
        match self.verb {
            Verb::Completions(args) => completions::run(args),
        }
    }
}
