//! Compares arms with a reference, change by change.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use stats::{Key, Sample, mean};

use super::{
    Conclusion, Paired, Verdict,
    verdict::{Grounds, TARGET},
};
use crate::{Digest, Figure, Kind, Observed, PValue, report::Header};

/// A figure for each side of a contrast, the reference first.
pub type ByName = IndexMap<String, Observed<Figure>>;

/// One arm against a reference, over the changes and repeats that both have.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Contrast {
    #[serde(flatten)]
    pub estimate: Estimate,
    /// `sign_flip_p` after Holm's correction. The verdict rests on this one.
    pub sign_flip_p_holm: Observed<PValue>,
    /// Changes whose every pair was dropped.
    pub pairs_dropped: usize,
    /// Pairs in which both lanes are sound.
    pub repeat_pairs_scored: usize,
    /// Pairs dropped for an errored lane.
    pub repeat_pairs_dropped: usize,
    #[serde(flatten)]
    pub measures: Measures,
    pub mcnemar: McNemar,
    /// The estimate with each final error scored as a full miss, where there is such an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_errors_as_miss: Option<Estimate>,
    pub verdict: Verdict,
}

/// The mean paired difference, and how sure it is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Estimate {
    /// Changes with at least one whole pair.
    pub pairs_scored: usize,
    /// The reference's miss less the arm's, or the arm's pass rate less the reference's.
    pub delta: Observed<Figure>,
    pub delta_ci95: Observed<Interval>,
    /// The two-sided sign-flip test of the per-change differences.
    pub sign_flip_p: Observed<PValue>,
}

/// A 95% bootstrap interval over changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Interval {
    pub high: Figure,
    pub low: Figure,
    pub method: &'static str,
    pub resamples: usize,
}

/// How each side did. Every change weighs the same.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Measures {
    Review {
        mean_miss: ByName,
        /// Distinct paths cited that are not gold, per lane.
        cited_not_gold: ByName,
        /// `delta` over the reference's miss; not observed where that is 0.
        relative_reduction: Observed<Figure>,
        /// The `delta` that a 20% reduction would be.
        target_delta: Observed<Figure>,
        /// The sign-flip test of the differences less the target, after Holm's correction.
        target_p_holm: Observed<PValue>,
    },
    Implement {
        pass_rate: ByName,
        /// The share of tasks passed in at least one repeat.
        passed_once: ByName,
        /// The share of tasks passed in every repeat.
        passed_always: ByName,
    },
}

/// The exact test of "missed anything, or failed, in any repeat", per change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct McNemar {
    /// Changes on which only the reference did.
    pub control_only_missed: usize,
    pub p_value: Observed<PValue>,
    /// Changes on which only the arm did.
    pub treatment_only_missed: usize,
}

/// Two named sides, the reference first, and how to pair them on a change.
pub(crate) struct Sides<'a> {
    pub names: [&'a str; 2],
    pub paired: Box<dyn Fn(usize) -> Paired + 'a>,
}

impl Contrast {
    /// Contrasts that are tested together, and so corrected together.
    pub(crate) fn family(header: &Header, family: &[Sides]) -> Vec<Self> {
        let tested: Vec<_> = family
            .iter()
            .map(|sides| (Estimate::of(header, sides), sides.p_target(header)))
            .collect();
        // A contrast that can't be tested still counts as one of the family.
        let holm =
            |p: fn(&(Estimate, f64)) -> f64| stats::holm(&tested.iter().map(p).collect::<Vec<_>>());
        let zero = holm(|(estimate, _)| estimate.sign_flip_p.0.map_or(1.0, |p| p.0));
        let target = holm(|(_, p)| *p);
        let each = family.iter().zip(tested).zip(zero.into_iter().zip(target));
        each.map(|((sides, (estimate, _)), p)| Self::new(header, sides, estimate, p)).collect()
    }

