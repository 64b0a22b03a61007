//! The scheduler: a state machine without I/O. Events and the time go in, actions come out.
//!
//! It gives every job at least one attempt and exactly one result. Its caller must make the
//! actions durable before it tells a worker of any of them.

mod breaker;
mod dispatch;
mod endings;
mod fleet;
mod pace;
mod pairs;
mod policy;
mod queue;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use trial::{FailureKind, Progress, RunState};

use self::{
    breaker::Breaker,
    fleet::Fleet,
    pace::Pace,
    pairs::Pairs,
    queue::{Line, Queue},
};
pub use self::{
    fleet::{Worker, WorkerId},
    policy::Policy,
};
use crate::job::{AttemptId, Grant, Job, JobKind, Shape};

pub struct Scheduler {
    policy: Policy,
    pairs: Pairs,
    queue: Queue,
    fleet: Fleet,
    pace: Pace,
    breaker: Breaker,
    mode: Mode,
    next_attempt: AttemptId,
    /// Jobs whose result is an error that a later attempt may still replace.
    errored: HashMap<Job, FailureKind>,
    /// How often each job's failure was blamed on its worker.
    pardons: HashMap<Job, u8>,
    lanes_running: usize,
    successes: u64,
    checks_done: u64,
    final_errors: BTreeMap<FailureKind, u64>,
    retries: BTreeMap<FailureKind, u64>,
    actions: Vec<Action>,
}

/// Something that happened. A [`Grant`] in an event is one that the journal knows.
#[derive(Clone, Debug)]
pub enum Event {
    /// A worker connected, or connected again.
    Joined {
        worker: WorkerId,
        slots: u32,
        holding: Vec<Grant>,
        changes_held: Vec<u32>,
    },
    /// Any sign of life, which renews the worker's lease.
    Heard(WorkerId),
    Draining(WorkerId),
    Disconnected(WorkerId),
    /// The first news of an attempt's end.
    Ended {
        worker: WorkerId,
        grant: Grant,
        ending: Ending,
    },
    /// A job's prerequisites have their results, and it has none.
    Unlocked(Job),
    /// A job has a sound or final result from elsewhere: the journal, or an earlier report.
    Known {
        job: Job,
        failure: Option<FailureKind>,
    },
    /// The journal holds an attempt that may still be running somewhere.
    Outstanding {
        worker: WorkerId,
        grant: Grant,
    },
    /// Begin no more pairs.
    WindDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Sound {
        wall: Duration,
    },
    Failed(FailureKind),
    /// The worker gave the job back, through no fault of the job's.
    Returned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Grant {
        worker: WorkerId,
        grant: Grant,
    },
    /// The attempt is given up for lost, though its outcome still counts if it comes.
    Lose(Grant),
    /// The attempt is its job's result, in place of any errored one.
    Settle {
        grant: Grant,
        failure: Option<FailureKind>,
    },
    /// The job's errored result is withdrawn.
    Reopen(Job),
    Cancel {
        worker: WorkerId,
        grant: Grant,
    },
    /// The worker's lease ran out.
    Evict(WorkerId),
    SetAside(WorkerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Running,
    WindingDown,
    /// Jobs all fail as this attempt did.
    Halting(Grant),
}

/// Why there is nothing more to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Complete,
    WoundDown,
    /// Jobs all failed as this attempt did.
    Halted(Grant),
}

impl Scheduler {
    pub fn new(shape: Shape, policy: Policy, next_attempt: AttemptId) -> Self {
        Self {
            policy,
            pace: Pace::new(shape.arms),
            pairs: Pairs::new(shape),
            queue: Queue::default(),
            fleet: Fleet::new(),
            breaker: Breaker::default(),
            mode: Mode::Running,
            next_attempt,
            errored: HashMap::new(),
            pardons: HashMap::new(),
            lanes_running: 0,
            successes: 0,
            checks_done: 0,
            final_errors: BTreeMap::new(),
            retries: BTreeMap::new(),
            actions: Vec::new(),
        }
    }

    /// Takes in an event. New grants come only from [`Self::advance`].
    #[must_use]
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Action> {
        match event {
            Event::Joined { worker, slots, holding, changes_held } => {
                self.join(worker, slots, &holding, changes_held, now);
            }
            Event::Heard(worker) => {
                let lease_ends = now + self.policy.lease;
                self.fleet.entry(worker).and_modify(|worker| worker.lease_ends = lease_ends);
            }
            Event::Draining(worker) => {
                self.fleet.entry(worker).and_modify(|worker| worker.draining = true);
            }
            // Its jobs may well be running still, so they stay its own until the lease ends.
            Event::Disconnected(worker) => {
                self.fleet.entry(worker).and_modify(|worker| worker.connected = false);
            }
            Event::Ended { worker, grant, ending } => self.end(worker, grant, ending, now),
            Event::Unlocked(job) => {
                if !self.queue.open.contains_key(&job) && !self.errored.contains_key(&job) {
                    self.queue.push(job, Line::of(job), Duration::ZERO);
                }
            }
            Event::Known { job, failure } => self.conclude(job, failure),
            Event::Outstanding { worker, grant } => {
                self.enlist(worker, now);
                self.attach(worker, grant);
            }
            Event::WindDown => {
                if self.mode == Mode::Running {
                    self.mode = Mode::WindingDown;
                }
            }
        }
        std::mem::take(&mut self.actions)
    }

