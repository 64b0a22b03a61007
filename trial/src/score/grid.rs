//! Every lane's outcome in a few bytes, and the pairing of two arms within a change.

use stats::{mean, real};

use super::Slot;
use crate::{FailureKind, reply::ReplyState, report::Header};

/// The outcomes of a trial, by change, arm and repeat. Changes and arms go by their place in
/// the header.
#[derive(Clone, Debug)]
pub struct Grid {
    arms: usize,
    repeats: usize,
    outcomes: Vec<Outcome>,
}

/// What became of a lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// Not yet run, or not yet graded.
    Pending,
    Errored(FailureKind),
    /// `miss` is the share of the gold not cited; for a Score, 0 if it passed and else 1.
    Sound {
        miss: f64,
        cited_not_gold: u32,
        reply_state: Option<ReplyState>,
    },
}

impl Outcome {
    pub(crate) fn sound(miss: f64, cited_not_gold: usize, reply_state: Option<ReplyState>) -> Self {
        let cited_not_gold = cited_not_gold.try_into().unwrap_or(u32::MAX);
        Self::Sound { miss, cited_not_gold, reply_state }
    }

    /// The miss of a sound lane.
    pub fn miss(self) -> Option<f64> {
        match self {
            Self::Sound { miss, .. } => Some(miss),
            Self::Pending | Self::Errored(_) => None,
        }
    }

    /// As if an error that the arm may have caused had missed everything.
    pub(crate) fn final_as_miss(self) -> Self {
        match self {
            Self::Errored(kind) if kind.is_final() => Self::sound(1.0, 0, None),
            other => other,
        }
    }
}

impl Grid {
    pub(crate) fn new(header: &Header) -> Self {
        let (arms, repeats) = (header.arms.len(), header.repeats as usize);
        let outcomes = vec![Outcome::Pending; header.changes.len() * arms * repeats];
        Self { arms, repeats, outcomes }
    }

    pub(crate) fn set(&mut self, slot: Slot, outcome: Outcome) {
        self.outcomes[(slot.change * self.arms + slot.arm) * self.repeats + slot.repeat] = outcome;
    }

    /// One arm's lanes on one change, by repeat.
    pub fn lanes(&self, change: usize, arm: usize) -> &[Outcome] {
        &self.outcomes[(change * self.arms + arm) * self.repeats..][..self.repeats]
    }

    /// One arm's mean miss on one change, over all its sound lanes.
    pub fn miss(&self, change: usize, arm: usize) -> Option<f64> {
        mean(self.lanes(change, arm).iter().filter_map(|lane| lane.miss()))
    }

    /// The reference arm's lane beside `arm`'s, by repeat.
    pub fn pairs(&self, change: usize, arm: usize) -> impl Iterator<Item = [Outcome; 2]> {
        self.lanes(change, 0).iter().zip(self.lanes(change, arm)).map(|(&a, &b)| [a, b])
    }

    /// One change, compared between the reference arm and `arm`.
    pub fn paired(&self, change: usize, arm: usize) -> Paired {
        self.pairs(change, arm).collect()
    }
}

/// One change's pairs between two sides. Arrays hold the reference side first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Paired {
    /// Pairs in which both lanes are sound.
    pub whole: usize,
    /// Pairs with an errored lane.
    pub dropped: usize,
    /// Pairs that only wait for a lane.
    pub pending: usize,
    miss: [f64; 2],
    cited_not_gold: [f64; 2],
    /// Whole pairs in which the side missed nothing.
    pub(crate) clean: [usize; 2],
}

impl FromIterator<[Outcome; 2]> for Paired {
    fn from_iter<I: IntoIterator<Item = [Outcome; 2]>>(pairs: I) -> Self {
        let mut paired = Self::default();
        for pair in pairs {
            match pair {
                [Outcome::Errored(_), _] | [_, Outcome::Errored(_)] => paired.dropped += 1,
                [Outcome::Pending, _] | [_, Outcome::Pending] => paired.pending += 1,
                [
                    Outcome::Sound { miss: a, cited_not_gold: a_others, .. },
                    Outcome::Sound { miss: b, cited_not_gold: b_others, .. },
                ] => {
                    paired.whole += 1;
                    for (side, (miss, others)) in [(a, a_others), (b, b_others)].iter().enumerate()
                    {
                        paired.miss[side] += miss;
                        paired.cited_not_gold[side] += f64::from(*others);
                        paired.clean[side] += usize::from(*miss == 0.0);
                    }
                }
            }
        }
        paired
    }
}

impl Paired {
    /// Each side's mean miss over the whole pairs.
    pub fn miss(&self) -> Option<[f64; 2]> {
        self.per_pair(self.miss)
    }

    /// The reference side's mean miss less the other's.
    pub fn delta(&self) -> Option<f64> {
        self.miss().map(|[reference, other]| reference - other)
    }

    pub(crate) fn cited_not_gold(&self) -> Option<[f64; 2]> {
        self.per_pair(self.cited_not_gold)
    }

    fn per_pair(&self, sums: [f64; 2]) -> Option<[f64; 2]> {
        (self.whole > 0).then(|| sums.map(|sum| sum / real(self.whole)))
    }
}
