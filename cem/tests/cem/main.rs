//! The evidence map, on real repositories.

mod built_in;
mod corvint;
mod patch;
mod repository;
mod vectors;
