//! The coordinator: it schedules jobs, journals their results and serves workers.
//!
//! It keeps the gold, and doesn't know how a job is run.

mod driver;
mod error;
mod job;
mod journal;
mod outcome;
pub mod scheduler;
mod server;
mod service;
mod work;

pub use error::Error;
pub use job::{AttemptId, Grant, Job, JobKind, MAX_ARMS, MAX_CHANGES, MAX_LANES, Shape};
pub use journal::{JOURNAL_VERSION, Journal};
pub use server::{Budget, Conclusion, Controls, Coordinator, Ended, Options};
pub use service::MAX_SLOTS;
pub use work::{Dropped, Plan, Trial, Validation, Versions, Work, Written};
