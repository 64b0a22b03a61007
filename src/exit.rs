//! How the program ends: its exit codes, and the failures that lead to them.

use std::process::ExitCode;

/// The documented exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// The work failed, or the report is invalid.
    Failed = 1,
    /// Nothing was written or changed.
    Refused = 2,
    Interrupted = 130,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// An error with its exit code. `?` makes a failure; [`Refuse::or_refuse`] makes a refusal.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub error: anyhow::Error,
}

impl Failure {
    /// A refusal, whose message names the cause, the file or flag, and what to do.
    pub fn refusal(message: impl Into<String>) -> Self {
        Self { exit: Exit::Refused, error: anyhow::Error::msg(message.into()) }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { exit: Exit::Failed, error: error.into() }
    }
}

/// Marks an error as met before anything was written.
pub trait Refuse<T> {
    fn or_refuse(self) -> Result<T, Failure>;
}

impl<T, E: Into<anyhow::Error>> Refuse<T> for Result<T, E> {
    fn or_refuse(self) -> Result<T, Failure> {
        self.map_err(|error| Failure { exit: Exit::Refused, error: error.into() })
    }
}
