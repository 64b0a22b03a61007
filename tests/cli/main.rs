//! Whole-program tests: each runs the real binary.

mod fixture;
mod select;
mod browser;
mod chromium;
mod console;
mod reports;
mod score;
mod corvint;
mod doctor;
mod real_agents;
mod support;
mod views;
