//! Figures over several rounds, and how they are printed.

use std::fmt;

use crate::job::Cost;

/// One value a round.
#[derive(Clone)]
pub struct Figure(pub Vec<f64>);

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// What a job cost in each round.
pub struct Costs(pub Vec<Cost>);

impl Costs {
    pub fn seconds(&self) -> Figure {
        Figure(self.0.iter().map(|cost| cost.wall.as_secs_f64()).collect())
    }

    pub fn cpu_seconds(&self) -> Figure {
        Figure(self.0.iter().map(|cost| cost.cpu.as_secs_f64()).collect())
    }

    pub fn peak_megabytes(&self) -> Figure {
        Figure(self.0.iter().map(|cost| real(cost.peak) / 1e6).collect())
    }

    pub fn print(&self, name: &str) {
        let (cpu, peak) = (self.cpu_seconds().median(), self.peak_megabytes().median());
        println!("  {name:<44} {} s, CPU {} s, peak {peak:.0} MB", self.seconds(), Short(cpu));
    }
}

impl Figure {
    pub fn single(value: f64) -> Self {
        Self(vec![value])
    }

    pub fn times(&self, factor: f64) -> Self {
        Self(self.0.iter().map(|value| value * factor).collect())
    }

    /// The ratio within each round, so that a slow spell of the machine weighs on both sides.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a / b).collect())
    }

    /// What each of `count` further items cost, in milliseconds, given the seconds of `fewer`.
    pub fn per_further(&self, count: usize, fewer: &Self) -> Self {
        Self(self.0.iter().zip(&fewer.0).map(|(a, b)| (a - b) * 1e3 / real(count as u64)).collect())
    }

    pub fn least(&self) -> f64 {
        self.sorted()[0]
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    pub fn print(&self, name: &str, unit: &str, target: Target) {
        let verdict = |words, bound, met| {
            format!("; target {words} {bound}: {}", if met { "met" } else { "MISSED" })
        };
        let target = match target {
            Target::AtLeast(bound) => verdict("at least", bound, self.median() >= bound),
            Target::AtMost(bound) => verdict("at most", bound, self.median() <= bound),
            Target::None => String::new(),
        };
        println!("  = {name:<42} {self} {unit}{target}");
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

/// The median, then the least and the greatest.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Short(self.median()))?;
        match self.sorted()[..] {
            [least, .., greatest] => write!(f, " ({} to {})", Short(least), Short(greatest)),
            _ => Ok(()),
        }
    }
}

/// A number to about three digits.
struct Short(f64);

impl fmt::Display for Short {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| self.0.abs() < bound).count();
        write!(f, "{:.decimals$}", self.0)
    }
}

#[expect(clippy::cast_precision_loss, reason = "the counts are far below 2^52")]
pub fn real(count: u64) -> f64 {
    count as f64
}
