//! The check that decides a task: the change's own tests, laid over a result.

use std::collections::{HashMap, hash_map::Entry};

use history::Repository;
use trial::{CommitId, Grading, Task};

use crate::{error::Result, journal::Journal};

/// Builds each task's check once, since finding its protected files walks a whole tree.
pub(super) struct HiddenTests {
    repository: Repository,
    built: HashMap<CommitId, proto::Checks>,
}

impl HiddenTests {
    pub fn new(repository: Repository) -> Self {
        Self { repository, built: HashMap::new() }
    }

    /// The task's check on the bare base. Set its `patch` to run it on a result.
    pub fn of(
        &mut self,
        task: &Task,
        grading: &Grading,
        journal: &Journal,
    ) -> Result<proto::Checks> {
        let vacant = match self.built.entry(task.commit) {
            Entry::Occupied(built) => return Ok(built.get().clone()),
            Entry::Vacant(vacant) => vacant,
        };
        let wire = |file: history::File| {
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
        let protected = self.repository.files_matching(task.commit, &grading.protected()?)?;
        let mut argvs = grading.commands(&task.gold.paths)?;
        argvs.extend_from_slice(&grading.pass_to_pass);
        let mut checks = proto::Checks {
            protect: grading.protect.clone(),
            protected: protected.into_iter().map(wire).collect::<Result<_>>()?,
            commands: commands(argvs),
            env: grading.env.clone(),
            ..proto::Checks::default()
        };
        for path in task.gold.paths.iter().chain(&task.test_support) {
            match self.repository.file(task.commit, path)? {
                Some(file) => checks.lay.push(wire(file)?),
                None => checks.remove.push(path.clone()),
            }
        }
        Ok(vacant.insert(checks).clone())
    }
}

pub(super) fn commands(argvs: Vec<Vec<String>>) -> Vec<proto::Command> {
    argvs.into_iter().map(|argv| proto::Command { argv }).collect()
}
