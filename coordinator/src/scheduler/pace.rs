//! How fast lanes are handed out: slower after rate limits, ahead of free slots for quick lanes.

use std::time::Duration;

use super::policy::doubled;
use crate::job::AttemptId;

/// The work to keep waiting at each slot: about a journal commit and a round trip.
const LEAD: Duration = Duration::from_millis(100);
const MOST_AHEAD: u32 = 64;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

pub(super) struct Pace {
    /// Twice the most lanes that may run at once, so that a success adds half a lane.
    double_window: Option<usize>,
    /// Attempts before this one began before the last cut, so their failures are old news.
    cut_at: AttemptId,
    /// Cuts since the last success that found the window at its floor.
    pauses: u32,
    paused_until: Duration,
    /// A decaying maximum of each arm's lane times.
    slowest: Vec<Option<Duration>>,
}

impl Pace {
    pub fn new(arms: u8) -> Self {
        Self {
            double_window: None,
            cut_at: AttemptId(0),
            pauses: 0,
            paused_until: Duration::ZERO,
            slowest: vec![None; arms.into()],
        }
    }

    pub fn admits(&self, lanes_running: usize, now: Duration) -> bool {
        now >= self.paused_until && self.double_window.is_none_or(|w| lanes_running < w / 2)
    }

    pub fn is_slowed(&self) -> bool {
        self.double_window.is_some()
    }

    /// How many jobs may wait for each busy slot. A lane of minutes gains nothing by waiting, and
    /// would start far from its pair, so this is 0 until every arm has shown that it is quick.
    pub fn ahead(&self) -> u32 {
        let slowest = self.slowest.iter().try_fold(Duration::ZERO, |max, &arm| Some(max.max(arm?)));
        slowest.map_or(0, |slowest| {
            let ahead = LEAD.as_micros() / slowest.as_micros().max(1);
            u32::try_from(ahead).map_or(MOST_AHEAD, |ahead| ahead.min(MOST_AHEAD))
        })
    }

    pub fn succeeded(&mut self, arm: u8, wall: Duration, slots: impl FnOnce() -> usize) {
        let slowest = &mut self.slowest[usize::from(arm)];
        *slowest = Some(slowest.map_or(wall, |before| wall.max(before * 3 / 4)));
        self.pauses = 0;
        self.double_window = self.double_window.map(|w| w + 1).filter(|w| w / 2 < slots());
    }

    /// Halves the window; at its floor of one lane, pauses for longer each time.
    pub fn pushed_back(&mut self, cut: Cut, first_pause: Duration, now: Duration) {
        if cut.failed < self.cut_at {
            return;
        }
        self.cut_at = cut.next;
        if self.double_window.is_some_and(|w| w / 2 <= 1) {
            self.paused_until = now + doubled(first_pause, self.pauses, LONGEST_PAUSE);
            self.pauses += 1;
        }
        self.double_window = Some(cut.lanes_running.max(2));
    }
}

/// The model service's refusal of one attempt.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub failed: AttemptId,
    /// The next attempt to be granted.
    pub next: AttemptId,
    /// The failed one included.
    pub lanes_running: usize,
}
