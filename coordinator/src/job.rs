//! What is scheduled: jobs, attempts at them, and the shape of a run.

use std::ops::RangeInclusive;

/// The most arms of one trial.
pub const MAX_ARMS: usize = 64;

/// The most lanes of one run.
pub const MAX_LANES: u64 = 10_000_000;

/// The most changes of one run.
pub const MAX_CHANGES: usize = 1 << CHANGE_BITS;

const CHANGE_BITS: u32 = 20;
const ARM_BITS: u32 = 6;
const REPEAT_BITS: u32 = 24;

/// A unit of work for one slot. Changes and arms are indexes; repeats count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Job {
    pub kind: JobKind,
    pub change: u32,
    pub arm: u8,
    pub repeat: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JobKind {
    /// Makes an arm's context for a change, once for all repeats. Its lanes wait for it.
    Context,
    /// One agent call.
    Lane,
    /// The hidden tests on the base (arm 0) or on the true fix (arm 1).
    Validation,
    /// The hidden tests on a lane's result.
    Score,
    /// A lane's new tests on the base.
    BaseTest,
    /// A lane's new tests on its own result.
    OwnTest,
    /// A lane's new tests on the result of the arm `on`.
    CrossTest { on: u8 },
}

impl JobKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Context => "context",
            Self::Lane => "lane",
            Self::Validation => "validation",
            Self::Score => "score",
            Self::BaseTest => "base-test",
            Self::OwnTest => "own-test",
            Self::CrossTest { .. } => "cross-test",
        }
    }
}

impl Job {
    pub fn context(change: u32, arm: u8) -> Self {
        Self { kind: JobKind::Context, change, arm, repeat: 0 }
    }

    pub fn lane(change: u32, arm: u8, repeat: u32) -> Self {
        Self { kind: JobKind::Lane, change, arm, repeat }
    }

    /// The job of another kind for the same change, arm and repeat.
    #[must_use]
    pub fn with_kind(self, kind: JobKind) -> Self {
        Self { kind, ..self }
    }

    /// Whether such a failure stands for good. Only an agent's own excesses do.
    pub fn is_ended_by(self, failure: trial::FailureKind) -> bool {
        self.kind == JobKind::Lane && failure.is_final()
    }

    /// The job's number in journals and on the wire. Lanes sort by it as they do in a report.
    pub fn key(self) -> u64 {
        let kind = match self.kind {
            JobKind::Context => 0,
            JobKind::Lane => 1,
            JobKind::Validation => 2,
            JobKind::Score => 3,
            JobKind::BaseTest => 4,
            JobKind::OwnTest => 5,
            JobKind::CrossTest { on } => 64 + u64::from(on),
        };
        let key = kind << CHANGE_BITS | u64::from(self.change);
        (key << ARM_BITS | u64::from(self.arm)) << REPEAT_BITS | u64::from(self.repeat)
    }

    pub fn from_key(key: u64) -> Option<Self> {
        let field = |shift: u32, bits: u32| key >> shift & ((1 << bits) - 1);
        let kind = match key >> (CHANGE_BITS + ARM_BITS + REPEAT_BITS) {
            0 => JobKind::Context,
            1 => JobKind::Lane,
            2 => JobKind::Validation,
            3 => JobKind::Score,
            4 => JobKind::BaseTest,
            5 => JobKind::OwnTest,
            cross @ 64..128 => JobKind::CrossTest { on: u8::try_from(cross - 64).ok()? },
            _ => return None,
        };
        Some(Self {
            kind,
            change: field(ARM_BITS + REPEAT_BITS, CHANGE_BITS).try_into().ok()?,
            arm: field(REPEAT_BITS, ARM_BITS).try_into().ok()?,
            repeat: field(0, REPEAT_BITS).try_into().ok()?,
        })
    }

    /// The keys of one arm's lanes for a change.
    pub fn lane_keys(change: u32, arm: u8) -> RangeInclusive<u64> {
        Self::lane(change, arm, 0).key()..=Self::lane(change, arm, (1 << REPEAT_BITS) - 1).key()
    }
}

/// An attempt's number, unique within its run and rising with time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId(pub u64);

/// Leave to make one attempt at a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Grant {
    pub job: Job,
    pub attempt: AttemptId,
}

impl Grant {
    pub fn from_wire(grant: proto::Grant) -> Option<Self> {
        Some(Self { job: Job::from_key(grant.job)?, attempt: AttemptId(grant.attempt) })
    }

    pub fn to_wire(self) -> proto::Grant {
        proto::Grant { job: self.job.key(), attempt: self.attempt.0 }
    }
}

/// The grid of a run: a pair for each change and repeat, with one job for each arm.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The kind of the pairs' jobs.
    pub kind: JobKind,
    pub changes: u32,
    pub arms: u8,
    pub repeats: u32,
    /// The arms whose context must be made before a change's pairs begin.
    pub context_arms: Vec<u8>,
    /// Draws the order of the arms within each pair.
    pub seed: String,
}

impl Shape {
    pub fn lanes(&self) -> u64 {
        u64::from(self.changes) * u64::from(self.arms) * u64::from(self.repeats)
    }

    /// The arms in the order in which the pair's lanes start.
    pub fn arm_order(&self, change: u32, repeat: u32) -> Vec<u8> {
        let mut order: Vec<u8> = (0..self.arms).collect();
        let draw = |arm: &u8| {
            trial::Digest::of(format!("{}\0arm-order\0{change}\0{repeat}\0{arm}", self.seed))
        };
        order.sort_by_cached_key(draw);
        order
    }
}
