//! Takes a trial's records one by one, and gives its summary.

use stats::{mean, real};

use super::{
    ArmSummary, Citable, Contrast, Estimate, EvidenceSummary, Grid, Measures, Outcome, Places,
    Review, STEM_BASELINE, ShapeError, Slot, Summary, Verifier, contrast::Sides,
};
use crate::{
    FailureKind, Figure, Kind, Observed,
    report::{Change, Header, RawLane, RawPairEvidence, UnrecordedAttempt},
};

/// Keeps 16 bytes for each lane.
pub(crate) struct Scorer<'h> {
    header: &'h Header,
    places: Places<'h>,
    last: Option<Slot>,
    grid: Grid,
    arms: Vec<ArmSummary>,
    evidence: Option<EvidenceSummary>,
}

impl RawLane {
    /// Why the lane is errored, if it is.
    pub fn failure(&self, kind: Kind) -> Option<FailureKind> {
        // An implementation lane that a limit ended has no clean exit, and is still graded.
        let exited = kind == Kind::Review && self.exit_code.0.is_some_and(|code| code != 0);
        self.error_kind.or((self.error.is_some() || exited).then_some(FailureKind::Agent))
    }

    pub(crate) fn judge<'h>(
        &self,
        kind: Kind,
        change: &'h Change,
    ) -> (Outcome, Option<Review<'h>>) {
        let review = (kind == Kind::Review).then(|| Review::of(change, &self.reply));
        let outcome = match (self.failure(kind), &review, &self.score) {
            (Some(failure), ..) => Outcome::Errored(failure),
            (None, Some(review), _) => {
                Outcome::sound(review.miss.0, review.cited_not_gold, Some(review.reply.state))
            }
            (None, None, Some(score)) => Outcome::sound((!score.passed()).into(), 0, None),
            (None, None, None) => Outcome::Pending,
        };
        (outcome, review)
    }
}

impl<'h> Scorer<'h> {
    pub fn new(header: &'h Header) -> Result<Self, ShapeError> {
        Ok(Self {
            header,
            places: Places::new(header)?,
            last: None,
            grid: Grid::new(header),
            arms: vec![ArmSummary::default(); header.arms.len()],
            evidence: None,
        })
    }

    /// Takes the places of the next lanes, which must be in order.
    pub fn place(&mut self, lanes: &[RawLane]) -> Result<Vec<Slot>, ShapeError> {
        let next = |lane| Ok(*self.last.insert(self.places.next(lane, self.last)?));
        lanes.iter().map(next).collect()
    }

    pub fn lane(&mut self, slot: Slot, lane: &RawLane, outcome: Outcome) {
        self.grid.set(slot, outcome);
        self.arms[slot.arm].add(lane, outcome);
    }

    pub fn pair_evidence(&mut self, pair: &RawPairEvidence) -> Result<(), ShapeError> {
        let evidence = self.evidence.get_or_insert_default();
        evidence.entries += 1;
        for (arm, side) in &pair.sides {
            self.places.slot(&pair.id, arm, pair.repeat)?;
            evidence.sides_with_tests += usize::from(!side.test_files.is_empty());
            for finding in side.findings() {
                *evidence.findings.entry(finding).or_default() += 1;
            }
        }
        Ok(())
    }

