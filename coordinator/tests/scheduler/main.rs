//! The scheduler, driven through a simulated fleet on a simulated clock.

mod faults;
mod scenarios;
mod world;
