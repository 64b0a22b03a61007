//! The `cem-trial` program. Only this crate prints.

mod exit;
mod output;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    match verbs::Cli::parse().run() {
        Ok(exit) => exit.into(),
        Err(failure) => {
            eprintln!("cem-trial: {:#}", failure.error);
            failure.exit.into()
        }
    }
}
