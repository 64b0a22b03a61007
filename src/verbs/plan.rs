//! `cem-trial plan`: how large a trial must be.

use std::path::PathBuf;

use anyhow::Context;
use trial::plan::{Goal, Plan};
use views::{Document, Run, Terminal};

use crate::{
    exit::{Exit, Failure, Refuse},
    logging, output,
};

/// From a pilot, work out the changes and repeats that can find an effect, and their cost.
#[derive(clap::Args)]
pub struct Args {
    /// The pilot's report. It needs repeats to tell what repeats would buy.
    report: PathBuf,
    /// The true gain to find: the share of the reference's misses, or failures, that go away.
    #[arg(long, value_name = "SHARE", default_value_t = 0.2, value_parser = effect)]
    effect: f64,
    /// The wanted chance of finding it.
    #[arg(long, value_name = "CHANCE", default_value_t = 0.8, value_parser = power)]
    power: f64,
    /// How many lanes will run at once.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    slots: u32,
    /// Print the plan as JSON.
    #[arg(long)]
    json: bool,
}

fn effect(text: &str) -> Result<f64, &'static str> {
    let effect = text.parse().ok().filter(|share| *share > 0.0 && *share <= 1.0);
    effect.ok_or("give a share above 0 and at most 1, such as 0.2 for 20%")
}

fn power(text: &str) -> Result<f64, &'static str> {
    let power = text.parse().ok().filter(|chance| *chance > 0.0 && *chance < 1.0);
    power.ok_or("give a chance between 0 and 1, such as 0.8 for 80%")
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    let run = Run::open(&args.report).or_refuse()?;
    let goal = Goal { effect: args.effect, power: args.power, slots: args.slots };
    let plan = Plan::new(&run.report, &run.scores, goal)
        .with_context(|| format!("can't plan from {}", args.report.display()))
        .or_refuse()?;
    if args.json {
        run.warnings().for_each(|text| logging::warning(&text));
        output::print(&(serde_json::to_string(&plan)? + "\n"))?;
    } else {
        output::print(&Terminal::stdout().render(&Document::of_plan(&run, &plan)))?;
    }
    Ok(Exit::Done)
}
