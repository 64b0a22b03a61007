//! Schedules jobs, journals their results and serves workers.
