//! The jobs that are open: begun or about to be, and without a result.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use trial::FailureKind;

use super::{fleet::WorkerId, policy::Strikes};
use crate::job::{AttemptId, Job, JobKind};

#[derive(Default)]
pub(super) struct Queue {
    pub open: BTreeMap<Job, Open>,
    /// These may name jobs that have since been taken or settled; `pop` passes over them.
    lines: [VecDeque<Job>; 3],
    delayed: BTreeSet<(Duration, Job, Line)>,
}

#[derive(Default)]
pub(super) struct Open {
    /// More than one only when a worker comes back with an attempt that was given up for lost.
    pub running: Vec<(WorkerId, AttemptId)>,
    pub strikes: Strikes,
    pub last_failure: Option<(AttemptId, FailureKind)>,
    /// The workers that could not set it up.
    pub unfit: BTreeSet<WorkerId>,
    due: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    /// Jobs that failed on a worker that was then set aside.
    SecondOpinion,
    /// Agent calls, which rate limits hold back.
    Lanes,
    Others,
}

impl Line {
    pub fn of(job: Job) -> Self {
        if job.kind == JobKind::Lane { Self::Lanes } else { Self::Others }
    }
}

impl Queue {
    /// Opens the job if need be, and has it wait in `line` from `due`.
    pub fn push(&mut self, job: Job, line: Line, due: Duration) {
        self.open.entry(job).or_default().due = due;
        if due.is_zero() {
            self.lines[line as usize].push_back(job);
        } else {
            self.delayed.insert((due, job, line));
        }
    }

    /// Puts the retries that have waited long enough at the front, to stay close to their pairs.
    pub fn wake(&mut self, now: Duration) {
        while let Some(&(_, job, line)) = self.delayed.first().filter(|&&(due, ..)| due <= now) {
            self.delayed.pop_first();
            self.lines[line as usize].push_front(job);
        }
    }

    /// Takes the first waiting job that `suits`.
    pub fn pop(&mut self, line: Line, now: Duration, suits: impl Fn(&Open) -> bool) -> Option<Job> {
        let waits = |job: &Job| {
            self.open.get(job).is_some_and(|open| open.running.is_empty() && open.due <= now)
        };
        let line = &mut self.lines[line as usize];
        while line.pop_front_if(|job| !waits(job)).is_some() {}
        line.remove(line.iter().position(|job| waits(job) && suits(&self.open[job]))?)
    }
}
