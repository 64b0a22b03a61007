//! The rule that turns an estimate into a verdict.

use schemars::JsonSchema;
use serde::Serialize;
use stats::ALPHA;

use super::Interval;
use crate::{Figure, Kind, Observed};

/// The reduction in missed evidence that a review trial looks for.
pub(super) const TARGET: f64 = 0.2;
/// The least share of material hunks that must be citable.
pub const CITABLE_GATE: f64 = 0.7;
/// The share of citing lanes that incorrect hard failures must stay under.
pub const INCORRECT_GATE: f64 = 0.05;

/// Figures closer than this are equal: the rest is rounding.
const SLACK: f64 = 1e-9;

/// What a contrast shows.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Verdict {
    /// The gate on `citable`, where the arm's citations were replayed into a map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub citable_material_hunks: Option<Observed<Gate>>,
    pub delta: Observed<Figure>,
    pub direction: Direction,
    /// The gate on `verifier`, where the arm's citations were replayed into a map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incorrect_hard_failures: Option<Observed<Gate>>,
    /// The conclusion of a review trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_evidence: Option<Conclusion>,
    /// The conclusion of an implementation trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_rate: Option<Conclusion>,
}

impl Verdict {
    pub(crate) fn new(kind: Kind, delta: Observed<Figure>, conclusion: Conclusion) -> Self {
        Self {
            citable_material_hunks: None,
            delta,
            direction: conclusion.direction(),
            incorrect_hard_failures: None,
            missed_evidence: (kind == Kind::Review).then_some(conclusion),
            pass_rate: (kind == Kind::Implement).then_some(conclusion),
        }
    }

    pub fn conclusion(&self) -> Conclusion {
        self.missed_evidence.or(self.pass_rate).unwrap_or(Conclusion::NotEstimable)
    }
}

/// How an arm is shown to stand against its reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Better,
    Worse,
    Undecided,
}

/// Whether a threshold holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum Gate {
    #[serde(rename = "met")]
    Met,
    #[serde(rename = "not met")]
    NotMet,
}

impl From<bool> for Gate {
    fn from(met: bool) -> Self {
        if met { Self::Met } else { Self::NotMet }
    }
}

/// A verdict's words. "Control" is the reference and "treatment" the arm, whatever their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum Conclusion {
    #[serde(rename = "not estimable: fewer than two scored pairs")]
    NotEstimable,
    #[serde(rename = "met: at least 20% fewer missed-evidence findings")]
    Met,
    #[serde(rename = "below target but interval excludes 0")]
    BelowTarget,
    #[serde(rename = "not met: treatment missed more evidence than control")]
    MissedMore,
    #[serde(rename = "consistent with 0 but not with 20%")]
    TargetExcluded,
    #[serde(rename = "consistent with 20% and with 0")]
    NeitherExcluded,
    #[serde(rename = "better: passes more tasks than the reference")]
    PassesMore,
    #[serde(rename = "worse: passes fewer tasks than the reference")]
    PassesFewer,
    #[serde(rename = "consistent with no difference")]
    NoDifferenceShown,
}

/// What a conclusion rests on. The p-values are corrected for the number of contrasts.
pub(crate) struct Grounds {
    pub delta: f64,
    pub reference_miss: f64,
    pub interval: Interval,
    pub p_zero: f64,
    pub p_target: f64,
}

impl Conclusion {
    /// On few changes the bootstrap is too sure of itself, so the interval excludes a value only
    /// where the sign-flip test rejects it too.
    pub(crate) fn reach(kind: Kind, grounds: &Grounds) -> Self {
        let (low, high) = (grounds.interval.low.0, grounds.interval.high.0);
        let above = low > SLACK && grounds.p_zero <= ALPHA;
        let below = high < -SLACK && grounds.p_zero <= ALPHA;
        let target = TARGET * grounds.reference_miss - SLACK;
        match kind {
            Kind::Review if above && grounds.delta >= target => Self::Met,
            Kind::Review if above => Self::BelowTarget,
            Kind::Review if below => Self::MissedMore,
            Kind::Review if high < target && grounds.p_target <= ALPHA => Self::TargetExcluded,
            Kind::Review => Self::NeitherExcluded,
            Kind::Implement if above => Self::PassesMore,
            Kind::Implement if below => Self::PassesFewer,
            Kind::Implement => Self::NoDifferenceShown,
        }
    }

    fn direction(self) -> Direction {
        match self {
            Self::Met | Self::BelowTarget | Self::PassesMore => Direction::Better,
            Self::MissedMore | Self::PassesFewer => Direction::Worse,
            Self::NotEstimable
            | Self::TargetExcluded
            | Self::NeitherExcluded
            | Self::NoDifferenceShown => Direction::Undecided,
        }
    }
}
