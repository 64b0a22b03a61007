//! A coordinator, its journal and its workers, with no I/O. It checks the scheduler's promises at
//! every step.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use coordinator::{
    AttemptId, Grant, Job, JobKind, Shape,
    scheduler::{Action, Ending, Event, Finish, Policy, Scheduler, WorkerId},
};
use trial::FailureKind;

pub const STEP: Duration = Duration::from_secs(1);
pub const SOUND: Ending = Ending::Sound { wall: Duration::from_secs(1) };

/// How many steps an attempt takes on the machine with this index, and how it ends.
pub type Behaviour = Box<dyn FnMut(&Snapshot) -> (u32, Ending)>;

pub struct Snapshot {
    pub job: Job,
    pub machine: usize,
    pub step: u32,
}

pub struct World {
    pub shape: Shape,
    pub policy: Policy,
    /// Whether each sound lane unlocks a Score.
    pub graded: bool,
    pub machines: Vec<Machine>,
    pub step: u32,
    /// Each attempt that a machine began: the step, the machine and the job.
    pub calls: Vec<(u32, usize, Job)>,
    pub set_aside: BTreeSet<usize>,
    pub results: BTreeMap<Job, (AttemptId, Option<FailureKind>)>,
    scheduler: Scheduler,
    behaviour: Behaviour,
    granted: BTreeMap<Grant, (WorkerId, State)>,
    /// The first sound or final outcome of each job to reach the coordinator.
    first_conclusive: BTreeMap<Job, AttemptId>,
    sessions: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Lost,
    Ended,
}

pub struct Machine {
    pub slots: u32,
    /// Nothing passes either way, and no socket closes.
    pub cut_off: bool,
    pub running: BTreeMap<Grant, (u32, Ending)>,
    id: WorkerId,
    connected: bool,
    /// Outcomes on disk, which outlast a crash.
    spool: BTreeMap<Grant, Ending>,
    inbox: VecDeque<Order>,
}

enum Order {
    Assign(Grant),
    Cancel(Grant),
    Receipt(Grant),
}

pub fn shape(changes: u32, arms: u8, repeats: u32) -> Shape {
    Shape { kind: JobKind::Lane, changes, arms, repeats, context_arms: vec![1], seed: "s".into() }
}

impl World {
    pub fn new(
        shape: Shape,
        policy: Policy,
        behaviour: impl FnMut(&Snapshot) -> (u32, Ending) + 'static,
    ) -> Self {
        Self {
            scheduler: Scheduler::new(shape.clone(), policy, AttemptId(1)),
            shape,
            policy,
            graded: false,
            machines: Vec::new(),
            step: 0,
            calls: Vec::new(),
            set_aside: BTreeSet::new(),
            results: BTreeMap::new(),
            behaviour: Box::new(behaviour),
            granted: BTreeMap::new(),
            first_conclusive: BTreeMap::new(),
            sessions: 0,
        }
    }

    pub fn with_machines(mut self, slots: &[u32]) -> Self {
        for &slots in slots {
            self.sessions += 1;
            self.machines.push(Machine {
                slots,
                cut_off: false,
                running: BTreeMap::new(),
                id: WorkerId(self.sessions),
                connected: false,
                spool: BTreeMap::new(),
                inbox: VecDeque::new(),
            });
        }
        self
    }

    /// Runs to the end, with `meddle` before each step.
    pub fn run(&mut self, mut meddle: impl FnMut(&mut Self)) -> Finish {
        loop {
            meddle(self);
            self.step();
            if let Some(finish) = self.scheduler.finish() {
                return finish;
            }
            assert!(self.step < 100_000, "the run does not end");
        }
    }

    pub fn step(&mut self) {
        self.step += 1;
        for at in 0..self.machines.len() {
            self.step_machine(at);
        }
        let actions = self.scheduler.advance(STEP * self.step);
        self.carry_out(actions);
    }

    /// The socket closes, and whatever was on its way is lost.
    pub fn disconnect(&mut self, at: usize) {
        let id = self.machines[at].hang_up();
        self.tell(Event::Disconnected(id));
    }

    /// The process dies with its jobs, and a new one starts on the same disk.
    pub fn crash(&mut self, at: usize) {
        self.disconnect(at);
        self.sessions += 1;
        self.machines[at].id = WorkerId(self.sessions);
        self.machines[at].running.clear();
    }

    /// The coordinator dies, and is resumed from its journal.
    pub fn restart(&mut self) {
        for machine in &mut self.machines {
            machine.hang_up();
        }
        let next = self.granted.keys().map(|grant| grant.attempt.0).max().unwrap_or(0) + 1;
        self.scheduler = Scheduler::new(self.shape.clone(), self.policy, AttemptId(next));
        self.results.retain(|job, (_, failure)| failure.is_none_or(|kind| job.is_ended_by(kind)));
        for (job, (_, failure)) in self.results.clone() {
            self.tell(Event::Known { job, failure });
        }
        for (grant, (worker, state)) in self.granted.clone() {
            if state == State::Open && !self.results.contains_key(&grant.job) {
                self.tell(Event::Outstanding { worker, grant });
            }
        }
        for (job, (_, failure)) in self.results.clone() {
            self.unlock(job, failure);
        }
    }

    pub fn tell(&mut self, event: Event) {
        let actions = self.scheduler.handle(event, STEP * self.step);
        self.carry_out(actions);
    }

    pub fn lanes(&self) -> impl Iterator<Item = (Job, Option<FailureKind>)> {
        let results = self.results.iter().map(|(&job, &(_, failure))| (job, failure));
        results.filter(|(job, _)| job.kind == JobKind::Lane)
    }

