//! `cem-trial certs`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use proto::tls::{AUTHORITY_FILE, CERTIFICATE_FILE, FleetKeys, KEY_FILE, Keys};

use crate::{
    exit::{Exit, Failure},
    output,
};

/// Make the keys with which a coordinator and its workers know each other
///
/// They work under any host name or address. The authority's own key is not kept, so to renew
/// them, make a new set.
#[derive(clap::Args)]
pub struct Args {
    /// The folder for coordinator/ and worker/
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// How long the certificates last
    #[arg(long, value_name = "N", default_value_t = 365, value_parser = clap::value_parser!(u64).range(1..=36500))]
    days: u64,
}

pub fn run(args: &Args) -> Result<Exit, Failure> {
    let (coordinator, worker) = (args.output.join("coordinator"), args.output.join("worker"));
    let files = [&coordinator, &worker]
        .map(|folder| [AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE].map(|name| folder.join(name)));
    if let Some(existing) = files.as_flattened().iter().find(|file| file.exists()) {
        return Err(Failure::refusal(format!(
            "{} exists, and a fleet may be using it; choose another --output",
            existing.display()
        )));
    }
    let keys = FleetKeys::generate(Duration::from_hours(24 * args.days))?;
    write(&coordinator, &keys.coordinator)?;
    write(&worker, &keys.worker)?;
    let (coordinator, worker) = (output::quoted(&coordinator), output::quoted(&worker));
    output::to_stdout(|out| {
        writeln!(
            out,
            "wrote keys that last {} days; copy only {worker} to the workers",
            args.days
        )?;
        writeln!(out, "  cem-trial run … --listen 0.0.0.0:7400 --tls {coordinator}")?;
        writeln!(out, "  cem-trial worker --coordinator HOST:7400 --tls {worker}")
    })?;
    Ok(Exit::Done)
}

fn write(folder: &Path, keys: &Keys) -> anyhow::Result<()> {
    let files = [
        (AUTHORITY_FILE, &keys.authority, 0o644),
        (CERTIFICATE_FILE, &keys.certificate, 0o644),
        (KEY_FILE, &keys.key, 0o600),
    ];
    let written = fs::create_dir_all(folder).and_then(|()| {
        files
            .iter()
            .try_for_each(|(name, pem, mode)| output::to_new_file(&folder.join(name), pem, *mode))
    });
    written.with_context(|| format!("cannot write {}", folder.display()))
}
