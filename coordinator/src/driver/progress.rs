//! Snapshots of a run's progress, with the time left.

use std::time::{Duration, Instant};

use trial::{Observed, Progress, RunState, WorkerProgress, WorkerState};

use super::peers::Peers;
use crate::{journal::Spend, scheduler::Scheduler, work::Work};

const INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Meter {
    pilot: bool,
    unconfined: bool,
    started: Instant,
    last_read: Option<Instant>,
    /// When lanes began to run, and how many were done by then.
    working_since: (Instant, u64),
}

impl Meter {
    pub fn new(scheduler: &Scheduler, work: &impl Work) -> Self {
        let started = Instant::now();
        Self {
            pilot: work.is_pilot(),
            unconfined: !work.setup().confined,
            started,
            last_read: None,
            working_since: (started, scheduler.progress().lanes_done),
        }
    }

    /// A snapshot, unless the last one is recent.
    pub fn read(
        &mut self,
        scheduler: &Scheduler,
        peers: &Peers,
        spend: Spend,
        finished: bool,
    ) -> Option<Progress> {
        if !finished && self.last_read.is_some_and(|last| last.elapsed() < INTERVAL) {
            return None;
        }
        self.last_read = Some(Instant::now());
        let counts = scheduler.progress();
        let (since, done_before) = self.working_since;
        let done_since = counts.lanes_done.saturating_sub(done_before);
        if done_since == 0 && counts.jobs_running == 0 {
            self.working_since.0 = Instant::now();
        }
        let left = u128::from(counts.lanes_total - counts.lanes_done);
        let time_left_ms = (since.elapsed().as_millis() * left).checked_div(done_since.into());

        let workers = scheduler.workers().filter(|(_, worker)| worker.connected);
        let workers = workers.map(|(id, worker)| WorkerProgress {
            name: peers.name(id).to_owned(),
            state: match (worker.is_set_aside(), worker.draining) {
                (true, _) => WorkerState::SetAside,
                (false, true) => WorkerState::Draining,
                (false, false) => WorkerState::Active,
            },
            slots: worker.slots,
            running: worker.slots.min(worker.running.len().try_into().unwrap_or(u32::MAX)),
            done: worker.done,
            failed: worker.failed,
        });
        Some(Progress {
            state: if finished { RunState::Finished } else { counts.state },
            pilot: self.pilot,
            unconfined: self.unconfined,
            tokens: Observed(spend.tokens),
            cost_usd: Observed(spend.cost_usd),
            elapsed_s: self.started.elapsed().as_secs(),
            time_left_s: Observed(time_left_ms.and_then(|ms| ms.div_ceil(1000).try_into().ok())),
            workers: workers.collect(),
            ..counts
        })
    }
}
