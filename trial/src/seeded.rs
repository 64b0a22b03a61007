//! The settings of this crate's property tests.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, and no file left behind.
pub(crate) fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
