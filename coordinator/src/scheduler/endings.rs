//! What follows from an attempt's end: a result, a retry, or blame for its worker.

use std::time::Duration;

use trial::FailureKind;

use super::{Action, Ending, Line, Scheduler, WorkerId, pace::Cut, policy::Strikes};
use crate::job::{Grant, Job, JobKind};

/// How often one job's failure can be blamed on a worker, so that every run ends.
const MOST_PARDONS: u8 = 3;

impl Scheduler {
    pub(super) fn end(&mut self, worker: WorkerId, grant: Grant, ending: Ending, now: Duration) {
        let lanes_running = self.lanes_running;
        let awaited = self.detach(grant);
        let job = grant.job;
        match ending {
            Ending::Sound { wall } => {
                self.settle_unless_concluded(grant, None);
                self.note_success(worker, job, wall);
            }
            Ending::Failed(kind) if job.is_ended_by(kind) => {
                self.settle_unless_concluded(grant, Some(kind));
                self.breaker.failed(grant, kind, worker);
                self.note_failure(worker, job);
            }
            // The attempt was given up for lost, and its job has moved on.
            _ if !awaited => {}
            Ending::Returned => self.requeue(job, Line::of(job), now),
            Ending::Failed(kind) => {
                let blamed = self.fleet.get(&worker).is_some_and(super::Worker::is_set_aside);
                self.note_failure(worker, job);
                if !(blamed && self.pardon(job, now)) {
                    if matches!(kind, FailureKind::RateLimit | FailureKind::Server) {
                        let cut =
                            Cut { failed: grant.attempt, next: self.next_attempt, lanes_running };
                        self.pace.pushed_back(cut, self.policy.retry_delay, now);
                    }
                    self.fail(worker, grant, kind, now);
                }
            }
        }
        self.set_aside_the_failing(now);
    }

    /// Gives up the worker's attempts, other than those that it says it holds.
    pub(super) fn lose_all_but(&mut self, worker: WorkerId, holding: &[Grant], now: Duration) {
        let mut lost = self.fleet[&worker].running.clone();
        for grant in holding {
            lost.remove(grant);
        }
        for grant in lost {
            self.detach(grant);
            self.actions.push(Action::Lose(grant));
            self.fail(worker, grant, FailureKind::WorkerLost, now);
        }
    }

    /// Settles each job that waits for a retry with its last failure, so that a halted run's
    /// report shows the cause.
    pub(super) fn give_up_retries(&mut self) {
        let waiting = self.queue.open.iter().filter(|(_, open)| open.running.is_empty());
        let failed: Vec<_> =
            waiting.filter_map(|(&job, open)| Some((job, open.last_failure?))).collect();
        for (job, (attempt, kind)) in failed {
            self.settle_errored(Grant { job, attempt }, kind);
        }
    }

    /// Notes a result that nothing will replace, and cancels the job's other attempts.
    pub(super) fn conclude(&mut self, job: Job, failure: Option<FailureKind>) {
        let others = self.queue.open.get(&job).map(|open| open.running.clone());
        for (worker, attempt) in others.unwrap_or_default() {
            let grant = Grant { job, attempt };
            self.detach(grant);
            self.actions.push(Action::Cancel { worker, grant });
        }
        self.queue.open.remove(&job);
        self.errored.remove(&job);
        self.pardons.remove(&job);
        self.note_standing(job, true);
        match failure {
            Some(kind) => *self.final_errors.entry(kind).or_default() += 1,
            None => self.breaker.succeeded(job),
        }
        self.checks_done += u64::from(!matches!(job.kind, JobKind::Context | JobKind::Lane));
    }

    fn settle_unless_concluded(&mut self, grant: Grant, failure: Option<FailureKind>) {
        if !self.is_concluded(grant.job) {
            self.actions.push(Action::Settle { grant, failure });
            self.conclude(grant.job, failure);
        }
    }

