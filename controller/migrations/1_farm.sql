-- One set of statements serves SQLite and PostgreSQL. Times are milliseconds since 1970.

-- Every change to hosts or open runs begins by raising this, which makes controllers take turns
-- and tells each what the others have written.
CREATE TABLE farm (revision BIGINT NOT NULL);
INSERT INTO farm VALUES (0);

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    owner TEXT,
    -- The one agent that an enrolled token serves.
    agent TEXT,
    created_at BIGINT NOT NULL,
    -- Set while it is an invitation that nobody has used.
    invited_until BIGINT
);

CREATE TABLE hosts (
    name TEXT PRIMARY KEY,
    revision BIGINT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX hosts_by_revision ON hosts (revision);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    submitted_at BIGINT NOT NULL,
    ended_at BIGINT,
    summary TEXT NOT NULL,
    -- The digest of its frozen record, a moment after it ends.
    archive TEXT,
    -- Frozen with it, for the pages that show many runs and for its own.
    headline TEXT,
    overview BYTEA
);
CREATE INDEX runs_by_age ON runs (submitted_at);
CREATE INDEX runs_by_job_and_age ON runs (job, submitted_at);
CREATE INDEX runs_unarchived ON runs (id) WHERE archive IS NULL;

-- Each row packs some consecutive entries of one run's journal.
CREATE TABLE journal (
    run TEXT NOT NULL,
    position BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    entries BYTEA NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE INDEX journal_by_revision ON journal (revision);

-- Reports that came after their run had ended.
CREATE TABLE late_reports (
    run TEXT NOT NULL,
    shard BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    report BYTEA NOT NULL,
    PRIMARY KEY (run, shard, sequence)
);

CREATE TABLE histories (
    task TEXT PRIMARY KEY,
    history BYTEA NOT NULL
);

CREATE TABLE pool_records (
    run TEXT NOT NULL,
    pool TEXT NOT NULL,
    -- Empty for a run with no build.
    build TEXT NOT NULL,
    moved BIGINT NOT NULL,
    ended_at BIGINT NOT NULL
);
CREATE INDEX pool_records_by_age ON pool_records (ended_at);
