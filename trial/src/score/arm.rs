//! What is counted for each arm on its own.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use stats::real;

use super::{CITABLE_GATE, Contrast, Gate, INCORRECT_GATE, Outcome};
use crate::{
    FailureKind, Figure, Observed, Usage,
    reply::ReplyState,
    report::{CemReplay, RawLane},
};

/// One arm's lanes, dropped pairs included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct ArmSummary {
    pub sound_lanes: usize,
    /// Errored lanes by kind.
    pub errors: BTreeMap<FailureKind, usize>,
    /// Sound review lanes by the state of their reply.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reply_states: BTreeMap<ReplyState, usize>,
    /// Implementation lanes that a limit ended, and that were graded on what they left.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub stopped_by: BTreeMap<FailureKind, usize>,
    /// Lanes that hold the id of the withheld commit.
    pub leaks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub citable: Option<Citable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verifier: Option<Verifier>,
    /// The arm against the stem baseline, which stands as its reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stem_baseline: Option<Contrast>,
    #[serde(flatten)]
    pub usage: Usage,
}

impl ArmSummary {
    pub fn errored_lanes(&self) -> usize {
        self.errors.values().sum()
    }

    pub(crate) fn add(&mut self, lane: &RawLane, outcome: Outcome) {
        self.usage += Usage::of(lane);
        self.leaks += usize::from(lane.leak);
        match outcome {
            Outcome::Pending => {}
            Outcome::Errored(kind) => *self.errors.entry(kind).or_default() += 1,
            Outcome::Sound { reply_state, .. } => {
                self.sound_lanes += 1;
                if let Some(state) = reply_state {
                    *self.reply_states.entry(state).or_default() += 1;
                }
                if let Some(limit) = lane.stopped_by {
                    *self.stopped_by.entry(limit).or_default() += 1;
                }
                if let Some(cem) = &lane.cem {
                    self.citable.get_or_insert_default().add(cem);
                    self.verifier.get_or_insert_default().add(cem);
                }
            }
        }
    }
}

/// How many material hunks ended with evidence, by the lanes' own maps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Citable {
    /// `supported` over `material`.
    pub fraction: Observed<Figure>,
    /// Lanes whose map has a material hunk.
    pub lanes: usize,
    /// Hunks that are not mechanical.
    pub material: usize,
    pub supported: usize,
}

impl Citable {
    pub fn gate(&self) -> Observed<Gate> {
        Observed(self.fraction.0.map(|fraction| (fraction.0 >= CITABLE_GATE).into()))
    }

    fn add(&mut self, cem: &CemReplay) {
        if let Some(counts) = cem.counts.0.filter(|counts| counts.total > counts.mechanical) {
            self.lanes += 1;
            self.material += (counts.total - counts.mechanical) as usize;
            self.supported += counts.supported as usize;
            self.fraction = share(self.supported, self.material);
        }
    }
}

/// What the map's verifier made of the lanes' citations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Verifier {
    /// `citations_accepted` over `citations`.
    pub accepted_share: Observed<Figure>,
    pub citations: usize,
    pub citations_accepted: usize,
    pub citing_lanes: usize,
    /// Citing lanes whose map failed to verify.
    pub hard_failures: usize,
    /// Hard failures whose citations git's objects bear out.
    pub incorrect_hard_failures: usize,
    /// `incorrect_hard_failures` over `citing_lanes`; not observed where none was verified.
    pub incorrect_rate: Observed<Figure>,
    /// Citing lanes on which the verifier gave no answer.
    pub unverified_lanes: usize,
}

impl Verifier {
    pub fn gate(&self) -> Observed<Gate> {
        Observed(self.incorrect_rate.0.map(|rate| (rate.0 < INCORRECT_GATE).into()))
    }

    fn add(&mut self, cem: &CemReplay) {
        if cem.cited == 0 {
            return;
        }
        self.citing_lanes += 1;
        // A replay that broke off has refused nothing.
        if cem.counts.0.is_some() || cem.verify_ok.0.is_some() {
            self.citations += cem.cited as usize;
            self.citations_accepted += cem.accepted as usize;
            self.accepted_share = share(self.citations_accepted, self.citations);
        }
        let failed = cem.verify_ok.0 == Some(false);
        self.hard_failures += usize::from(failed);
        self.incorrect_hard_failures += usize::from(failed && cem.replay_ok.0 == Some(true));
        self.unverified_lanes += usize::from(cem.verify_ok.0.is_none());
        if self.unverified_lanes < self.citing_lanes {
            self.incorrect_rate = share(self.incorrect_hard_failures, self.citing_lanes);
        }
    }
}

fn share(part: usize, whole: usize) -> Observed<Figure> {
    Observed(Some(Figure(real(part) / real(whole))))
}
