//! How differences vary between and within changes, and the power that follows.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal, StudentsT};

use crate::{mean, real};

/// The variance of one repeat's difference, split by a one-way analysis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// Between changes, which no number of repeats removes. Without repeats, all of it.
    pub between: f64,
    /// Between repeats of one change. It takes a change with two repeats to tell.
    pub within: Option<f64>,
    /// The largest step of which every difference is a multiple; 0 where it is very fine.
    pub step: f64,
    /// How many changes the estimate rests on.
    pub changes: usize,
    /// The variance of the changes' means, and the part of it that is due to `within`.
    of_means: (f64, f64),
    /// The degrees of freedom of `within`.
    freedom: usize,
}

impl Spread {
    /// From the differences of each change. It takes two changes, none of them empty.
    pub fn of(changes: &[Vec<f64>]) -> Option<Self> {
        let means: Vec<f64> =
            changes.iter().map(|change| mean(change.iter().copied())).collect::<Option<_>>()?;
        if means.len() < 2 {
            return None;
        }
        let freedom: usize = changes.iter().map(|change| change.len() - 1).sum();
        let within = (freedom > 0)
            .then(|| changes.iter().map(|change| squares(change)).sum::<f64>() / real(freedom));
        let noise = within.unwrap_or(0.0) * mean(changes.iter().map(|c| 1.0 / real(c.len())))?;
        let total = squares(&means) / real(means.len() - 1);
        let (between, of_means) = ((total - noise).max(0.0), (total, noise));
        let step = changes.iter().flatten().fold(0.0, |step, x| common_step(step, x.abs()));
        Some(Self { between, within, step, changes: changes.len(), of_means, freedom })
    }

    /// The variance of a change's mean difference.
    pub fn variance(&self, repeats: u32) -> f64 {
        self.between + self.within.unwrap_or(0.0) / f64::from(repeats)
    }

    /// The spreads at the ends of each variance's 80% range, were differences normal.
    pub fn range(&self) -> [Self; 2] {
        let (total, noise) = self.of_means;
        [0.9, 0.1].map(|level| {
            let scale = |freedom| {
                let chi = ChiSquared::new(real(freedom)).expect("each variance has some freedom");
                real(freedom) / chi.inverse_cdf(level)
            };
            Self {
                between: (total * scale(self.changes - 1) - noise).max(0.0),
                within: self.within.map(|within| within * scale(self.freedom)),
                ..*self
            }
        })
    }
}

fn squares(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or(0.0);
    values.iter().map(|x| (x - centre).powi(2)).sum()
}

/// Euclid's algorithm, on fractions that carry rounding error.
fn common_step(mut a: f64, mut b: f64) -> f64 {
    while b > 1e-7 {
        (a, b) = (b, (a - b * (a / b).round()).abs());
    }
    a
}

/// A future trial, all but its size.
#[derive(Clone, Copy, Debug)]
pub struct Study {
    pub spread: Spread,
    /// The true mean difference.
    pub delta: f64,
    /// The two-sided level of the test.
    pub alpha: f64,
}

impl Study {
    /// The chance that the sign-flip test finds the difference.
    ///
    /// That test orders samples as the t-test does, so this is the normal approximation to a
    /// noncentral t, corrected for the steps in which differences come.
    pub fn power(&self, changes: u32, repeats: u32) -> f64 {
        let n = f64::from(changes);
        // Even with every sign alike, p is 2 / 2^n.
        if (1.0 - n).exp2() > self.alpha {
            return 0.0;
        }
        let freedom = n - 1.0;
        let t = StudentsT::new(0.0, 1.0, freedom).expect("there are two changes");
        let critical = t.inverse_cdf(1.0 - self.alpha / 2.0);
        let sum = n * self.delta - self.spread.step / f64::from(repeats);
        let shift = sum / (n * self.spread.variance(repeats)).sqrt().max(f64::EPSILON);
        let centre = critical * (1.0 - 1.0 / (4.0 * freedom));
        Normal::standard().cdf((shift - centre) / (1.0 + critical.powi(2) / (2.0 * freedom)).sqrt())
    }

    /// The fewest changes, up to `most`, that reach `power`.
    pub fn changes_for(&self, power: f64, repeats: u32, most: u32) -> Option<u32> {
        let (mut short, mut enough) = (0, most);
        while enough - short > 1 {
            let middle = short.midpoint(enough);
            if self.power(middle, repeats) >= power {
                enough = middle;
            } else {
                short = middle;
            }
        }
        (self.power(enough, repeats) >= power).then_some(enough)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_the_variance() {
        let spread = Spread::of(&[vec![0.0, 0.5], vec![1.0, 1.0], vec![-0.5, 0.0]]).unwrap();
        assert!((spread.within.unwrap() - 1.0 / 12.0).abs() < 1e-12);
        assert!((spread.between - (19.0 / 48.0 - 1.0 / 24.0)).abs() < 1e-12);
        assert!((spread.step - 0.5).abs() < 1e-9);
        assert_eq!(Spread::of(&[vec![0.0], vec![1.0]]).unwrap().within, None);
    }

    #[test]
    fn a_small_pilot_can_hide_variance_between_changes() {
        let spread = Spread::of(&[vec![0.0, 1.0], vec![1.0, 0.0], vec![1.0, 1.0]]).unwrap();
        assert_eq!([spread.between > 0.0, spread.range()[1].between > 0.0], [false, true]);
    }

    #[test]
    fn sizes_a_paired_t_test_as_the_tables_do() {
        let spread =
            Spread { step: 0.0, ..Spread::of(&[vec![-1.0], vec![0.0], vec![1.0]]).unwrap() };
        let changes = |delta| Study { spread, delta, alpha: 0.05 }.changes_for(0.8, 1, 5_000_000);
        assert_eq!([0.5, 0.2, 9.0, 0.0].map(changes), [Some(34), Some(199), Some(6), None]);
    }
}
