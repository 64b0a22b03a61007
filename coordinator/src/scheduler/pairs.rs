//! Which pair begins next. Pairs are enumerated lazily, a repeat at a time across the changes, so
//! that a stopped run has covered them evenly.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use crate::job::{Job, JobKind, Shape};

/// How many changes ahead to look for one whose base a worker holds.
const LOOKAHEAD: usize = 256;

pub(super) struct Pairs {
    pub shape: Shape,
    /// The lanes that have a result.
    settled: FixedBitSet,
    /// The contexts that are made.
    made: FixedBitSet,
    /// Each change that has pairs left, with the first such repeat.
    next: BTreeSet<(u32, u32)>,
    /// The same, for changes whose contexts are being made.
    waiting: BTreeSet<(u32, u32)>,
    /// The same, for changes with a failed context. No pair of theirs could be whole.
    blocked: BTreeSet<(u32, u32)>,
}

impl Pairs {
    pub fn new(shape: Shape) -> Self {
        let contexts = shape.changes as usize * usize::from(shape.arms);
        Self {
            settled: FixedBitSet::with_capacity(contexts * shape.repeats as usize),
            made: FixedBitSet::with_capacity(contexts),
            next: (0..shape.changes).map(|change| (1, change)).collect(),
            waiting: BTreeSet::new(),
            blocked: BTreeSet::new(),
            shape,
        }
    }

    /// The jobs to open next, in order: a pair's lanes, or the contexts that it waits for.
    pub fn take(&mut self, holds: &FixedBitSet) -> Option<Vec<Job>> {
        loop {
            let &(repeat, first) = self.next.first()?;
            if self.waiting.first().is_some_and(|&(slowest, _)| repeat > slowest + 1) {
                return None;
            }
            let round = self.next.range(..(repeat + 1, 0)).take(LOOKAHEAD);
            let change =
                round.map(|&(_, change)| change).find(|&c| holds[c as usize]).unwrap_or(first);
            self.next.remove(&(repeat, change));

            let Some(unsettled) = self.first_unsettled(change, repeat) else { continue };
            if unsettled > repeat {
                self.next.insert((unsettled, change));
                continue;
            }
            let contexts: Vec<Job> = self.missing_contexts(change).collect();
            if !contexts.is_empty() {
                self.waiting.insert((repeat, change));
                return Some(contexts);
            }
            if let Some(later) = self.first_unsettled(change, repeat + 1) {
                self.next.insert((later, change));
            }
            let lanes = self.shape.arm_order(change, repeat).into_iter();
            let lanes = lanes.map(|arm| Job { kind: self.shape.kind, change, arm, repeat });
            return Some(lanes.filter(|&lane| !self.is_done(lane)).collect());
        }
    }

    /// Whether no pair is left that could still begin.
    pub fn is_exhausted(&self) -> bool {
        let left = |&(repeat, change): &(u32, u32)| self.first_unsettled(change, repeat).is_some();
        self.waiting.is_empty() && !self.next.iter().any(left)
    }

    /// Whether this enumerates jobs such as `job`. Others are added as they become possible.
    pub fn covers(&self, job: Job) -> bool {
        job.kind == JobKind::Context || job.kind == self.shape.kind
    }

    /// Whether a covered lane has a result, or a context is made.
    pub fn is_done(&self, job: Job) -> bool {
        if job.kind == JobKind::Context {
            self.made[self.context_index(job)]
        } else {
            self.settled[self.lane_index(job)]
        }
    }

    pub fn set_lane_settled(&mut self, lane: Job, settled: bool) {
        self.settled.set(self.lane_index(lane), settled);
    }

    /// Moves a change to where it belongs after news of one of its contexts.
    pub fn set_context(&mut self, context: Job, made: bool, any_failed: bool) {
        self.made.set(self.context_index(context), made);
        let change = context.change;
        let remove = |set: &mut BTreeSet<(u32, u32)>| {
            let entry = set.iter().copied().find(|&(_, other)| other == change)?;
            set.take(&entry)
        };
        let mut entry = remove(&mut self.waiting).or_else(|| remove(&mut self.blocked));
        if any_failed {
            entry = entry.or_else(|| remove(&mut self.next));
            self.blocked.extend(entry);
        } else {
            // `take` sends it back to wait if another context is missing.
            self.next.extend(entry);
        }
    }

    pub fn lanes_settled(&self) -> u64 {
        self.settled.count_ones(..) as u64
    }

    /// The lanes that will not run because a context failed.
    pub fn lanes_blocked(&self) -> u64 {
        let per_change = usize::from(self.shape.arms) * self.shape.repeats as usize;
        let starts = self.blocked.iter().map(|&(_, change)| change as usize * per_change);
        starts.map(|start| self.settled.count_zeroes(start..start + per_change) as u64).sum()
    }

    fn missing_contexts(&self, change: u32) -> impl Iterator<Item = Job> {
        let contexts = self.shape.context_arms.iter().map(move |&arm| Job::context(change, arm));
        contexts.filter(|&context| !self.is_done(context))
    }

    fn first_unsettled(&self, change: u32, from: u32) -> Option<u32> {
        (from..=self.shape.repeats).find(|&repeat| {
            let start = self.lane_index(Job::lane(change, 0, repeat));
            !self.settled.contains_all_in_range(start..start + usize::from(self.shape.arms))
        })
    }

    fn lane_index(&self, lane: Job) -> usize {
        let pair = lane.change as usize * self.shape.repeats as usize + lane.repeat as usize - 1;
        pair * usize::from(self.shape.arms) + usize::from(lane.arm)
    }

    fn context_index(&self, context: Job) -> usize {
        context.change as usize * usize::from(self.shape.arms) + usize::from(context.arm)
    }
}
