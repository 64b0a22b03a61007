//! Holm's correction for testing several contrasts at once.

use crate::real;

/// The adjusted p-values, in the order given.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let mut adjusted = p_values.to_vec();
    let mut floor = 0.0_f64;
    for (rank, index) in order.into_iter().enumerate() {
        floor = floor.max(p_values[index] * real(p_values.len() - rank));
        adjusted[index] = floor.min(1.0);
    }
    adjusted
}

#[cfg(test)]
mod tests {
    #[test]
    fn steps_down_and_never_reorders() {
        let adjusted = super::holm(&[0.25, 0.031_25, 0.75, 0.187_5]);
        assert_eq!(adjusted, [0.562_5, 0.125, 0.75, 0.562_5]);
    }
}