    pub fn finish(
        mut self,
        unrecorded: &[UnrecordedAttempt],
    ) -> Result<(Summary, Grid), ShapeError> {
        for spent in unrecorded {
            self.arms[self.places.arm(&spent.arm)?].usage += (&spent.attempt).into();
        }
        let header = self.header;
        let mut contrasts = self.against_reference();
        let review = header.kind == Kind::Review;
        if review {
            self.add_stem_baseline(&mut contrasts);
        }

        // The top level keeps the keys that a report of `control` and `treatment` always has.
        let first_arm = self.arms.get(1).filter(|_| review);
        let citable = first_arm.map(|arm| arm.citable.unwrap_or_default());
        let verifier = first_arm.map(|arm| arm.verifier.unwrap_or_default());
        let mut first = contrasts.first().cloned();
        if let Some(first) = &mut first {
            first.verdict.citable_material_hunks = citable.as_ref().map(Citable::gate);
            first.verdict.incorrect_hard_failures = verifier.as_ref().map(Verifier::gate);
        }

        let total = |count: fn(&ArmSummary) -> usize| self.arms.iter().map(count).sum::<usize>();
        let planned_lanes = header.changes.len() * header.arms.len() * header.repeats as usize;
        let errored_lanes = total(ArmSummary::errored_lanes);
        let summary = Summary {
            first,
            citable,
            verifier,
            planned_lanes,
            pending_lanes: planned_lanes - errored_lanes - total(|arm| arm.sound_lanes),
            errored_lanes,
            leaks: total(|arm| arm.leaks),
            arms: header.arms[1..].iter().cloned().zip(contrasts).collect(),
            pair_evidence: self.evidence,
            usage: self.arms.iter().map(|arm| arm.usage).sum(),
            by_arm: header.arms.iter().cloned().zip(self.arms).collect(),
        };
        Ok((summary, self.grid))
    }

    fn against_reference(&self) -> Vec<Contrast> {
        let (header, grid) = (self.header, &self.grid);
        let sides = |arm: usize, recount: fn(Outcome) -> Outcome| Sides {
            names: [header.arms[0].as_str(), header.arms[arm].as_str()],
            paired: Box::new(move |c| grid.pairs(c, arm).map(|pair| pair.map(recount)).collect()),
        };
        let family: Vec<_> = (1..header.arms.len()).map(|arm| sides(arm, |same| same)).collect();
        let mut contrasts = Contrast::family(header, &family);
        let has_final = |arm: usize| self.arms[arm].errors.keys().any(|kind| kind.is_final());
        for (arm, contrast) in (1..).zip(&mut contrasts) {
            contrast.final_errors_as_miss = (has_final(0) || has_final(arm))
                .then(|| Estimate::of(header, &sides(arm, Outcome::final_as_miss)));
            let ArmSummary { citable, verifier, .. } = &self.arms[arm];
            contrast.verdict.citable_material_hunks = citable.as_ref().map(Citable::gate);
            contrast.verdict.incorrect_hard_failures = verifier.as_ref().map(Verifier::gate);
        }
        contrasts
    }

    /// Contrasts each arm with the stem baseline, and sets that beside the arms in `contrasts`.
    fn add_stem_baseline(&mut self, contrasts: &mut [Contrast]) {
        let (header, grid) = (self.header, &self.grid);
        let guesses: Vec<_> = header.changes.iter().map(|c| c.find(&c.stem_baseline)).collect();
        let guess = &|c: usize| Outcome::sound(guesses[c].miss, guesses[c].others, None);
        let sides = |arm: usize| Sides {
            names: [STEM_BASELINE, header.arms[arm].as_str()],
            paired: Box::new(move |c| grid.lanes(c, arm).iter().map(|&l| [guess(c), l]).collect()),
        };
        let family: Vec<_> = (0..header.arms.len()).map(sides).collect();
        for (arm, contrast) in self.arms.iter_mut().zip(Contrast::family(header, &family)) {
            arm.stem_baseline = Some(contrast);
        }
        for (arm, contrast) in (1..).zip(contrasts) {
            if let Measures::Review { mean_miss, cited_not_gold, .. } = &mut contrast.measures {
                let scored = || (0..guesses.len()).filter(|&c| grid.paired(c, arm).whole > 0);
                let miss = mean(scored().map(|c| guesses[c].miss));
                let others = mean(scored().map(|c| real(guesses[c].others)));
                mean_miss.insert(STEM_BASELINE.into(), Observed(miss.map(Figure)));
                cited_not_gold.insert(STEM_BASELINE.into(), Observed(others.map(Figure)));
            }
        }
    }
}
