//! The trial's model, without I/O: manifests, arms, prompts, replies, scoring and reports.

mod failure;
mod grading;
mod ids;
mod observed;
mod progress;
pub mod report;
mod usage;

pub use failure::FailureKind;
pub use grading::{Grading, NewTests};
pub use ids::{ArmName, ChangeId, CommitId, Digest, IdError, Kind, Partition};
pub use observed::Observed;
pub use progress::{Progress, RunState, WorkerProgress, WorkerState};
pub use usage::Tokens;
