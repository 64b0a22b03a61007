//! All that `run` checks before it writes anything.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context as _, Result, ensure};
use coordinator::{MAX_CHANGES, MAX_LANES, Plan, Versions};
use history::{Repository, freeze};
use trial::{
    Digest, Observed,
    arm::{Arm, Context},
    report::{CorvintRecord, Sandboxing},
};
use worker::Secrets;

use super::{Args, files::RunFiles};
use crate::{
    config_file::{ConfigFile, read},
    host::secret,
};

/// The largest corvint binary.
const CORVINT_BYTES: u64 = 256 << 20;

pub struct Checked {
    pub plan: Plan,
    pub secrets: Secrets,
    /// Those of this machine's CLIs, if it runs lanes.
    pub versions: Option<Versions>,
}

pub fn check(args: &Args, files: &RunFiles) -> Result<Checked> {
    let runs_here = args.workers > 0 || args.dry_run;
    ensure!(
        runs_here || args.fleet.listen.is_some(),
        "--workers 0 runs nothing here; add --listen and --tls"
    );
    ensure!(args.fleet.lease.as_secs() >= 1, "--lease must be at least 1s");
    let config = args.config.as_deref().map(ConfigFile::load).transpose()?.unwrap_or_default();
    let repository = Repository::open(&args.history).context("--history")?;
    let frozen = freeze::load(&args.tasks, &repository)?;
    let manifest = &frozen.manifest;

    let arms = args.arms.resolve(&config, manifest.kind)?;
    let lanes = (manifest.tasks.len() * arms.len()) as u64 * u64::from(args.repeats);
    ensure!(
        lanes <= MAX_LANES,
        "that is {lanes} lanes, and a run has at most {MAX_LANES}; lower --repeats"
    );
    ensure!(manifest.tasks.len() <= MAX_CHANGES, "a run has at most {MAX_CHANGES} changes");
    check_budget(args, &arms)?;
    check_grading(&config, manifest)?;
    let seeded = arms.iter().find(|arm| arm.context == Some(Context::Seeded));
    if let (Some(arm), None) = (seeded, &args.corvint) {
        anyhow::bail!("arm {} needs corvint's suggestions; pass --corvint PATH", arm.name);
    }

    let mut secrets = [files.secrets(), args.cache.secrets()].concat();
    secrets.extend(repository.directories().iter().map(|folder| secret("the history", folder)));
    let patches = manifest.tasks.iter().map(|task| args.tasks.with_file_name(&task.patch_path));
    let patches: BTreeSet<_> = patches.map(|patch| patch.with_file_name("")).collect();
    secrets.extend(patches.iter().map(|folder| secret("the manifest's patches", folder)));
    let named = [
        ("the manifest", Some(args.tasks.clone())),
        ("trial.toml", args.config.clone()),
        ("the keys", args.fleet.tls.clone()),
        ("the earlier report", args.reuse.clone()),
        ("the earlier transcripts", args.reuse.as_deref().map(views::transcripts_of)),
    ];
    secrets.extend(named.into_iter().filter_map(|(name, path)| Some(secret(name, &path?))));

    let (corvint, corvint_binary) = corvint(args.corvint.as_deref()).context("--corvint")?;
    let sorted = |names: BTreeSet<String>| names.into_iter().collect();
    let plan = Plan {
        seed: args.seed.clone().unwrap_or_else(|| manifest.seed.clone()),
        project_names: args.bounds.project_names(
            &repository,
            &manifest.repository,
            manifest.tasks.iter(),
        ),
        sandbox: Sandboxing {
            allow_host: sorted(args.allow_host.iter().map(ToString::to_string).collect()),
            agent_env: sorted(args.agent_env.iter().cloned().collect()),
            ..args.bounds.sandboxing()?
        },
        frozen,
        repository,
        arms,
        repeats: args.repeats,
        corvint,
        corvint_binary,
        transcripts: files.transcripts(),
        dry_run: args.dry_run,
    };
    let versions = if runs_here {
        Some(worker::check(&plan.setup(), secrets.clone())?)
    } else {
        // A worker may yet be started on this machine, and won't know where these are.
        worker::check_exposure(&plan.setup(), secrets.clone())?;
        None
    };
    Ok(Checked { plan, secrets, versions })
}

fn check_budget(args: &Args, arms: &[Arm]) -> Result<()> {
    for arm in arms {
        let (name, agent) = (&arm.name, arm.agent.kind().parse::<agent::Kind>()?);
        ensure!(
            args.spending.max_tokens.is_none() || agent.reports_tokens(),
            "--max-tokens can't be kept: the {agent} agent of arm {name} reports no tokens"
        );
        ensure!(
            args.spending.max_cost.is_none() || agent.reports_cost(),
            "--max-cost can't be kept: the {agent} agent of arm {name} reports no cost{}",
            if agent.reports_tokens() { "; use --max-tokens" } else { "" }
        );
    }
    Ok(())
}

/// The manifest's grading rules. An edit that would silently do nothing is refused.
fn check_grading(config: &ConfigFile, manifest: &trial::Manifest) -> Result<()> {
    let (Some(given), Some(frozen)) = (&config.config.process_grading, &manifest.grading) else {
        return Ok(());
    };
    // `select` puts the defaults in front of `protect`.
    let same = frozen.protect.ends_with(&given.protect)
        && *frozen == trial::Grading { protect: frozen.protect.clone(), ..given.clone() };
    ensure!(
        same,
        "[process_grading] in --config is not the one that the manifest froze and validated; \
         put it back, or select again"
    );
    Ok(())
}

fn corvint(path: Option<&Path>) -> Result<(CorvintRecord, Option<Vec<u8>>)> {
    let Some(path) = path else {
        let version = cem::Engine::built_in().version().to_owned();
        return Ok((CorvintRecord { path: None, sha256: Observed(None), version }, None));
    };
    let binary = read(path, CORVINT_BYTES)?;
    let scratch = tempfile::tempdir()?;
    let record = CorvintRecord {
        path: path.file_name().map(|name| name.to_string_lossy().into_owned()),
        sha256: Observed(Some(Digest::of(&binary))),
        version: cem::Engine::corvint(path, scratch.path())?.version().to_owned(),
    };
    Ok((record, Some(binary)))
}