    fn new(header: &Header, sides: &Sides, estimate: Estimate, corrected: (f64, f64)) -> Self {
        let (p_zero, p_target) = corrected;
        let changes: Vec<Paired> = sides.changes(header).collect();
        let scored = || changes.iter().filter(|change| change.whole > 0);
        let by_name = |figure: &dyn Fn(&Paired, usize) -> Option<f64>| -> ByName {
            let over = |side| mean(scored().filter_map(|change| figure(change, side)));
            (0..2)
                .map(|side| (sides.names[side].into(), Observed(over(side).map(Figure))))
                .collect()
        };
        let tested = |p| Observed(estimate.sign_flip_p.0.and(Some(PValue(p))));
        let reference_miss = mean(scored().filter_map(|change| Some(change.miss()?[0])));
        let means = estimate.delta.0.zip(reference_miss);

        let measures = match header.kind {
            Kind::Review => Measures::Review {
                mean_miss: by_name(&|change, side| Some(change.miss()?[side])),
                cited_not_gold: by_name(&|change, side| Some(change.cited_not_gold()?[side])),
                relative_reduction: Observed(
                    means.filter(|(_, miss)| *miss > 0.0).map(|(d, miss)| Figure(d.0 / miss)),
                ),
                target_delta: Observed(reference_miss.map(|miss| Figure(TARGET * miss))),
                target_p_holm: tested(p_target),
            },
            Kind::Implement => Measures::Implement {
                pass_rate: by_name(&|change, side| Some(1.0 - change.miss()?[side])),
                passed_once: by_name(&|change, side| Some((change.clean[side] > 0).into())),
                passed_always: by_name(&|c, side| Some((c.clean[side] == c.whole).into())),
            },
        };
        let conclusion = match (means, estimate.delta_ci95.0) {
            (Some((Figure(delta), reference_miss)), Some(interval)) => {
                let grounds = Grounds { delta, reference_miss, interval, p_zero, p_target };
                Conclusion::reach(header.kind, &grounds)
            }
            _ => Conclusion::NotEstimable,
        };
        let only = |missed| scored().filter(|c| c.clean.map(|n| n < c.whole) == missed).count();
        let (reference_only, arm_only) = (only([true, false]), only([false, true]));
        Self {
            sign_flip_p_holm: tested(p_zero),
            pairs_dropped: changes.iter().filter(|c| c.whole + c.pending == 0).count(),
            repeat_pairs_scored: changes.iter().map(|change| change.whole).sum(),
            repeat_pairs_dropped: changes.iter().map(|change| change.dropped).sum(),
            measures,
            mcnemar: McNemar {
                control_only_missed: reference_only,
                p_value: Observed(means.map(|_| PValue(stats::mcnemar(reference_only, arm_only)))),
                treatment_only_missed: arm_only,
            },
            final_errors_as_miss: None,
            verdict: Verdict::new(header.kind, estimate.delta, conclusion),
            estimate,
        }
    }

    /// Whether over a tenth of the pairs that have an outcome were dropped.
    pub(crate) fn dropped_too_many(&self) -> bool {
        self.repeat_pairs_dropped * 10 > self.repeat_pairs_dropped + self.repeat_pairs_scored
    }
}

impl Estimate {
    pub(crate) fn of(header: &Header, sides: &Sides) -> Self {
        let deltas: Vec<f64> = sides.changes(header).filter_map(|change| change.delta()).collect();
        let sample: Sample = deltas.iter().copied().collect();
        let interval = stats::bca(&sample, key(header, "bootstrap"));
        let p = interval.map(|_| PValue(stats::sign_flip(&sample, key(header, "sign-flip"))));
        Self {
            pairs_scored: deltas.len(),
            delta: Observed(mean(deltas).map(Figure)),
            delta_ci95: Observed(interval.map(|interval| Interval {
                high: Figure(interval.high),
                low: Figure(interval.low),
                method: "BCa",
                resamples: stats::RESAMPLES,
            })),
            sign_flip_p: Observed(p),
        }
    }
}

impl Sides<'_> {
    fn changes(&self, header: &Header) -> impl Iterator<Item = Paired> {
        (0..header.changes.len()).map(&self.paired)
    }

    /// The test that the arm misses exactly a fifth less than the reference.
    fn p_target(&self, header: &Header) -> f64 {
        let misses = self.changes(header).filter_map(|change| change.miss());
        let shortfalls = misses.map(|[reference, arm]| (1.0 - TARGET) * reference - arm);
        stats::sign_flip(&shortfalls.collect(), key(header, "target"))
    }
}

/// Draws depend on the seed and their purpose alone, so renaming an arm changes no figure.
fn key(header: &Header, purpose: &str) -> Key {
    Digest::of(format!("{}\0{purpose}", header.seed)).0
}
