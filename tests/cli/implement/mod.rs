//! Implementation trials and custom arms, on small generated projects.

mod arms;
mod cheats;
mod evidence;
mod machines;
pub mod project;
mod results;
mod tasks;
mod toolchains;
