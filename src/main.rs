//! The `cem-trial` program. Only this crate prints.

mod bounds;
mod conduct;
mod config_file;
mod exit;
mod host;
mod logging;
mod metrics;
mod output;
mod progress;
mod remote;
mod verbs;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    sandbox::supervise_if_asked();
    match verbs::Cli::parse().run() {
        Ok(exit) => exit.into(),
        Err(failure) => {
            logging::failure(&format!("{:#}", failure.error));
            failure.exit.into()
        }
    }
}
