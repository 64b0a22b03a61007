//! `cem/0.1`, in memory.

mod cite;
mod map;
mod show;
mod verify;

use std::{collections::HashMap, path::Path};

use self::{cite::Citer, map::Map};
use crate::{
    Citation, Material, Patch, Replay,
    base::{Base, Memory},
    error::{Error, Result, verdict},
};

/// `cem verify`: checks the map file `map` against `patch` and the objects of `clone`.
pub fn verify(clone: &Path, map: &[u8], patch: &[u8]) -> Result<()> {
    let map = Map::parse(map)?;
    let change = Change::new(clone, &map.base_revision, patch)?;
    verify::verify(&map, &change, &mut change.reader(clone)?)
}

/// A patch, and what it does to its base.
#[derive(Debug)]
pub struct Change {
    base: String,
    patch: Patch,
    /// By old path, what stands there once the patch is applied.
    patched: HashMap<String, Result<Option<Vec<u8>>>>,
    /// The first reason that the patch does not apply.
    misfit: Option<Error>,
    memory: Memory,
}

impl Change {
    pub fn prepare(clone: &Path, base: &str, patch: &[u8]) -> Result<(Self, Material)> {
        let change = Self::new(clone, base, patch)?;
        let map = Map::begin(base, &change.patch);
        let fault = verdict(verify::verify(&map, &change, &mut change.reader(clone)?))?.err();
        let material = Material {
            map: map.to_file(),
            status: show::status(&map, fault.as_ref()),
            report: show::report(&map, fault.as_ref()),
        };
        Ok((change, material))
    }

    pub fn replay(&self, clone: &Path, citations: &[Citation<'_>]) -> Result<Replay> {
        let mut base = self.reader(clone)?;
        let mut citer = Citer::new(self);
        let mut replay = Replay::default();
        for citation in citations {
            match verdict(citer.cite(&mut base, citation))? {
                Ok(()) => replay.accepted += 1,
                Err(refusal) => replay.refusals.push(refusal.code().to_owned()),
            }
        }
        let valid = verdict(verify::verify(&citer.map, self, &mut base))?.is_ok();
        Ok(Replay {
            counts: Some(citer.map.counts()),
            state: Some(show::state(valid).to_owned()),
            verify_ok: Some(valid),
            ..replay
        })
    }

    fn new(clone: &Path, base: &str, patch: &[u8]) -> Result<Self> {
        let patch = Patch::parse(patch)?;
        let memory = Memory::default();
        let mut reader = Base::new(clone, base, &memory)?;
        let mut patched = HashMap::new();
        let mut misfit = None;
        for group in &patch.groups {
            let applied = verdict(group.apply(&mut reader))?;
            misfit = misfit.or_else(|| applied.as_ref().err().cloned());
            if let Some(path) = &group.file.old_path {
                patched.insert(path.clone(), applied);
            }
        }
        Ok(Self { base: base.to_owned(), patch, patched, misfit, memory })
    }

    fn reader(&self, clone: &Path) -> Result<Base<'_>> {
        Base::new(clone, &self.base, &self.memory)
    }
}
