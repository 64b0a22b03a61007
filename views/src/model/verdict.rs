//! A contrast's verdict in plain words.

use trial::{
    ArmName, Observed,
    score::{Conclusion, Contrast, Direction, Estimate, Measures},
};

use super::{Cell, Tone};
use crate::words::{count, interval, or_unmeasured, p_value, percent, signed};

/// What was found about one arm, and how sure it is.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// One word for the direction.
    pub label: Cell,
    pub headline: Cell,
    pub detail: Cell,
}

impl Verdict {
    pub fn new(reference: &ArmName, arm: &ArmName, contrast: &Contrast) -> Self {
        let gain = match &contrast.measures {
            Measures::Review { relative_reduction, .. } => *relative_reduction,
            Measures::Implement { .. } => Observed(None),
        };
        let misses_less =
            format!("{arm} misses {} less evidence than {reference}", or_unmeasured(gain, percent));
        let conclusion = contrast.verdict.conclusion();
        let headline = match conclusion {
            Conclusion::NotEstimable => {
                format!("Nothing can be said of {arm}: fewer than two changes were scored.")
            }
            Conclusion::Met => format!("{misses_less}, which meets the 20% target."),
            Conclusion::BelowTarget => format!("{misses_less}, which is short of the 20% target."),
            Conclusion::MissedMore => format!("{arm} misses more evidence than {reference}."),
            Conclusion::TargetExcluded => {
                format!("{arm} is not shown to differ from {reference}; a 20% gain is ruled out.")
            }
            Conclusion::NeitherExcluded => {
                format!("This trial can't tell whether {arm} misses less than {reference}.")
            }
            Conclusion::PassesMore => format!("{arm} passes more tasks than {reference}."),
            Conclusion::PassesFewer => format!("{arm} passes fewer tasks than {reference}."),
            Conclusion::NoDifferenceShown => {
                format!("This trial can't tell whether {arm} passes more tasks than {reference}.")
            }
        };

        let mut detail = Vec::new();
        if contrast.estimate.delta.0.is_some() {
            detail.push(format!("{}.", estimate(&contrast.estimate)));
        }
        let clear_of_zero = (contrast.estimate.delta_ci95.0)
            .is_some_and(|ci| ci.low.rounded() > 0.0 || ci.high.rounded() < 0.0);
        if clear_of_zero && contrast.verdict.direction == Direction::Undecided {
            let p = or_unmeasured(contrast.sign_flip_p_holm, p_value);
            detail.push(format!("The interval leaves out 0, but the test doesn't agree (p {p})."));
        }
        detail.push(format!("Verdict: {}.", serde_json::json!(conclusion)));
        Self {
            label: label(contrast.verdict.direction),
            headline: headline.into(),
            detail: Tone::Muted.cell(detail.join(" ")),
        }
    }
}

pub(super) fn label(direction: Direction) -> Cell {
    Tone::from(direction).cell(match direction {
        Direction::Better => "better",
        Direction::Worse => "worse",
        Direction::Undecided => "undecided",
    })
}

impl From<Direction> for Tone {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Better => Self::Good,
            Direction::Worse => Self::Bad,
            Direction::Undecided => Self::Plain,
        }
    }
}

pub(super) fn estimate(estimate: &Estimate) -> String {
    format!(
        "Δ {} over {}, 95% interval {}",
        or_unmeasured(estimate.delta, signed),
        count(estimate.pairs_scored, "change"),
        or_unmeasured(estimate.delta_ci95, interval),
    )
}
