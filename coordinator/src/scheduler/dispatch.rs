//! Handing jobs to the workers that have room.

use std::time::Duration;

use super::{Action, Line, Mode, Scheduler, Worker, WorkerId, queue::Open};
use crate::job::{Grant, Job};

impl Scheduler {
    pub(super) fn dispatch(&mut self, now: Duration) {
        self.queue.wake(now);
        let ahead = self.pace.ahead();
        let any_healthy = self.fleet.values().any(Worker::is_healthy);
        let any_proven = self.fleet.values().any(Worker::is_proven);
        let has_room = |worker: &Worker| worker.has_room(ahead, any_healthy, now);
        let mut hungry: Vec<WorkerId> =
            self.workers().filter(|(_, worker)| has_room(worker)).map(|(id, _)| id).collect();
        // The least loaded first, so that a short queue spreads over the fleet.
        hungry.sort_by_key(|id| {
            let worker = &self.fleet[id];
            worker.running.len() * 1024 / worker.slots as usize
        });

        // A turn is a pair's worth of jobs, so that a pair tends to share a worker and its base.
        while !hungry.is_empty() {
            hungry.retain(|&id| {
                (0..self.pairs.shape.arms).all(|_| {
                    let trusted = self.fleet[&id].is_proven() || !any_proven;
                    let Some(job) = self.next_job(id, trusted, now) else { return false };
                    self.grant(id, job, now);
                    has_room(&self.fleet[&id])
                })
            });
        }
    }

    /// What was begun comes before any new pair, which keeps the open jobs as few as the slots.
    fn next_job(&mut self, id: WorkerId, trusted: bool, now: Duration) -> Option<Job> {
        let admitted = self.pace.admits(self.lanes_running, now);
        let lines = [
            (Line::SecondOpinion, admitted && trusted),
            (Line::Lanes, admitted),
            (Line::Others, true),
        ];
        // A worker that lacks a job's dependencies is soon idle, and would use up its retries.
        let suits = |open: &Open| {
            let is_better =
                |(other, worker): (_, &Worker)| worker.is_healthy() && !open.unfit.contains(other);
            !open.unfit.contains(&id) || !self.fleet.iter().any(is_better)
        };
        loop {
            let mut allowed = lines.iter().filter(|(_, allowed)| *allowed);
            if let Some(job) = allowed.find_map(|&(line, _)| self.queue.pop(line, now, suits)) {
                return Some(job);
            }
            if self.mode != Mode::Running || !admitted {
                return None;
            }
            for job in self.pairs.take(&self.fleet[&id].holds)? {
                if !self.queue.open.contains_key(&job) {
                    self.queue.push(job, Line::of(job), Duration::ZERO);
                }
            }
        }
    }

    fn grant(&mut self, worker: WorkerId, job: Job, now: Duration) {
        let grant = Grant { job, attempt: self.next_attempt };
        self.next_attempt.0 += 1;
        self.attach(worker, grant);
        self.fleet.entry(worker).and_modify(|worker| worker.granted(now));
        self.actions.push(Action::Grant { worker, grant });
    }
}
