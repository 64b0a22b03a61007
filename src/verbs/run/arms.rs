//! A run's arms, from the flags and `trial.toml`.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use coordinator::MAX_ARMS;
use trial::{
    ArmName, Kind,
    arm::{Arm, ArmAgent, ArmFile, Context},
    config::{ArmConfig, NamedContext},
};

use crate::config_file::{ConfigFile, read};

/// The largest script, context program, or file laid over a clone.
const FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct ArmArgs {
    /// The arms to run, from trial.toml or among control, treatment, seeded and stem
    /// [default: all of trial.toml's, or control,treatment]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    arms: Vec<String>,
    /// The agent [default: script with --agent-command, and otherwise codex]
    #[arg(long, value_parser = ["codex", "claude", "script"])]
    agent: Option<String>,
    /// The script to run, or the CLI if it is not on PATH
    #[arg(long, value_name = "PATH")]
    agent_command: Option<PathBuf>,
    /// The model, as the CLI names it
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// The reasoning effort, as the CLI names it
    #[arg(long, value_name = "E")]
    effort: Option<String>,
}

impl ArmArgs {
    /// The arms, the reference first.
    pub fn resolve(&self, file: &ConfigFile, kind: Kind) -> Result<Vec<Arm>> {
        let defined = &file.config.arms;
        let mut names: Vec<ArmName> = match (self.arms.is_empty(), defined.is_empty(), kind) {
            (false, ..) => self.arms.iter().map(|name| name.trim().into()).collect(),
            (true, false, _) => defined.keys().cloned().collect(),
            (true, true, Kind::Review) => vec!["control".into(), "treatment".into()],
            (true, true, Kind::Implement) => {
                bail!(
                    "an implementation trial needs arms; pass --config with two or more [arms.NAME] tables"
                )
            }
        };
        if !names.iter().any(|name| defined.contains_key(name)) {
            // Otherwise `--arms treatment,control` would turn every figure around.
            names.sort_by_key(|name| name.as_str() != "control");
        }
        ensure!(
            (2..=MAX_ARMS).contains(&names.len()),
            "a trial compares 2 to {MAX_ARMS} arms, not {}",
            names.len()
        );

        let resolve = |(at, name): (usize, &ArmName)| {
            ensure!(!names[..at].contains(name), "--arms names {name} twice");
            let Some(config) =
                defined.get(name).cloned().or_else(|| ArmConfig::predefined(name.as_str()))
            else {
                let known = defined.keys().map(ArmName::as_str).chain(ArmConfig::PREDEFINED);
                bail!(
                    "--arms: there is no arm {:?}; there are {}",
                    name.as_str(),
                    known.collect::<Vec<_>>().join(", ")
                );
            };
            self.arm(name, config, file, kind).with_context(|| format!("arm {name}"))
        };
        names.iter().enumerate().map(resolve).collect()
    }

    fn arm(&self, name: &ArmName, config: ArmConfig, file: &ConfigFile, kind: Kind) -> Result<Arm> {
        let laid = config.files.iter().map(|(path, source)| {
            let source = file.resolve(source);
            let bytes = read(&source, FILE_BYTES)?;
            let executable = fs::metadata(&source)?.permissions().mode() & 0o100 != 0;
            Ok((path.clone(), ArmFile { bytes, executable }))
        });
        Ok(Arm {
            name: name.clone(),
            agent: self.agent(&config, file)?,
            context: context(&config, file, kind)?,
            files: laid.collect::<Result<_>>()?,
            instructions: config.instructions.map(|path| file.prose(&path)).transpose()?,
            model: config.model.or_else(|| self.model.clone()),
            effort: config.effort.or_else(|| self.effort.clone()),
        })
    }

    fn agent(&self, config: &ArmConfig, file: &ConfigFile) -> Result<ArmAgent> {
        let own_command = config.agent_command.as_deref().map(|path| file.resolve(path));
        let by_flags = self.agent.as_deref().or(self.agent_command.as_ref().map(|_| "script"));
        let name = config.agent.as_deref().or(self.agent.as_deref());
        let name = name.or(own_command.as_ref().map(|_| "script")).or(by_flags).unwrap_or("codex");
        // A path from the flags belongs to the flags' agent, not to another that the arm names.
        let command =
            own_command.or_else(|| self.agent_command.clone().filter(|_| by_flags == Some(name)));

        if name.parse::<agent::Kind>()? != agent::Kind::Script {
            let path = command.map(|path| -> Result<_> {
                ensure!(path.exists(), "there is no {name} at {}", path.display());
                Ok(path::absolute(path)?.to_string_lossy().into_owned())
            });
            return Ok(ArmAgent::Cli { name: name.to_owned(), path: path.transpose()? });
        }
        let path = command.context(
            "a script agent needs its file; pass --agent-command PATH, or set agent_command",
        )?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(ArmAgent::Script { file_name, bytes: program(&path)? })
    }
}

fn context(config: &ArmConfig, file: &ConfigFile, kind: Kind) -> Result<Option<Context>> {
    const GIVES_AWAY: &str =
        "is made from the patch, which is the answer in an implementation trial";
    if let Some(named) = config.context {
        ensure!(
            kind == Kind::Review,
            "its context {GIVES_AWAY}; use context_command with {{task}}"
        );
        return Ok(Some(match named {
            NamedContext::Cem => Context::Cem,
            NamedContext::Seeded => Context::Seeded,
            NamedContext::Stem => Context::Stem,
        }));
    }
    let Some(argv) = config.context_command.clone() else { return Ok(None) };
    let wants_patch = argv.iter().any(|argument| argument.contains("{patch}"));
    ensure!(
        kind == Kind::Review || !wants_patch,
        "{{patch}} {GIVES_AWAY}; {{task}} is a file with the statement"
    );
    // A relative path is the user's own file, which workers don't have.
    let own = Some(Path::new(&argv[0])).filter(|path| path.is_relative() && argv[0].contains('/'));
    let program = own.map(|path| program(&file.resolve(path))).transpose()?;
    Ok(Some(Context::Command { argv, program }))
}

/// A file that workers will execute.
fn program(path: &Path) -> Result<Vec<u8>> {
    let bytes = read(path, FILE_BYTES)?;
    let (path, first_line) =
        (path.display(), bytes.split(|&byte| byte == b'\n').next().unwrap_or_default());
    if !bytes.starts_with(b"\x7fELF") {
        ensure!(
            !bytes.starts_with("\u{feff}".as_bytes()),
            "{path} starts with a byte-order mark; save it without one"
        );
        ensure!(
            bytes.starts_with(b"#!"),
            "{path} can't be run; start it with a line such as #!/bin/sh"
        );
        ensure!(!first_line.ends_with(b"\r"), "{path} has CRLF line endings; save it with LF");
    }
    Ok(bytes)
}
