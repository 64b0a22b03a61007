//! `cem-trial completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::exit::{Exit, Failure};

/// Print the completion script for a shell
#[derive(Clone, Copy, clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "cem-trial", &mut script);
    crate::output::to_stdout(|out| out.write_all(&script))?;
    Ok(Exit::Done)
}
