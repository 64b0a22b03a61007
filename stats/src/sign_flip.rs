//! The two-sided sign-flip test that differences are centred on zero.

use std::collections::BTreeMap;

use rand::Rng;

use crate::{Key, RESAMPLES, Sample, real, resample::resample};

/// The most non-zero differences for which every assignment of signs is counted.
const EXACT_UP_TO: u32 = 20;

/// The chance, with each sign a coin toss, of a sum at least as far from zero as the sample's.
pub fn sign_flip(sample: &Sample, key: Key) -> f64 {
    let extreme = sample.sum().abs() - sample.tie();
    if extreme <= 0 {
        return 1.0;
    }
    let mut sizes = BTreeMap::<i64, u32>::new();
    for &(value, count) in sample.groups.iter().filter(|(value, _)| *value != 0) {
        *sizes.entry(value.abs()).or_default() += count;
    }
    let sizes = Sample::of_groups(sizes.into_iter().collect());
    if sizes.len <= EXACT_UP_TO {
        return exact(&sizes.values(), extreme);
    }
    let sums = resample(key, |rng| {
        let signed = |&(size, count)| size * (2 * heads(count, rng) - i64::from(count));
        sizes.groups.iter().map(signed).sum()
    });
    // The sample counts as one more draw, which keeps the test at its level.
    real(1 + sums.iter().filter(|sum| sum.abs() >= extreme).count()) / real(1 + RESAMPLES)
}

/// Meets in the middle: each sum of one half is matched against the other half's sorted sums.
fn exact(sizes: &[i64], extreme: i64) -> f64 {
    let signed_sums = |sizes: &[i64]| {
        sizes.iter().fold(vec![0], |sums: Vec<i64>, size| {
            sums.iter().flat_map(|sum| [sum - size, sum + size]).collect()
        })
    };
    let (left, right) = sizes.split_at(sizes.len() / 2);
    let (left, mut right) = (signed_sums(left), signed_sums(right));
    right.sort_unstable();
    let reaching = |sum: &i64| right.len() - right.partition_point(|rest| sum + rest < extreme);
    2.0 * real(left.iter().map(reaching).sum()) / real(left.len() * right.len())
}

fn heads(tosses: u32, rng: &mut impl Rng) -> i64 {
    let whole: u32 = (0..tosses / 64).map(|_| rng.next_u64().count_ones()).sum();
    i64::from(whole + (rng.next_u64() & ((1 << (tosses % 64)) - 1)).count_ones())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn p(differences: &[f64]) -> f64 {
        sign_flip(&differences.iter().copied().collect(), [3; 32])
    }

    #[test]
    fn counts_every_assignment_of_a_small_sample() {
        let sixths = [1_i32, -2, 3, 3, 0, 2, 6, -1, 4, 2, 1];
        let flipped = |signs: u32| -> i32 {
            sixths.iter().enumerate().map(|(i, d)| if signs >> i & 1 == 1 { -d } else { *d }).sum()
        };
        let extreme = (0..1 << 11).filter(|&signs| flipped(signs).abs() >= flipped(0)).count();
        assert!((p(&sixths.map(|d| f64::from(d) / 6.0)) - real(extreme) / 2048.0).abs() < 1e-12);
    }

    #[test]
    fn five_changes_can_never_reject() {
        assert!((p(&[1.0; 5]) - 0.0625).abs() < 1e-12);
    }

    #[test]
    fn thirds_that_cancel_are_no_evidence() {
        assert!((p(&[1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0, -1.0]) - 1.0).abs() < 1e-12);
    }

    #[test]
    fn a_large_sample_of_one_size_agrees_with_the_sign_test() {
        let differences = [[0.5; 60].as_slice(), &[-0.5; 40], &[0.0; 9]].concat();
        assert!((p(&differences) - crate::mcnemar(60, 40)).abs() < 0.008);
    }
}
