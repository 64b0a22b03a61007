//! Reads a review lane's reply against its change's gold.

use schemars::JsonSchema;
use serde::Serialize;
use stats::real;

use crate::{
    Figure,
    reply::{self, Reply, normalize_path},
    report::Change,
};

/// The derived fields of a review lane.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Review<'a> {
    #[serde(flatten)]
    pub reply: Reply,
    /// The share of the gold that the lane did not cite. An errored lane's is not counted.
    pub miss: Figure,
    /// The gold that the lane cited.
    pub gold_hits: Vec<&'a str>,
    /// The gold that naming convention alone would guess.
    pub stem_baseline_hits: Vec<&'a str>,
    /// How many distinct paths the lane cited that are not gold.
    pub cited_not_gold: usize,
}

impl<'a> Review<'a> {
    pub fn of(change: &'a Change, reply: &str) -> Self {
        let reply = reply::parse(reply);
        let cited = change.find(reply.citations.iter().map(|citation| &citation.path));
        Self {
            reply,
            miss: Figure(cited.miss),
            gold_hits: cited.hits,
            stem_baseline_hits: change.find(&change.stem_baseline).hits,
            cited_not_gold: cited.others,
        }
    }
}

/// Some paths, compared with a change's gold.
pub(crate) struct Found<'a> {
    pub hits: Vec<&'a str>,
    pub miss: f64,
    pub others: usize,
}

impl Change {
    /// Whether citing `path` finds gold.
    pub fn is_gold(&self, path: &str) -> bool {
        self.gold.iter().any(|gold| normalize_path(gold) == normalize_path(path))
    }

    /// The miss of the guess that naming convention alone makes.
    pub fn stem_miss(&self) -> f64 {
        self.find(&self.stem_baseline).miss
    }

    pub(crate) fn find<'p>(&self, paths: impl IntoIterator<Item = &'p String>) -> Found<'_> {
        let (gold, paths) = (distinct(&self.gold), distinct(paths));
        let hits: Vec<&str> =
            gold.iter().copied().filter(|path| paths.binary_search(path).is_ok()).collect();
        let miss = real(gold.len() - hits.len()) / real(gold.len().max(1));
        Found { others: paths.len() - hits.len(), hits, miss }
    }
}

fn distinct<'a>(paths: impl IntoIterator<Item = &'a String>) -> Vec<&'a str> {
    let normal = paths.into_iter().map(|path| normalize_path(path));
    let mut paths: Vec<&str> = normal.filter(|path| !path.is_empty()).collect();
    paths.sort_unstable();
    paths.dedup();
    paths
}
