//! Notices that an arm's jobs all fail alike, so that the run stops before it spends more.

use std::collections::BTreeMap;

use trial::FailureKind;

use super::fleet::{Fleet, WorkerId};
use crate::job::{Grant, Job, JobKind};

#[derive(Default)]
pub(super) struct Breaker {
    tallies: BTreeMap<(JobKind, u8), Tally>,
}

#[derive(Default)]
struct Tally {
    ever_succeeded: bool,
    /// The latest failure, and each worker's count of such failures since the last other ending.
    alike: Option<(Grant, FailureKind, BTreeMap<WorkerId, usize>)>,
}

impl Breaker {
    pub fn succeeded(&mut self, job: Job) {
        self.tallies.insert((job.kind, job.arm), Tally { ever_succeeded: true, alike: None });
    }

    pub fn failed(&mut self, grant: Grant, kind: FailureKind, worker: WorkerId) {
        let tally = self.tallies.entry((grant.job.kind, grant.job.arm)).or_default();
        let earlier = tally.alike.take().filter(|&(_, earlier, _)| earlier == kind);
        let mut counts = earlier.map(|(_, _, counts)| counts).unwrap_or_default();
        *counts.entry(worker).or_default() += 1;
        tally.alike = Some((grant, kind, counts));
    }

    /// Forgets the failures that turned out to be a worker's own.
    pub fn blame(&mut self, worker: WorkerId) {
        for (_, _, counts) in self.tallies.values_mut().filter_map(|tally| tally.alike.as_mut()) {
            counts.remove(&worker);
        }
    }

    /// A failure that stands for the rest, once going on would be a waste.
    pub fn tripped(&self, fleet: &Fleet) -> Option<Grant> {
        self.tallies.iter().find_map(|(&(job_kind, arm), tally)| {
            let (grant, kind, counts) = tally.alike.as_ref()?;
            // A key can be revoked, and credit spent, after any number of successes.
            let account = matches!(kind, FailureKind::Authentication | FailureKind::Quota);
            let enough = match (account, kind.is_final()) {
                (true, _) => 3,
                (false, false) => 5,
                (false, true) => 10,
            };
            let failures: usize = counts.values().sum();
            if failures < enough || (tally.ever_succeeded && !account) {
                return None;
            }
            // Failures come back sooner than successes, so what still runs may yet succeed.
            let running = fleet.values().flat_map(|worker| &worker.running);
            let undecided = running.filter(|g| (g.job.kind, g.job.arm) == (job_kind, arm)).count();
            // A healthy worker may be idle just now, between one job and the next.
            let everywhere = fleet.iter().all(|(id, worker)| {
                let is_out = worker.running.is_empty() && !worker.is_healthy();
                counts.contains_key(id) || is_out || worker.is_set_aside()
            });
            let outnumbered = failures > undecided;
            let tripped =
                if everywhere { account || outnumbered } else { outnumbered && counts.len() >= 3 };
            tripped.then_some(*grant)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AttemptId, scheduler::Worker};

    #[test]
    fn an_idle_worker_that_can_take_the_jobs_keeps_the_run_going() {
        let (broken, idle) = (WorkerId(0), WorkerId(1));
        let mut fleet = Fleet::from([broken, idle].map(|id| (id, Worker::new(5))));
        let mut breaker = Breaker::default();
        for change in 0..5 {
            let grant = Grant { job: Job::lane(change, 0, 1), attempt: AttemptId(change.into()) };
            breaker.failed(grant, FailureKind::Setup, broken);
        }
        assert!(breaker.tripped(&fleet).is_some());
        fleet.entry(idle).and_modify(|worker| worker.connected = true);
        assert_eq!(breaker.tripped(&fleet), None);
    }
}
