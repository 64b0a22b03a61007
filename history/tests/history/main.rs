//! The crate's tests, on histories that real git builds.

mod freeze;
mod mining;
mod oracle;
mod repository;
mod review;
mod sample;
mod support;
