//! The one owner of a run's state. It feeds the scheduler, journals what the scheduler decides,
//! and only after the commit tells the workers.

mod peers;
mod progress;

use std::{
    collections::HashMap,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use proto::from_coordinator::Message as Order;
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tonic::Status;
use trial::{CommitId, Digest, Progress};

pub(crate) use self::peers::{ConnectionId, Outbox};
use self::{peers::Peers, progress::Meter};
use crate::{
    Budget, Conclusion, Options,
    error::Result,
    job::{Grant, JobKind},
    journal::{AttemptState, Journal, Product, Spend},
    outcome::{self, Checked},
    scheduler::{Action, Ending, Event, Finish, Scheduler, WorkerId},
    work::Work,
};

const TICK: Duration = Duration::from_millis(50);

/// The most that the run's clock moves in one step. A coordinator that was itself frozen must
/// hear from its workers before it holds their silence against them.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// The most messages to share one commit.
const BATCH: usize = 4096;

pub(crate) enum Message {
    Hello { connection: ConnectionId, hello: proto::Hello, outbox: Outbox },
    Heard(ConnectionId),
    Drain(ConnectionId),
    Closed(ConnectionId),
    Delivered(ConnectionId, Box<Delivered>),
    Blob(Digest, oneshot::Sender<Option<Vec<u8>>>),
    Stop,
}

pub(crate) struct Delivered {
    pub grant: proto::Grant,
    pub outcome: Result<proto::Outcome, String>,
    /// Its share of the memory for outcomes that are not yet journaled.
    pub _memory: OwnedSemaphorePermit,
}

pub(crate) struct Driver<W> {
    pub work: W,
    pub journal: Journal,
    scheduler: Scheduler,
    peers: Peers,
    budget: Budget,
    spend: Spend,
    changes_by_base: HashMap<CommitId, Vec<u32>>,
    /// What to tell workers once the journal is committed.
    orders: Vec<(WorkerId, Order)>,
    now: Duration,
}

impl<W: Work> Driver<W> {
    /// Picks the run up from its journal.
    pub fn new(work: W, journal: Journal, options: &Options) -> Result<Self> {
        let mut changes_by_base = HashMap::<_, Vec<u32>>::new();
        for (base, change) in work.bases().into_iter().zip(0..) {
            changes_by_base.entry(base).or_default().push(change);
        }
        let mut driver = Self {
            scheduler: Scheduler::new(work.shape(), options.policy, journal.next_attempt()?),
            spend: journal.spend()?,
            work,
            journal,
            peers: Peers::default(),
            budget: options.budget,
            changes_by_base,
            orders: Vec::new(),
            now: Duration::ZERO,
        };
        driver.restore(options.remote_workers)?;
        driver.journal.commit()?;
        Ok(driver)
    }

    pub fn run(
        &mut self,
        inbox: &Receiver<Message>,
        progress: &watch::Sender<Progress>,
    ) -> Result<Conclusion> {
        let mut meter = Meter::new(&self.scheduler, &self.work);
        let mut last_step = Instant::now();
        let mut stopped = false;
        loop {
            self.now +=
                std::mem::replace(&mut last_step, Instant::now()).elapsed().min(LONGEST_STEP);
            if self.budget.is_spent(self.spend) {
                self.handle(Event::WindDown)?;
            }
            if !stopped {
                let actions = self.scheduler.advance(self.now);
                self.carry_out(actions)?;
            }
            self.journal.commit()?;
            for (worker, order) in self.orders.drain(..) {
                self.peers.send(worker, order);
            }

            let conclusion = match self.scheduler.finish() {
                Some(Finish::Complete) => Some(Conclusion::Complete),
                Some(Finish::WoundDown) if self.budget.is_spent(self.spend) => {
                    Some(Conclusion::BudgetSpent)
                }
                Some(Finish::WoundDown) => Some(Conclusion::Stopped),
                Some(Finish::Halted(grant)) => {
                    Some(Conclusion::Halted(self.journal.error(grant.attempt)?.unwrap_or_default()))
                }
                None => stopped.then_some(Conclusion::Stopped),
            };
            if let Some(snapshot) =
                meter.read(&self.scheduler, &self.peers, self.spend, conclusion.is_some())
            {
                progress.send_replace(snapshot);
            }
            if let Some(conclusion) = conclusion {
                // After an interruption, workers go on with their lanes for the resumed run.
                self.peers.close_all(conclusion != Conclusion::Stopped);
                return Ok(conclusion);
            }

            stopped |= self.gather(inbox)?;
        }
    }

    /// Takes in the messages that are to share the next commit, and tells whether one said to stop.
    fn gather(&mut self, inbox: &Receiver<Message>) -> Result<bool> {
        let began = Instant::now();
        let mut deadline = began + TICK;
        let mut stopped = false;
        for _ in 0..BATCH {
            let message =
                match inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                    Ok(message) => message,
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return Ok(true),
                };
            // While workers have jobs waiting, a sync can wait too, and then serves many.
            deadline = began + self.scheduler.slack();
            stopped |= matches!(message, Message::Stop);
            self.receive(message)?;
        }
        Ok(stopped)
    }

    fn restore(&mut self, remote_workers: bool) -> Result<()> {
        let mut unlocked = Vec::new();
        self.journal.withdraw_errors()?;
        self.journal.results(|job, failure| {
            _ = self.scheduler.handle(Event::Known { job, failure }, Duration::ZERO);
            if job.kind == JobKind::Lane && failure.is_none() {
                unlocked.extend(self.work.succeeded(job, &self.journal)?);
            }
            Ok(())
        })?;
        for (grant, session, name) in self.journal.outstanding()? {
            if remote_workers {
                let worker = self.peers.enrol(session, name);
                self.handle(Event::Outstanding { worker, grant })?;
            } else {
                self.journal.set_state(grant.attempt, AttemptState::Lost)?;
            }
        }
        self.handle_all(unlocked)?;
        let events = self.work.started(&self.journal)?;
        self.handle_all(events)
    }

    fn receive(&mut self, message: Message) -> Result<()> {
        let (connection, event): (_, fn(WorkerId) -> Event) = match message {
            Message::Hello { connection, hello, outbox } => {
                return self.greet(connection, hello, outbox);
            }
            Message::Delivered(connection, delivered) => {
                return self.take_delivery(connection, *delivered);
            }
            Message::Blob(digest, reply) => {
                _ = reply.send(self.journal.blob(digest)?);
                return Ok(());
            }
            Message::Stop => return Ok(()),
            Message::Heard(connection) => (self.peers.at(connection), Event::Heard),
            Message::Drain(connection) => (self.peers.at(connection), Event::Draining),
            Message::Closed(connection) => (self.peers.disconnect(connection), Event::Disconnected),
        };
        connection.map_or(Ok(()), |worker| self.handle(event(worker)))
    }

    fn greet(
        &mut self,
        connection: ConnectionId,
        hello: proto::Hello,
        outbox: Outbox,
    ) -> Result<()> {
        match self.work.admit(&hello.agent_versions, &self.journal)? {
            Ok(events) => self.handle_all(events)?,
            Err(reason) => {
                tracing::warn!(worker = hello.name, reason, "turned a worker away");
                _ = outbox.send(Err(Status::failed_precondition(reason)));
                return Ok(());
            }
        }
        let mut holding = Vec::new();
        for grant in hello.holding.into_iter().filter_map(Grant::from_wire) {
            if self.journal.awaits(grant)? == Some(true) {
                self.journal.set_state(grant.attempt, AttemptState::Open)?;
                holding.push(grant);
            }
        }
        let bases =
            hello.bases.iter().filter_map(|base| self.changes_by_base.get(&base.parse().ok()?));
        let changes_held = bases.flatten().copied().collect();
        let worker = self.peers.enrol(hello.session, hello.name);
        self.peers.connect(worker, connection, outbox);
        // Orders made for its last connection are settled by what it says it holds.
        self.orders.retain(|&(to, _)| to != worker);
        self.handle(Event::Joined { worker, slots: hello.slots, holding, changes_held })?;
        if hello.draining { self.handle(Event::Draining(worker)) } else { Ok(()) }
    }

    fn take_delivery(&mut self, connection: ConnectionId, delivered: Delivered) -> Result<()> {
        let Some(worker) = self.peers.at(connection) else { return Ok(()) };
        self.handle(Event::Heard(worker))?;
        let grant = Grant::from_wire(delivered.grant);
        let awaited = grant.map(|grant| self.journal.awaits(grant)).transpose()?.flatten();
        let refusal = match grant.zip(awaited) {
            None => Some("no such attempt was granted".to_owned()),
            Some((_, false)) => None,
            Some((grant, true)) => {
                let (kind, name) = (grant.job.kind, self.peers.name(worker));
                let checked =
                    delivered.outcome.and_then(|outcome| Checked::new(outcome, kind, name));
                let refusal = checked.as_ref().err().cloned();
                let checked =
                    checked.unwrap_or_else(|reason| Checked::refused(&reason, kind, name));
                self.record(worker, grant, checked)?;
                refusal
            }
        };
        if let Some(reason) = &refusal {
            tracing::warn!(worker = self.peers.name(worker), reason, "refused an outcome");
        }
        self.orders.push((
            worker,
            Order::Receipt(proto::Receipt { grant: Some(delivered.grant), refusal }),
        ));
        Ok(())
    }

    fn record(&mut self, worker: WorkerId, grant: Grant, checked: Checked) -> Result<()> {
        use proto::outcome::Product as Wire;
        let Checked { ending, started, attempt, product } = checked;
        if let (Ending::Failed(kind), Some(error)) = (ending, &attempt.error) {
            let job = grant.job.kind.name();
            tracing::info!(worker = attempt.worker, job, %kind, error, "an attempt failed");
        }
        let product = match product {
            Some(Wire::Answer(answer)) => {
                self.work.lane(grant.job, answer, &attempt, &self.journal)?
            }
            Some(Wire::Context(context)) => Some(Product::Context(context.parts)),
            Some(Wire::Checks(results)) => Some(Product::Checks(outcome::checks(results))),
            None => None,
        };
        if started {
            self.journal.end(grant.attempt, &attempt, product.as_ref())?;
            self.spend.add(&attempt);
        } else {
            self.journal.set_state(grant.attempt, AttemptState::Unstarted)?;
        }
        self.handle(Event::Ended { worker, grant, ending })
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        let actions = self.scheduler.handle(event, self.now);
        self.carry_out(actions)
    }

    fn handle_all(&mut self, events: Vec<Event>) -> Result<()> {
        events.into_iter().try_for_each(|event| self.handle(event))
    }

    fn carry_out(&mut self, actions: Vec<Action>) -> Result<()> {
        for action in actions {
            match action {
                Action::Grant { worker, grant } => {
                    self.journal.grant(
                        grant,
                        self.peers.session(worker),
                        self.peers.name(worker),
                    )?;
                    let task = Some(self.work.task(grant.job, &self.journal)?);
                    let assignment = proto::Assignment { grant: Some(grant.to_wire()), task };
                    self.orders.push((worker, Order::Assignment(assignment)));
                }
                Action::Lose(grant) => self.journal.set_state(grant.attempt, AttemptState::Lost)?,
                Action::Settle { grant, failure } => {
                    self.journal.settle(grant, failure)?;
                    if failure.is_none() {
                        let events = self.work.succeeded(grant.job, &self.journal)?;
                        self.handle_all(events)?;
                    }
                }
                Action::Reopen(job) => self.journal.reopen(job)?,
                Action::Cancel { worker, grant } => {
                    self.orders.push((worker, Order::Cancel(grant.to_wire())));
                }
                Action::Evict(worker) => self.peers.evict(worker),
                Action::SetAside(worker) => tracing::warn!(
                    worker = self.peers.name(worker),
                    "set a worker aside: its jobs fail while others' succeed"
                ),
            }
        }
        Ok(())
    }
}