    /// Lets time pass: ends leases, and hands out what can be handed out.
    #[must_use]
    pub fn advance(&mut self, now: Duration) -> Vec<Action> {
        let expired = self.fleet.iter().filter(|(_, worker)| worker.lease_ends <= now);
        for worker in expired.map(|(&id, _)| id).collect::<Vec<_>>() {
            self.lose_all_but(worker, &[], now);
            self.fleet.remove(&worker);
            self.actions.push(Action::Evict(worker));
        }
        if !matches!(self.mode, Mode::Halting(_)) {
            match self.breaker.tripped(&self.fleet) {
                Some(grant) => self.mode = Mode::Halting(grant),
                None => self.dispatch(now),
            }
        }
        if matches!(self.mode, Mode::Halting(_)) {
            self.give_up_retries();
        }
        std::mem::take(&mut self.actions)
    }

    pub fn finish(&self) -> Option<Finish> {
        let open = &self.queue.open;
        match self.mode {
            Mode::Halting(grant) => {
                open.values().all(|job| job.running.is_empty()).then_some(Finish::Halted(grant))
            }
            _ if !open.is_empty() => None,
            _ if self.pairs.is_exhausted() => Some(Finish::Complete),
            Mode::WindingDown => Some(Finish::WoundDown),
            Mode::Running => None,
        }
    }

    /// How long new grants can be held back before any slot would stand idle for want of them.
    pub fn slack(&self) -> Duration {
        let all_have_more = self.fleet.values().all(|w| w.running.len() > 32 * w.slots as usize);
        if all_have_more && !self.fleet.is_empty() {
            Duration::from_millis(20)
        } else {
            Duration::ZERO
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = (WorkerId, &Worker)> {
        self.fleet.iter().map(|(&id, worker)| (id, worker))
    }

    /// The counts that the scheduler keeps; names, times and spend are its caller's.
    pub fn progress(&self) -> Progress {
        let lane_kind = self.pairs.shape.kind;
        let blocked = self.pairs.lanes_blocked();
        let mut errors = self.final_errors.clone();
        let errored = self.errored.iter().filter(|(job, _)| job.kind == lane_kind);
        let counts = errored.map(|(_, &kind)| (kind, 1)).chain([(FailureKind::Context, blocked)]);
        for (kind, count) in counts.filter(|&(_, count)| count > 0) {
            *errors.entry(kind).or_default() += count;
        }
        let lanes_total = self.pairs.shape.lanes();
        let lanes_done = self.pairs.lanes_settled() + blocked;
        let open = &self.queue.open;
        let running = open.values().filter(|job| !job.running.is_empty()).count() as u64;
        let unopened = match self.mode {
            Mode::Running => (lanes_total - lanes_done)
                .saturating_sub(open.keys().filter(|job| job.kind == lane_kind).count() as u64),
            _ => 0,
        };
        Progress {
            state: match self.mode {
                Mode::Running if self.pace.is_slowed() => RunState::Slowed,
                Mode::Running => RunState::Running,
                _ => RunState::Stopping,
            },
            lanes_total,
            lanes_done,
            lanes_errored: errors.values().sum(),
            checks_done: self.checks_done,
            jobs_running: running,
            queue_depth: unopened + open.len() as u64 - running,
            errors,
            retries: self.retries.clone(),
            ..Progress::default()
        }
    }

    fn enlist(&mut self, id: WorkerId, now: Duration) -> &mut Worker {
        let changes = self.pairs.shape.changes;
        let worker = self.fleet.entry(id).or_insert_with(|| Worker::new(changes));
        worker.lease_ends = now + self.policy.lease;
        worker
    }

    fn join(&mut self, id: WorkerId, slots: u32, holding: &[Grant], held: Vec<u32>, now: Duration) {
        let worker = self.enlist(id, now);
        (worker.slots, worker.connected, worker.draining) = (slots, true, false);
        worker.holds.clear();
        worker.holds.extend(held.into_iter().map(|change| change as usize));
        self.lose_all_but(id, holding, now);
        for &grant in holding {
            if self.is_concluded(grant.job) {
                self.actions.push(Action::Cancel { worker: id, grant });
            } else if !self.errored.contains_key(&grant.job) {
                // A restarted worker delivers what its earlier process held.
                self.detach(grant);
                self.attach(id, grant);
            }
        }
    }

    /// Whether the job has a result that nothing will replace.
    fn is_concluded(&self, job: Job) -> bool {
        !self.queue.open.contains_key(&job)
            && !self.errored.contains_key(&job)
            && (!self.pairs.covers(job) || self.pairs.is_done(job))
    }

    fn attach(&mut self, id: WorkerId, grant: Grant) {
        let Some(worker) = self.fleet.get_mut(&id) else { return };
        worker.running.insert(grant);
        worker.holds.insert(grant.job.change as usize);
        self.queue.open.entry(grant.job).or_default().running.push((id, grant.attempt));
        self.lanes_running += usize::from(grant.job.kind == JobKind::Lane);
    }

    /// Takes the attempt from its worker, and tells whether it had one.
    fn detach(&mut self, grant: Grant) -> bool {
        let Some(open) = self.queue.open.get_mut(&grant.job) else { return false };
        let Some(at) = open.running.iter().position(|&(_, attempt)| attempt == grant.attempt)
        else {
            return false;
        };
        let (id, _) = open.running.swap_remove(at);
        self.fleet.entry(id).and_modify(|worker| _ = worker.running.remove(&grant));
        self.lanes_running -= usize::from(grant.job.kind == JobKind::Lane);
        true
    }
}
