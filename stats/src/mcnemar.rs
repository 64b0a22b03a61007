//! The exact test of two discordant counts.

use std::f64::consts::LN_2;

use statrs::function::factorial::ln_binomial;

use crate::real;

/// The two-sided chance of a split at least as uneven as this, between equally likely sides.
pub fn mcnemar(one_side: usize, other_side: usize) -> f64 {
    let (total, fewer) = (one_side + other_side, one_side.min(other_side));
    // The tail is summed relative to its largest term, so that no count overflows. A library's
    // incomplete beta function stops after a fixed number of steps, and drifts at large counts.
    let (mut term, mut tail) = (1.0, 1.0);
    for k in (1..=fewer).rev() {
        term *= real(k) / real(total - k + 1);
        tail += term;
    }
    let largest = ln_binomial(total as u64, fewer as u64) - real(total) * LN_2;
    (2.0 * tail * largest.exp()).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_scipy_at_any_count() {
        // From `scipy.stats.binomtest`.
        let cases = [
            (0, 0, 1.0),
            (0, 6, 3.125_000e-2),
            (9, 2, 6.542_969e-2),
            (60, 40, 5.688_793e-2),
            (700, 1_300, 1.629_350e-41),
            (2_502_000, 2_498_000, 7.371_033e-2),
        ];
        for (b, c, expected) in cases {
            assert!((mcnemar(b, c) / expected - 1.0).abs() < 1e-6, "{b} against {c}");
        }
    }
}
