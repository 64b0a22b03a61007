//! The check that decides a task: the change's own tests, laid over a result.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    path::Path,
};

use history::Repository;
use trial::{CommitId, Grading, Task};

use crate::{error::Result, journal::Journal};

/// Builds each task's check once, for all its arms and repeats.
pub(super) struct HiddenTests {
    repository: Repository,
    built: HashMap<CommitId, proto::Checks>,
}

impl HiddenTests {
    pub fn new(repository: Repository) -> Self {
        Self { repository, built: HashMap::new() }
    }

    /// The task's check on its true fix. Replace its `patch` to run it on the base or a result.
    pub fn of(
        &mut self,
        task: &Task,
        fix: &[u8],
        grading: &Grading,
        journal: &Journal,
    ) -> Result<proto::Checks> {
        let vacant = match self.built.entry(task.commit) {
            Entry::Occupied(built) => return Ok(built.get().clone()),
            Entry::Vacant(vacant) => vacant,
        };
        let wire = |file: history::File| -> Result<_> {
            let mode = match file.mode {
                history::Mode::Regular => proto::Mode::Regular,
                history::Mode::Executable => proto::Mode::Executable,
                history::Mode::Symlink => proto::Mode::Symlink,
            };
            Ok(proto::File {
                blob: journal.put_blob(&file.bytes)?,
                path: file.path,
                mode: mode.into(),
            })
        };
        let protect = grading.protected()?;
        let fixed = clones::changed_paths(fix).into_iter().map(|(path, _)| path);
        let protected: Vec<_> = fixed.filter(|path| protect.is_match(path)).collect();
        let mut argvs = grading.commands(&task.gold.paths)?;
        argvs.extend_from_slice(&grading.pass_to_pass);
        let mut checks = proto::Checks {
            patch: Some(journal.put_blob(fix)?),
            protect: grading.protect.clone(),
            commands: commands(argvs),
            env: grading.env.clone(),
            ..proto::Checks::default()
        };
        for path in task.gold.paths.iter().chain(&task.test_support).chain(&protected) {
            match self.repository.file(task.commit, path)? {
                Some(file) => checks.lay.push(wire(file)?),
                None => checks.remove.push(path.clone()),
            }
        }
        Ok(vacant.insert(checks).clone())
    }
}

/// The extensions of the tasks' sources and tests, by which workers choose toolchains.
pub(super) fn extensions<'t>(tasks: impl Iterator<Item = &'t Task>) -> Vec<String> {
    let paths = tasks.flat_map(|task| task.source_files.iter().chain(&task.gold.paths));
    let found: BTreeSet<_> =
        paths.filter_map(|path| Path::new(path).extension()?.to_str()).collect();
    found.into_iter().map(str::to_owned).collect()
}

pub(super) fn commands(argvs: Vec<Vec<String>>) -> Vec<proto::Command> {
    argvs.into_iter().map(|argv| proto::Command { argv }).collect()
}
