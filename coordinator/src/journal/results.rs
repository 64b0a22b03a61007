//! The journal's one result for each job.

use std::ops::RangeInclusive;

use rusqlite::Row;
use trial::{
    FailureKind, Observed,
    report::{Attempt, RawLane},
};

use super::{AttemptState, Journal, Product, job, json};
use crate::{
    error::{Error, Result},
    job::{Grant, Job},
};

/// A job's result.
#[derive(Debug)]
pub struct Settled {
    /// The attempt that counts. A lane of an earlier report has none here.
    pub attempt: Option<Attempt>,
    pub failure: Option<FailureKind>,
    pub product: Option<Product>,
}

/// All that is known of one job.
#[derive(Debug)]
pub struct History {
    pub job: Job,
    pub attempts: Vec<Attempt>,
    pub result: Option<Settled>,
}

impl Settled {
    /// Why the job failed, if it did.
    pub fn error(&self) -> Option<&str> {
        match (&self.attempt, &self.product) {
            (Some(attempt), _) => attempt.error.as_deref(),
            (None, Some(Product::Lane(lane))) => lane.error.as_deref(),
            (None, _) => None,
        }
    }
}

impl Journal {
    pub(crate) fn settle(&self, grant: Grant, failure: Option<FailureKind>) -> Result<()> {
        self.put_result(grant.job, grant.attempt.0.cast_signed(), failure)
    }

    pub(crate) fn reopen(&self, job: Job) -> Result<()> {
        self.execute("DELETE FROM results WHERE job = ?", [job.key().cast_signed()])
    }

    /// Withdraws each errored result that is not final, so that its job runs again.
    pub(crate) fn withdraw_errors(&self) -> Result<()> {
        let mut withdrawn = Vec::new();
        self.each("SELECT job, failure FROM results WHERE failure IS NOT NULL", [], |row| {
            let job = job(row, 0)?;
            withdrawn.extend(failure(row, 1)?.filter(|&kind| !job.is_ended_by(kind)).map(|_| job));
            Ok(())
        })?;
        withdrawn.into_iter().try_for_each(|job| self.reopen(job))
    }

    /// Visits each job that has a result.
    pub(crate) fn results(
        &self,
        mut visit: impl FnMut(Job, Option<FailureKind>) -> Result<()>,
    ) -> Result<()> {
        self.each("SELECT job, failure FROM results", [], |row| {
            visit(job(row, 0)?, failure(row, 1)?)
        })
    }

    pub fn has_result(&self, job: Job) -> Result<bool> {
        let sql = "SELECT 1 FROM results WHERE job = ?";
        Ok(self.find(sql, [job.key().cast_signed()], |_| Ok(()))?.is_some())
    }

    pub fn result(&self, job: Job) -> Result<Option<Settled>> {
        let mut found = None;
        self.histories(job.key()..=job.key(), |history| {
            found = history.result;
            Ok(())
        })?;
        Ok(found)
    }

    /// Reads the results in the order of the file. A report takes them in another, and a disk serves
    /// that many times slower once the kernel has let their pages go.
    pub(crate) fn read_ahead(&self) -> Result<()> {
        self.find("SELECT count(*) FROM products", [], |_| Ok(())).map(drop)
    }

    /// Visits, in order, each job with a key in `keys` that was ever granted.
    pub fn histories(
        &self,
        keys: RangeInclusive<u64>,
        mut visit: impl FnMut(History) -> Result<()>,
    ) -> Result<()> {
        let sql =
            "SELECT a.job, a.worker, a.state, a.summary, r.attempt IS NOT NULL, r.failure, p.body
                   FROM attempts a
                   LEFT JOIN results r ON r.job = a.job AND r.attempt = a.id
                   LEFT JOIN products p ON p.attempt = r.attempt
                   WHERE a.job BETWEEN ? AND ? ORDER BY a.job, a.id";
        let mut current: Option<History> = None;
        self.each(sql, [keys.start().cast_signed(), keys.end().cast_signed()], |row| {
            let job = job(row, 0)?;
            current.take_if(|history| history.job != job).map_or(Ok(()), &mut visit)?;
            let history =
                current.get_or_insert(History { job, attempts: Vec::new(), result: None });
            let attempt = attempt(row, 1)?;
            if row.get(4)? {
                let (failure, product) = (failure(row, 5)?, json(row, 6)?);
                history.result = Some(Settled { attempt: attempt.clone(), failure, product });
            }
            history.attempts.extend(attempt);
            Ok(())
        })?;
        current.map_or(Ok(()), visit)
    }

    /// Keeps a lane of an earlier report until [`Self::take_reusable`].
    pub(crate) fn offer_reusable(&self, job: Job, lane: &RawLane) -> Result<()> {
        let row = (job.key().cast_signed(), serde_json::to_string(lane)?);
        self.execute("REPLACE INTO reusable VALUES (?, ?)", row)
    }

    pub(crate) fn has_reusable(&self, keys: &RangeInclusive<u64>) -> Result<bool> {
        let keys = [keys.start().cast_signed(), keys.end().cast_signed()];
        Ok(self
            .find("SELECT 1 FROM reusable WHERE job BETWEEN ? AND ?", keys, |_| Ok(()))?
            .is_some())
    }

    pub(crate) fn take_reusable(
        &self,
        keys: &RangeInclusive<u64>,
        mut visit: impl FnMut(Job, RawLane) -> Result<()>,
    ) -> Result<()> {
        let keys = [keys.start().cast_signed(), keys.end().cast_signed()];
        let sql = "SELECT job, lane FROM reusable WHERE job BETWEEN ? AND ?";
        self.each(sql, keys, |row| visit(job(row, 0)?, json(row, 1)?))?;
        self.execute("DELETE FROM reusable WHERE job BETWEEN ? AND ?", keys)
    }

    /// Makes a lane of an earlier report its job's result.
    pub(crate) fn adopt(&self, job: Job, lane: RawLane) -> Result<()> {
        // Below zero, where no grant's number can be.
        let id = -job.key().cast_signed();
        self.execute(
            "INSERT INTO attempts (id, job, session, worker, state) VALUES (?, ?, '', '', ?)",
            (id, job.key().cast_signed(), AttemptState::Reused as u8),
        )?;
        self.put_result(job, id, lane.error_kind)?;
        self.keep(id, &Product::Lane(Box::new(lane)))
    }

    fn put_result(&self, job: Job, attempt: i64, failure: Option<FailureKind>) -> Result<()> {
        let row = (job.key().cast_signed(), attempt, failure.map(FailureKind::as_str));
        self.execute("REPLACE INTO results VALUES (?, ?, ?)", row)
    }
}

/// The attempt in the columns `worker`, `state` and `summary`, if it is one that a report lists.
pub(super) fn attempt(row: &Row<'_>, first: usize) -> Result<Option<Attempt>> {
    let error = match row.get::<_, u8>(first + 1)? {
        state if state == AttemptState::Open as u8 => "no outcome had come when the run ended",
        state if state == AttemptState::Lost as u8 => "the worker was lost",
        _ => return json(row, first + 2),
    };
    Ok(Some(Attempt {
        worker: row.get(first)?,
        wall_ms: Observed(None),
        tokens: Observed(None),
        cost_usd: Observed(None),
        error_kind: Some(FailureKind::WorkerLost),
        error: Some(error.to_owned()),
    }))
}

fn failure(row: &Row<'_>, column: usize) -> Result<Option<FailureKind>> {
    let name: Option<String> = row.get(column)?;
    name.map(|name| name.parse().map_err(|_| Error::NotAJournal)).transpose()
}
