//! The journal's record of each attempt, from its grant to its end.

use trial::report::Attempt;

use super::{Journal, Product, job, number};
use crate::{
    error::Result,
    job::{AttemptId, Grant},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptState {
    Open = 0,
    /// Its lease ran out. Its outcome still counts if it comes.
    Lost = 1,
    Ended = 2,
    /// Handed back before anything ran, so that no report lists it.
    Unstarted = 3,
    /// Stands for a lane of an earlier report, which brings its own attempts.
    Reused = 4,
}

/// What attempts have used, as far as they said.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spend {
    pub tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

impl Spend {
    pub fn add(&mut self, attempt: &Attempt) {
        if let Some(tokens) = attempt.tokens.0 {
            self.tokens = Some(self.tokens.unwrap_or(0).saturating_add(tokens.total()));
        }
        if let Some(cost) = attempt.cost_usd.0 {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
    }
}

impl Journal {
    pub(crate) fn grant(&self, grant: Grant, session: &str, worker: &str) -> Result<()> {
        self.execute(
            "INSERT INTO attempts (id, job, session, worker) VALUES (?, ?, ?, ?)",
            (grant.attempt.0.cast_signed(), grant.job.key().cast_signed(), session, worker),
        )
    }

    /// Whether the attempt's outcome is still to come; `None` if it was never granted.
    pub(crate) fn awaits(&self, grant: Grant) -> Result<Option<bool>> {
        self.find(
            "SELECT state <= 1 FROM attempts WHERE id = ? AND job = ?",
            (grant.attempt.0.cast_signed(), grant.job.key().cast_signed()),
            |row| Ok(row.get(0)?),
        )
    }

    pub(crate) fn set_state(&self, attempt: AttemptId, state: AttemptState) -> Result<()> {
        self.execute(
            "UPDATE attempts SET state = ? WHERE id = ?",
            (state as u8, attempt.0.cast_signed()),
        )
    }

    pub(crate) fn end(
        &self,
        id: AttemptId,
        attempt: &Attempt,
        product: Option<&Product>,
    ) -> Result<()> {
        let id = id.0.cast_signed();
        let tokens =
            attempt.tokens.0.map(|tokens| i64::try_from(tokens.total()).unwrap_or(i64::MAX));
        self.execute(
            "UPDATE attempts SET state = ?, summary = ?, tokens = ?, cost = ? WHERE id = ?",
            (
                AttemptState::Ended as u8,
                serde_json::to_string(attempt)?,
                tokens,
                attempt.cost_usd.0,
                id,
            ),
        )?;
        product.map_or(Ok(()), |product| self.keep(id, product))
    }

    pub(super) fn keep(&self, attempt: i64, product: &Product) -> Result<()> {
        self.execute(
            "INSERT INTO products VALUES (?, ?)",
            (attempt, serde_json::to_string(product)?),
        )
    }

    /// Why an attempt failed.
    pub(crate) fn error(&self, id: AttemptId) -> Result<Option<String>> {
        let sql = "SELECT worker, state, summary FROM attempts WHERE id = ?";
        let attempt =
            self.find(sql, [id.0.cast_signed()], |row| super::results::attempt(row, 0))?;
        Ok(attempt.flatten().and_then(|attempt| attempt.error))
    }

    pub(crate) fn next_attempt(&self) -> Result<AttemptId> {
        let sql = "SELECT coalesce(max(id), 0) FROM attempts WHERE id > 0";
        Ok(AttemptId(self.find(sql, [], |row| number(row, 0))?.unwrap_or(0) + 1))
    }

    /// The open attempts at jobs without a result, each with its worker's session and name.
    pub(crate) fn outstanding(&self) -> Result<Vec<(Grant, String, String)>> {
        let mut found = Vec::new();
        let sql = "SELECT job, id, session, worker FROM attempts
                   WHERE state = 0 AND job NOT IN (SELECT job FROM results)";
        self.each(sql, [], |row| {
            let grant = Grant { job: job(row, 0)?, attempt: AttemptId(number(row, 1)?) };
            found.push((grant, row.get(2)?, row.get(3)?));
            Ok(())
        })?;
        Ok(found)
    }

    pub(crate) fn spend(&self) -> Result<Spend> {
        let spend = self.find("SELECT sum(tokens), sum(cost) FROM attempts", [], |row| {
            let tokens = row.get::<_, Option<i64>>(0)?.map(i64::cast_unsigned);
            Ok(Spend { tokens, cost_usd: row.get(1)? })
        })?;
        Ok(spend.unwrap_or_default())
    }
}
