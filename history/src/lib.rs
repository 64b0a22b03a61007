//! Reads a git history: selection, canonical patches and files.

mod change;
mod diff;
mod error;
mod files;
pub mod freeze;
pub mod git;
mod objects;
mod repository;
pub mod sample;
pub mod select;

pub use error::Error;
pub use files::{File, Mode};
pub use repository::Repository;
