//! The journal: one SQLite file that holds all that a run has granted and been told.
//!
//! Writes gather in one transaction until [`Journal::commit`], so that many share one sync.

mod attempts;
mod results;

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OptionalExtension, Params, Row};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trial::{
    Digest,
    report::{RawLane, RawScore},
};

pub use self::{
    attempts::{AttemptState, Spend},
    results::{History, Settled},
};
use crate::error::{Error, Result};

/// The journal's format.
pub const JOURNAL_VERSION: u32 = 1;

/// "CEMT", which marks the file as ours.
const APPLICATION_ID: u32 = 0x4345_4d54;

pub struct Journal {
    db: Connection,
}

/// What an attempt made.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Product {
    Lane(Box<RawLane>),
    /// The fillings of an arm's prologue.
    Context(Vec<String>),
    Checks(RawScore),
}

impl Journal {
    /// Opens or creates the journal, and locks it until it is dropped.
    pub fn open(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        db.busy_timeout(Duration::ZERO)?;
        db.set_prepared_statement_cache_capacity(32);
        // Exclusive locking keeps a second run out, and spares the WAL its shared memory file,
        // which network volumes can't provide.
        db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
        let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        let is_new = pragma("schema_version")? == 0;
        if !is_new && pragma("application_id")? != APPLICATION_ID {
            return Err(Error::NotAJournal);
        }
        let version = pragma("user_version")?;
        if version > JOURNAL_VERSION {
            return Err(Error::NewerJournal(version));
        }
        // Only a new file takes the page size. It spares a report most of its seeks.
        db.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 1000; BEGIN IMMEDIATE",
        )?;
        if is_new {
            db.execute_batch(include_str!("schema.sql"))?;
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
            db.pragma_update(None, "user_version", JOURNAL_VERSION)?;
        }
        Ok(Self { db })
    }

    /// Makes every write so far durable.
    pub fn commit(&self) -> Result<()> {
        self.execute("COMMIT", [])?;
        self.execute("BEGIN", [])
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.find("SELECT value FROM settings WHERE name = ?", [name], |row| json(row, 0))
    }

    pub fn set(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, serde_json::to_string(value)?))
    }

    /// Keeps bytes for workers to fetch, and returns their name on the wire.
    pub fn put_blob(&self, bytes: &[u8]) -> Result<String> {
        let digest = Digest::of(bytes);
        self.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest.0, bytes))?;
        Ok(digest.to_string())
    }

    pub fn blob(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.find("SELECT bytes FROM blobs WHERE digest = ?", [digest.0], |row| Ok(row.get(0)?))
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.db.prepare_cached(sql)?.execute(params)?;
        Ok(())
    }

    fn find<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.db.prepare_cached(sql)?.query_row(params, |row| Ok(read(row))).optional()?.transpose()
    }

    fn each(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

/// A JSON column; NULL reads as JSON's null.
fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    let text = row.get_ref(column)?.as_str_or_null().map_err(rusqlite::Error::from)?;
    Ok(serde_json::from_str(text.unwrap_or("null"))?)
}

fn number(row: &Row<'_>, column: usize) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.cast_unsigned())
}

fn job(row: &Row<'_>, column: usize) -> Result<crate::Job> {
    crate::Job::from_key(number(row, column)?).ok_or(Error::NotAJournal)
}