    /// Tries the job again later, or makes this failure its result.
    fn fail(&mut self, worker: WorkerId, grant: Grant, kind: FailureKind, now: Duration) {
        let open = self.queue.open.entry(grant.job).or_default();
        open.last_failure = Some((grant.attempt, kind));
        open.unfit.extend((kind == FailureKind::Setup).then_some(worker));
        let wait = open.strikes.add(kind, &self.policy);
        if !open.running.is_empty() {
            return;
        }
        // A machine that can't set a job up is seldom mended by waiting.
        if wait.is_none() || kind == FailureKind::Setup {
            self.breaker.failed(grant, kind, worker);
        }
        match wait {
            Some(wait) => {
                *self.retries.entry(kind).or_default() += 1;
                self.queue.push(grant.job, Line::of(grant.job), now + wait);
            }
            None => self.settle_errored(grant, kind),
        }
    }

    fn settle_errored(&mut self, grant: Grant, kind: FailureKind) {
        self.queue.open.remove(&grant.job);
        self.errored.insert(grant.job, kind);
        self.note_standing(grant.job, true);
        self.actions.push(Action::Settle { grant, failure: Some(kind) });
    }

    /// Keeps the pairs' view of a job in step: whether it has a result.
    fn note_standing(&mut self, job: Job, settled: bool) {
        if job.kind == JobKind::Context {
            let failed = |&arm: &u8| self.errored.contains_key(&Job::context(job.change, arm));
            let any_failed = self.pairs.shape.context_arms.iter().any(failed);
            self.pairs.set_context(job, settled && !failed(&job.arm), any_failed);
        } else if self.pairs.covers(job) {
            self.pairs.set_lane_settled(job, settled);
        }
    }

    fn requeue(&mut self, job: Job, line: Line, now: Duration) {
        if self.queue.open.get(&job).is_none_or(|open| open.running.is_empty()) {
            self.queue.push(job, line, now);
        }
    }

    fn note_success(&mut self, id: WorkerId, job: Job, wall: Duration) {
        // A worker that makes contexts, or runs checks, may still be unable to call an agent.
        if job.kind == self.pairs.shape.kind {
            self.successes += 1;
            self.fleet.entry(id).and_modify(super::Worker::succeeded);
            let slots = || self.fleet.values().map(|worker| worker.slots as usize).sum();
            self.pace.succeeded(job.arm, wall, slots);
        }
    }

    fn note_failure(&mut self, id: WorkerId, job: Job) {
        let Some(worker) = self.fleet.get_mut(&id) else { return };
        worker.failed += 1;
        let confirms_another = worker.is_proven() && self.pardons.contains_key(&job);
        if !worker.is_set_aside() && !confirms_another {
            if worker.streak.is_empty() {
                worker.streak_began = self.successes;
            }
            worker.streak.push(job);
        }
    }

    /// Sets aside each worker whose jobs all failed while another's succeeded.
    fn set_aside_the_failing(&mut self, now: Duration) {
        let failing = self.workers().filter(|(_, worker)| {
            let others_succeeded =
                self.successes > worker.streak_began || (worker.done == 0 && self.successes > 0);
            worker.is_in_doubt() && !worker.is_set_aside() && others_succeeded
        });
        for id in failing.map(|(id, _)| id).collect::<Vec<_>>() {
            self.actions.push(Action::SetAside(id));
            self.breaker.blame(id);
            let blamed = self.fleet.get_mut(&id).map(|worker| worker.set_aside(now));
            let mut blamed = blamed.unwrap_or_default();
            blamed.sort_unstable();
            blamed.dedup();
            for job in blamed {
                self.pardon(job, now);
            }
        }
    }

    /// Gives a job a fresh start, as its failure was its worker's fault.
    fn pardon(&mut self, job: Job, now: Duration) -> bool {
        if self.is_concluded(job) || self.pardons.get(&job) == Some(&MOST_PARDONS) {
            return false;
        }
        *self.pardons.entry(job).or_default() += 1;
        if self.errored.remove(&job).is_some() {
            self.actions.push(Action::Reopen(job));
            self.note_standing(job, false);
        }
        self.queue.open.entry(job).or_default().strikes = Strikes::default();
        self.requeue(job, Line::SecondOpinion, now);
        true
    }
}
