//! The flags that bound a job, which `run` and `select --kind implement` share.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::Context;
use bytesize::ByteSize;
use history::Repository;
use trial::{Task, report::Sandboxing};

#[derive(clap::Args)]
pub struct BoundsArgs {
    /// How long one lane, or one run of tests, may take
    #[arg(long, value_name = "D", default_value = "15m", value_parser = duration)]
    timeout: Duration,
    /// A file or folder that jobs may read and run besides the system's; may be repeated
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Another name under which the project may be installed, so that those copies are hidden
    #[arg(long, value_name = "NAME")]
    project_name: Vec<String>,
    /// The most memory of one job's processes together
    #[arg(long, value_name = "SIZE", default_value = "8GiB")]
    max_memory: ByteSize,
    /// The most processes and threads of one job
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u32).range(1..))]
    max_processes: u32,
    /// The most that one job may write
    #[arg(long, value_name = "SIZE", default_value = "16GiB")]
    max_disk: ByteSize,
    /// Confine nothing, so that an agent can read the answer; the report says so
    #[arg(long)]
    no_sandbox: bool,
}

impl BoundsArgs {
    /// The bounds, with no host and no variable allowed.
    pub fn sandboxing(&self) -> anyhow::Result<Sandboxing> {
        let absolute = |path: &PathBuf| -> anyhow::Result<String> {
            let path: PathBuf = path::absolute(path)?.components().collect();
            path.into_os_string().into_string().ok().context("the path is not UTF-8")
        };
        let allow_read: Result<BTreeSet<_>, _> = self.allow_read.iter().map(absolute).collect();
        Ok(Sandboxing {
            confined: !self.no_sandbox,
            timeout_ms: self.timeout.as_millis().try_into()?,
            allow_read: allow_read.context("--allow-read")?.into_iter().collect(),
            allow_host: Vec::new(),
            agent_env: Vec::new(),
            memory_bytes: self.max_memory.as_u64(),
            processes: self.max_processes,
            disk_bytes: self.max_disk.as_u64(),
        })
    }

    /// The names under which a later release, which holds the answers, may be installed.
    pub fn project_names<'t>(
        &self,
        repository: &Repository,
        name: &str,
        tasks: impl Iterator<Item = &'t Task>,
    ) -> Vec<String> {
        let mut names: BTreeSet<_> = self.project_name.iter().cloned().collect();
        names.insert(name.to_owned());
        // Each member of a workspace is published under a name of its own.
        let mut folders = BTreeMap::new();
        for task in tasks {
            for path in &task.source_files {
                names.extend(python_module(path));
                let ends = path.match_indices('/').map(|(at, _)| at + 1);
                folders.extend(ends.chain([0]).map(|end| (&path[..end], task.commit)));
            }
        }
        for (folder, newest) in folders {
            names.extend(declared_names(|name| {
                let file = repository.file(newest, &format!("{folder}{name}")).ok()??;
                String::from_utf8(file.bytes).ok()
            }));
        }
        names.into_iter().collect()
    }
}

/// A length of time from a millisecond to a year.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let sensible = Duration::from_millis(1)..=Duration::from_hours(365 * 24);
    let duration =
        humantime::parse_duration(text).ok().filter(|duration| sensible.contains(duration));
    duration.ok_or("write a length of time with its unit, such as 90s or 5m")
}

/// The top-level package or module that a source file belongs to.
fn python_module(path: &str) -> Option<String> {
    let module = path.strip_suffix(".py")?;
    let module = module.strip_prefix("src/").or(module.strip_prefix("lib/")).unwrap_or(module);
    module.split('/').next().map(str::to_owned)
}

/// What the package files in one folder call the project.
fn declared_names(read: impl Fn(&str) -> Option<String>) -> impl Iterator<Item = String> {
    let in_toml = |file, keys: &[&str]| {
        let table = toml::Value::Table(read(file)?.parse().ok()?);
        Some(keys.iter().try_fold(&table, |value, key| value.get(key))?.as_str()?.to_owned())
    };
    let in_node = || {
        let package: serde_json::Value = serde_json::from_str(&read("package.json")?).ok()?;
        Some(package["name"].as_str()?.to_owned())
    };
    let in_go = || {
        let file = read("go.mod")?;
        let module = file.lines().find_map(|line| line.strip_prefix("module "))?.trim();
        let is_version =
            |part: &&str| part.strip_prefix('v').is_some_and(|n| n.parse::<u32>().is_ok());
        module.rsplit('/').find(|part| !is_version(part)).map(str::to_owned)
    };
    let names = [
        in_toml("pyproject.toml", &["project", "name"]),
        in_toml("pyproject.toml", &["tool", "poetry", "name"]),
        in_toml("Cargo.toml", &["package", "name"]),
        in_node(),
        in_go(),
    ];
    names.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_known_by_its_package_files_and_folders() {
        let read = |path: &str| {
            let text = match path {
                "pyproject.toml" => "[project]\nname = \"shop\"",
                "package.json" => r#"{"name": "@acme/till"}"#,
                "go.mod" => "module example.invalid/acme/cart/v2\r\n",
                _ => return None,
            };
            Some(text.to_owned())
        };
        assert_eq!(declared_names(read).collect::<Vec<_>>(), ["shop", "@acme/till", "cart"]);
        assert_eq!(python_module("src/shop/core.py").as_deref(), Some("shop"));
        assert_eq!(python_module("till.py").as_deref(), Some("till"));
    }
}