    pub fn lane_calls(&self) -> impl Iterator<Item = (u32, usize, Job)> {
        self.calls.iter().copied().filter(|(.., job)| job.kind == JobKind::Lane)
    }

    /// Asserts that every lane has its one result, as has all that follows from it.
    pub fn assert_complete(&self) {
        assert_eq!(self.lanes().count() as u64, self.shape.lanes());
        assert_eq!(self.scheduler.progress().lanes_done, self.shape.lanes());
        for (job, attempt) in &self.first_conclusive {
            assert_eq!(self.results[job].0, *attempt, "the first sound result of {job:?} wins");
        }
        for (lane, failure) in self.lanes() {
            let scored = self.results.contains_key(&lane.with_kind(JobKind::Score));
            assert_eq!(scored, self.graded && failure.is_none(), "{lane:?}");
        }
    }

    fn step_machine(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        let step = self.step;
        let ended = machine.running.extract_if(.., |_, (ends, _)| *ends <= step);
        machine.spool.extend(ended.map(|(grant, (_, ending))| (grant, ending)));
        if machine.cut_off {
            return;
        }
        let (worker, slots) = (machine.id, machine.slots);
        if !std::mem::replace(&mut machine.connected, true) {
            let mut holding: Vec<_> =
                machine.running.keys().chain(machine.spool.keys()).copied().collect();
            holding.retain(|grant| self.granted[grant].1 != State::Ended);
            for grant in &holding {
                self.granted.entry(*grant).and_modify(|(_, state)| *state = State::Open);
            }
            self.tell(Event::Joined { worker, slots, holding, changes_held: Vec::new() });
        }
        self.tell(Event::Heard(worker));
        while let Some(order) = self.machines[at].inbox.pop_front() {
            let machine = &mut self.machines[at];
            match order {
                Order::Assign(grant) => {
                    let (steps, ending) =
                        (self.behaviour)(&Snapshot { job: grant.job, machine: at, step });
                    machine.running.insert(grant, (step + steps, ending));
                    self.calls.push((step, at, grant.job));
                }
                Order::Cancel(grant) => {
                    machine
                        .spool
                        .extend(machine.running.remove(&grant).map(|_| (grant, Ending::Returned)));
                }
                Order::Receipt(grant) => _ = machine.spool.remove(&grant),
            }
        }
        // Whatever has no receipt yet is sent again, so a lost receipt makes a duplicate.
        for (grant, ending) in self.machines[at].spool.clone() {
            self.machines[at].inbox.push_back(Order::Receipt(grant));
            if self
                .granted
                .insert(grant, (worker, State::Ended))
                .is_some_and(|(_, was)| was != State::Ended)
            {
                let conclusive = match ending {
                    Ending::Sound { .. } => true,
                    Ending::Failed(kind) => grant.job.is_ended_by(kind),
                    Ending::Returned => false,
                };
                if conclusive {
                    self.first_conclusive.entry(grant.job).or_insert(grant.attempt);
                }
                self.tell(Event::Ended { worker, grant, ending });
            }
        }
    }

    fn carry_out(&mut self, actions: Vec<Action>) {
        for action in actions {
            match action {
                Action::Grant { worker, grant } => {
                    let job = grant.job;
                    assert!(!self.results.contains_key(&job), "{job:?} has a result");
                    for &arm in self.shape.context_arms.iter().filter(|_| job.kind == JobKind::Lane)
                    {
                        assert_eq!(self.results[&Job::context(job.change, arm)].1, None);
                    }
                    assert!(self.granted.insert(grant, (worker, State::Open)).is_none());
                    self.send(worker, Order::Assign(grant));
                }
                Action::Lose(grant) => {
                    _ = self.granted.entry(grant).and_modify(|(_, state)| *state = State::Lost);
                }
                Action::Settle { grant, failure } => {
                    assert!(self.granted.contains_key(&grant));
                    self.withdraw(grant.job);
                    self.results.insert(grant.job, (grant.attempt, failure));
                    self.unlock(grant.job, failure);
                }
                Action::Reopen(job) => self.withdraw(job),
                Action::Cancel { worker, grant } => self.send(worker, Order::Cancel(grant)),
                Action::Evict(worker) => {
                    self.machines
                        .iter_mut()
                        .filter(|m| m.id == worker)
                        .for_each(|m| _ = m.hang_up());
                }
                Action::SetAside(worker) => {
                    self.set_aside.extend(self.machines.iter().position(|m| m.id == worker));
                }
            }
        }
    }

    fn withdraw(&mut self, job: Job) {
        if let Some((_, failure)) = self.results.remove(&job) {
            assert!(
                failure.is_some_and(|kind| !job.is_ended_by(kind)),
                "{job:?} lost a lasting result"
            );
        }
    }

    fn unlock(&mut self, job: Job, failure: Option<FailureKind>) {
        let score = job.with_kind(JobKind::Score);
        if self.graded
            && job.kind == JobKind::Lane
            && failure.is_none()
            && !self.results.contains_key(&score)
        {
            self.tell(Event::Unlocked(score));
        }
    }

    fn send(&mut self, worker: WorkerId, order: Order) {
        if let Some(machine) = self.machines.iter_mut().find(|m| m.id == worker && m.connected) {
            machine.inbox.push_back(order);
        }
    }
}

impl Machine {
    fn hang_up(&mut self) -> WorkerId {
        self.connected = false;
        self.inbox.clear();
        self.id
    }
}
