-- Format 1. A `job` is `Job::key`; JSON columns hold the report's own records.

-- The run's id, its fingerprint and other settings, as JSON.
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- A row is written before its worker hears of the grant.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY,
    job INTEGER NOT NULL,
    session TEXT NOT NULL,
    worker TEXT NOT NULL,
    -- 0 open, 1 given up for lost, 2 ended, 3 handed back unstarted, 4 taken from another report.
    state INTEGER NOT NULL DEFAULT 0,
    summary TEXT,
    tokens INTEGER,
    cost REAL
);
CREATE INDEX attempts_by_job ON attempts (job);

-- What an attempt made. Apart from `attempts`, so that large rows are only ever appended.
CREATE TABLE products (attempt INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- The one attempt that counts for each job.
CREATE TABLE results (job INTEGER PRIMARY KEY, attempt INTEGER NOT NULL, failure TEXT);

-- What workers fetch by digest.
CREATE TABLE blobs (digest BLOB PRIMARY KEY, bytes BLOB NOT NULL);

-- Lanes of an earlier report, until their fingerprints can be compared.
CREATE TABLE reusable (job INTEGER PRIMARY KEY, lane TEXT NOT NULL);
