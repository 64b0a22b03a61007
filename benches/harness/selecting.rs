//! `select`.

use anyhow::Result;

use crate::{
    bench::{Bench, SLOTS, command},
    figures::Target,
    histories::Shape,
    job::Job,
};

pub const RECIPE: (&str, &str) = ("recipe.py", "json");

pub const BY_SH: &str = r#"["sh", "{path}"]"#;

pub fn beside_the_recipe(bench: &Bench) -> Result<()> {
    let rules = ["auto", "v0"].map(|rule| format!("--rule {rule}"));
    // A rule may find no candidate in this history. It has looked at every commit all the same.
    let select = |rule: &String| Job {
        may_refuse: true,
        ..bench.selecting(&format!("select {rule}"), &bench.repo, "tasks", rule)
    };
    bench.select(&bench.repo, "tasks", "")?;
    let mut jobs: Vec<_> = rules.iter().map(select).collect();
    let list = command(
        "git",
        "-C",
        &[&bench.repo, "log", "--raw", "--no-merges", "--no-renames", "--format=%H"],
    );
    jobs.push(Job::new("floor: git lists each commit's paths", list));
    let recipe = bench.baseline(RECIPE, "select --repo", &[&bench.repo])?;
    jobs.extend(recipe.map(|command| Job::new("recipe.py select", command)));
    let costs = bench.time(bench.rounds(), &jobs)?;
    costs[0].seconds().over(&costs[2].seconds()).print("--rule auto", "× the floor", Target::None);
    if let Some(recipe) = costs.get(3) {
        for (rule, ours) in rules.iter().zip(&costs) {
            let speed = recipe.seconds().over(&ours.seconds());
            speed.print(&format!("speed of {rule}"), "× recipe.py", Target::AtLeast(20.0));
        }
    }
    Ok(())
}

/// On a generated history, since a real one's tests need its dependencies.
pub fn with_validation(bench: &Bench) -> Result<()> {
    let history = Shape::with_candidates(bench.size(1000), 1000).history()?;
    let config = bench.graded_by(BY_SH)?;
    let flags = format!("--kind implement {config} --cache cache --workers {SLOTS}");
    let job = bench.selecting("select --kind implement, cold", &history, "tasks", &flags);
    bench.time(bench.rounds(), &[job.after_removing("cache")]).map(drop)
}

pub fn ten_times_the_commits(bench: &Bench) -> Result<()> {
    let mut jobs = Vec::new();
    for commits in [20_000, 200_000].map(|commits| bench.size(commits)) {
        let history = Shape { commits, files: 2000 }.history()?;
        jobs.push(bench.selecting(&format!("select, {commits} commits"), &history, "tasks", ""));
    }
    let costs = bench.time(bench.rounds(), &jobs)?;
    let growth = costs[1].seconds().over(&costs[0].seconds());
    growth.print("ten times the commits", "× the time", Target::AtMost(12.0));
    Ok(())
}
