//! Times every verb beside its baseline: `cargo bench --bench harness -- --repo DIR`.

mod bench;
mod figures;
mod fleet;
mod histories;
mod job;
mod lanes;
mod running;
mod selecting;
#[expect(dead_code, reason = "the tests that own this file use more of it")]
#[path = "../../trial/tests/trial/synthetic.rs"]
mod synthetic;
mod viewing;

use std::{env, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use anyhow::Result;
use bench::Bench;
use clap::{Parser, builder::PossibleValuesParser};

type Case = fn(&Bench) -> Result<()>;

const CASES: &[(&str, Case)] = &[
    ("select", selecting::beside_the_recipe),
    ("select-implement", selecting::with_validation),
    ("commits", selecting::ten_times_the_commits),
    ("run", running::beside_the_recipe),
    ("remote", running::on_a_remote_worker),
    ("fleet", fleet::simulated_workers),
    ("slots", fleet::real_slots),
    ("packs", running::pack_bytes),
    ("changes", running::ten_times_the_changes),
    ("disk", running::within_the_cache_cap),
    ("lane", lanes::cpu_per_lane),
    ("inspect", lanes::beside_inspect),
    ("tree", lanes::in_a_large_tree),
    ("writable", lanes::writable),
    ("checks", lanes::checks_fill_the_slots),
    ("resume", lanes::resumed_and_reused),
    ("views", viewing::verbs_and_pages),
    ("lanes", lanes::ten_times_the_lanes),
];

/// Runs cem-trial and its baselines in turn, and prints their ratios, CPU time and peak memory.
#[derive(Parser)]
struct Options {
    /// A real history to select from and run on [default: the sample history]
    #[arg(long, value_name = "DIR")]
    repo: Option<PathBuf>,
    /// The cases to run [default: all, of which `lanes` takes longest by far]
    #[arg(long, value_name = "CASE", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(CASES.iter().map(|case| case.0)))]
    only: Vec<String>,
    /// The folder of the baselines' scripts; a baseline that is absent is skipped
    #[arg(long, value_name = "DIR", default_value = "../shared/tools")]
    baselines: PathBuf,
    /// The Python that runs them; one with inspect-ai installed adds that baseline
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// The build to time [default: the one that cargo has just made]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// How often to time each command; those that take minutes are timed once
    #[arg(long, value_name = "N", default_value = "5")]
    rounds: NonZeroUsize,
    /// Divides the large inputs' sizes, for a quick look; the targets are for the full sizes
    #[arg(long, value_name = "N", default_value = "1")]
    shrink: NonZeroUsize,
    /// Passed by cargo.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    if let Ok(job) = env::var(job::VARIABLE) {
        return job::serve(&job).map(|()| ExitCode::SUCCESS);
    }
    // `cargo test --all-targets` runs this program too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let options = Options::parse();
    let mut exit = ExitCode::SUCCESS;
    for (name, case) in CASES {
        if options.only.is_empty() || options.only.iter().any(|only| only == name) {
            println!("\n{name}");
            if let Err(error) = Bench::new(&options).and_then(|bench| case(&bench)) {
                println!("  failed: {error:#}");
                exit = ExitCode::FAILURE;
            }
        }
    }
    Ok(exit)
}
