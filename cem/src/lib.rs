//! The Change Evidence Map, built in or through a corvint binary.

mod error;
mod patch;
mod text;

pub use error::Error;
pub use patch::{Hunk, Patch};
