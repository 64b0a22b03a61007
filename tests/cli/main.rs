//! Whole-program tests: each runs the real binary.

mod support;
