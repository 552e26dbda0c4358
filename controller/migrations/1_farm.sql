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
    pinned BIGINT NOT NULL DEFAULT 0,
    scored BIGINT NOT NULL DEFAULT 0,
    summary TEXT NOT NULL,
    -- The digest of its frozen record, a moment after it ends.
    archive TEXT,
    -- Frozen with it, for the pages that show many runs and for its own.
    headline TEXT,
    overview BYTEA
);
CREATE INDEX runs_by_age ON runs (submitted_at);
CREATE INDEX runs_by_job_and_age ON runs (job, submitted_at);
CREATE INDEX runs_unscored ON runs (ended_at) WHERE scored = 0;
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

CREATE TABLE scorecards (
    run TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    variables TEXT NOT NULL,
    -- Its place among the job's runs. A retry stands just after the run that it continues.
    dated BIGINT NOT NULL,
    -- Neither a drill nor a measurement for the gate.
    ordinary BIGINT NOT NULL,
    card BYTEA NOT NULL,
    -- The gate's latest decision, and the parts of it that are read for many runs at once.
    gate BYTEA,
    verdict TEXT NOT NULL DEFAULT '',
    reason TEXT NOT NULL DEFAULT '',
    baseline TEXT NOT NULL DEFAULT '',
    -- The rules under which the gate last passed it, if it ever has.
    accepted_under BYTEA,
    -- The blobs that the run needs, from the first time that retention asks.
    holdings BYTEA
);
CREATE INDEX scorecards_by_job ON scorecards (job, ordinary, dated);
CREATE INDEX scorecards_by_baseline ON scorecards (baseline);

-- Each row packs the results of some thousands of cases, in the order of their listing.
CREATE TABLE score_pages (
    run TEXT NOT NULL,
    sheet BIGINT NOT NULL,
    page BIGINT NOT NULL,
    scores BYTEA NOT NULL,
    PRIMARY KEY (run, sheet, page)
);

-- An index of each listing by name, which every run with that listing shares.
CREATE TABLE name_pages (
    listing TEXT NOT NULL,
    page BIGINT NOT NULL,
    first_name BYTEA NOT NULL,
    names BYTEA NOT NULL,
    PRIMARY KEY (listing, page)
);

CREATE TABLE publications (
    channel TEXT NOT NULL,
    published_at BIGINT NOT NULL,
    digest TEXT NOT NULL,
    version TEXT NOT NULL,
    -- Empty once retention has let it go.
    build TEXT NOT NULL,
    PRIMARY KEY (channel, published_at)
);
CREATE INDEX publications_by_digest ON publications (digest);

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    times TEXT NOT NULL,
    schedule TEXT NOT NULL,
    done_until BIGINT NOT NULL,
    tested TEXT NOT NULL
);

CREATE TABLE slots (
    schedule TEXT NOT NULL,
    slot_at BIGINT NOT NULL,
    manual BIGINT NOT NULL,
    slot TEXT NOT NULL,
    -- Empty for a slot with no run.
    run TEXT NOT NULL,
    -- Empty once it has been submitted.
    submission TEXT NOT NULL,
    PRIMARY KEY (schedule, slot_at, manual)
);
CREATE INDEX slots_unstarted ON slots (slot_at) WHERE submission <> '';

CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL,
    written_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL
);

CREATE TABLE unused_blobs (
    digest TEXT PRIMARY KEY,
    since BIGINT NOT NULL
);
