//! The command line: one module per verb.

mod completions;
mod console;
mod export;
mod plan;
mod score;
mod select;
mod show;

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
    Select(Box<select::Args>),
    Score(score::Args),
    Show(show::Args),
    Console(console::Args),
    Export(export::Args),
    Plan(plan::Args),
    Completions(completions::Args),
}

impl Cli {
    pub fn run(self) -> Result<Exit, Failure> {
        match self.verb {
            Verb::Select(args) => select::run(*args),
            Verb::Score(args) => score::run(&args),
            Verb::Show(args) => show::run(&args),
            Verb::Console(args) => console::run(&args),
            Verb::Export(args) => export::run(&args),
            Verb::Plan(args) => plan::run(&args),
            Verb::Completions(args) => completions::run(args),
        }
    }
}
