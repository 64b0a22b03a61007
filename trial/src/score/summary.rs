//! The summary with which a report ends.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{ArmSummary, Citable, Contrast, Direction, Finding, Verifier};
use crate::{ArmName, Usage};

/// Every figure of a trial. The first contrast also stands at the top level.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Summary {
    #[serde(flatten)]
    pub first: Option<Contrast>,
    /// The first contrasted arm's, in a review trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub citable: Option<Citable>,
    /// The first contrasted arm's, in a review trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<Verifier>,
    /// Changes × arms × repeats.
    pub planned_lanes: usize,
    /// Lanes not yet run, or not yet graded.
    pub pending_lanes: usize,
    pub errored_lanes: usize,
    /// Lanes that hold the id of the withheld commit.
    pub leaks: usize,
    /// Each arm but the reference, against the reference.
    pub arms: IndexMap<ArmName, Contrast>,
    /// Each arm on its own, the reference first.
    pub by_arm: IndexMap<ArmName, ArmSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pair_evidence: Option<EvidenceSummary>,
    /// What all arms spent.
    pub usage: Usage,
}

/// The pair evidence, counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct EvidenceSummary {
    pub entries: usize,
    /// Sides that have new tests.
    pub sides_with_tests: usize,
    /// Sides by what was found in them.
    pub findings: BTreeMap<Finding, usize>,
}

impl Summary {
    /// Whether some lane has no outcome yet.
    pub fn partial(&self) -> bool {
        self.pending_lanes > 0
    }

    /// Why the figures can't be relied on, if they can't.
    pub fn invalid(&self) -> Option<String> {
        let (arm, contrast) = self.arms.iter().find(|(_, contrast)| contrast.dropped_too_many())?;
        let dropped = contrast.repeat_pairs_dropped;
        let pairs = dropped + contrast.repeat_pairs_scored;
        Some(format!(
            "errors dropped {dropped} of {pairs} pairs from the contrast of {arm}, \
             which is over a tenth"
        ))
    }

    /// The arms that are shown to be worse than the reference.
    pub fn worse_arms(&self) -> impl Iterator<Item = &ArmName> {
        let worse = self.arms.iter().filter(|(_, c)| c.verdict.direction == Direction::Worse);
        worse.map(|(arm, _)| arm)
    }
}
