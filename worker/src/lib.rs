//! Takes jobs from a coordinator and runs them.
