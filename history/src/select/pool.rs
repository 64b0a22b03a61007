//! Applies the rule to every commit.

use bstr::ByteSlice;
use gix::ObjectId;
use jiff::civil::Date;
use rayon::prelude::*;
use trial::rule::Bounds;

use super::{
    Error, Request, Step, Tally,
    statement::statement,
    walk::{Edge, walk},
};
use crate::{
    Repository,
    change::{Change, Sorter},
    diff,
    objects::{Objects, Touched, commit_id, object_id},
};

/// The most commits that one git process diffs. It bounds the patches held in memory.
const MAX_BATCH: usize = 4096;

/// The candidates, oldest first.
pub(super) struct Pool {
    pub candidates: Vec<Candidate>,
    pub tally: Tally,
}

pub(super) struct Candidate {
    pub commit: ObjectId,
    pub base: ObjectId,
    pub hunks: u32,
    pub statement: Option<String>,
}

impl Pool {
    /// Screens the history of `HEAD`: for a review with an `engine`, else for implementation.
    pub fn mine(
        repository: &Repository,
        request: &Request,
        sorter: &Sorter,
        engine: Option<&cem::Engine>,
    ) -> Result<Self, Error> {
        let head = object_id(repository.resolve("HEAD")?);
        let since = request.since.map_or(i64::MIN, midnight);
        let (mut tally, mut edges) = (Tally::default(), Vec::new());
        walk(&mut Objects::new(repository), head, |edge| {
            tally.commits += 1;
            match edge {
                Ok(edge) if edge.time >= since => edges.push(edge),
                Ok(_) => tally.remove(Step::TooOld),
                Err(step) => tally.remove(step),
            }
        })?;
        let screen = Screen { repository, request, sorter, engine };
        // Neighbours share trees and delta chains, so each batch is a stretch of history.
        let size = edges.len().div_ceil(2 * rayon::current_num_threads()).clamp(64, MAX_BATCH);
        let batches: Vec<_> =
            edges.par_chunks(size).with_max_len(1).map(|edges| screen.batch(edges)).collect();
        let mut candidates = Vec::new();
        for batch in batches {
            for verdict in batch? {
                match verdict {
                    Ok(candidate) => candidates.push(candidate),
                    Err(step) => tally.remove(step),
                }
            }
        }
        candidates.reverse();
        Self::less_excluded(candidates, tally, request)
    }

    pub fn less_excluded(
        mut candidates: Vec<Candidate>,
        mut tally: Tally,
        request: &Request,
    ) -> Result<Self, Error> {
        if let Some(exclusion) = &request.exclude {
            let named = |candidate: &mut Candidate| exclusion.names(commit_id(candidate.commit));
            candidates.extract_if(.., named).for_each(|_| tally.remove(Step::Excluded));
            if tally.removed(Step::Excluded) == 0 && !candidates.is_empty() {
                return Err(Error::ExcludeForeign);
            }
        }
        if candidates.is_empty() {
            return Err(Error::NoCandidates(tally));
        }
        Ok(Self { candidates, tally })
    }

    /// The files of the candidates at `indexes`. The pool doesn't hold them, to stay small.
    pub fn changes(
        &self,
        repository: &Repository,
        sorter: &Sorter,
        indexes: &[usize],
    ) -> Result<Vec<Change>, crate::Error> {
        let change = |objects: &mut Objects, &index: &usize| {
            let Candidate { base, commit, .. } = self.candidates[index];
            sorter.between_commits(objects, [base, commit])
        };
        indexes.par_iter().map_init(|| Objects::new(repository), change).collect()
    }
}

fn midnight(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs()
}

struct Screen<'a> {
    repository: &'a Repository,
    request: &'a Request,
    sorter: &'a Sorter,
    engine: Option<&'a cem::Engine>,
}

impl Screen<'_> {
    /// A verdict on each commit. The candidates among them keep their order.
    fn batch(&self, edges: &[Edge]) -> Result<Vec<Result<Candidate, Step>>, Error> {
        let mut objects = Objects::new(self.repository);
        // A copy has regex caches of its own, which threads would otherwise contend for.
        let sorter = self.sorter.clone();
        let (mut verdicts, mut survivors) = (Vec::new(), Vec::new());
        for edge in edges {
            let change =
                sorter.between_trees(&mut objects, edge.trees, self.request.rule.files.max)?;
            match self.by_files(&change) {
                Ok(()) => survivors.push((edge.commits, change)),
                Err(step) => verdicts.push(Err(step)),
            }
        }
        let sources: Vec<_> = survivors.iter().map(|(_, change)| &change.sources[..]).collect();
        let patches = diff::patches(self.repository, &sources)?;
        for (([base, commit], change), patch) in survivors.into_iter().zip(patches) {
            let hunks = match (patch, self.engine) {
                (None, _) => Err(Step::PatchTooLarge),
                (Some(patch), Some(engine)) if !parses(engine, &change, &patch)? => {
                    Err(Step::Unparsable)
                }
                (Some(patch), _) => self.by_hunks(&change, &patch),
            };
            let statement = match (hunks, self.engine) {
                (Ok(_), None) => Some(statement(&objects.message(commit)?.to_str_lossy(), commit)),
                _ => None,
            };
            verdicts.push(match hunks {
                Ok(_) if statement.as_deref() == Some("") => Err(Step::NoMessage),
                _ => hunks.map(|hunks| Candidate { commit, base, hunks, statement }),
            });
        }
        Ok(verdicts)
    }

    fn by_files(&self, change: &Change) -> Result<(), Step> {
        within(self.request.rule.files, change.counted, [Step::TooFewFiles, Step::TooManyFiles])?;
        require(!change.sources.is_empty(), Step::NoSource)?;
        require(!change.gold.is_empty(), Step::NoGold)?;
        require(change.paths_are_text(), Step::PathNotText)
    }

    fn by_hunks(&self, change: &Change, patch: &[u8]) -> Result<u32, Step> {
        let hunks = count_hunks(patch);
        within(self.request.rule.hunks, hunks as usize, [Step::TooFewHunks, Step::TooManyHunks])?;
        require(self.engine.is_none() || !names_gold(change, patch), Step::NamesGold)?;
        Ok(hunks)
    }
}

pub(super) fn count_hunks(patch: &[u8]) -> u32 {
    patch.lines().map(|line| u32::from(diff::is_hunk_header(line))).sum()
}

fn parses(engine: &cem::Engine, change: &Change, patch: &[u8]) -> Result<bool, Error> {
    let plain = change.sources.iter().all(|file| diff::is_plain(&file.path));
    Ok(plain && engine.accepts(patch).map_err(Error::Corvint)?)
}

fn names_gold(change: &Change, patch: &[u8]) -> bool {
    let hunks = bstr::concat(diff::hunk_lines(patch));
    let named = |file: &Touched| file.path.rsplit_str("/").take(1).any(|n| hunks.contains_str(n));
    change.gold.iter().chain(&change.unreachable).any(named)
}

fn within(bounds: Bounds, count: usize, [too_few, too_many]: [Step; 2]) -> Result<(), Step> {
    require(count >= bounds.min, too_few).and(require(count <= bounds.max, too_many))
}

fn require(holds: bool, otherwise: Step) -> Result<(), Step> {
    holds.then_some(()).ok_or(otherwise)
}
