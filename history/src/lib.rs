//! Reads a git history: selection, canonical patches and files.

mod error;
pub mod git;
mod repository;

pub use error::Error;
pub use repository::Repository;
