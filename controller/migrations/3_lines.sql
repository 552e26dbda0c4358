ALTER TABLE publications ADD COLUMN source_commit TEXT;
ALTER TABLE publications ADD COLUMN link TEXT;

-- A side run belongs to no line.
ALTER TABLE runs ADD COLUMN side BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET side = 1 WHERE job LIKE '% (timed again)' OR job LIKE '% (control)';
-- With the job, this names the run's line. Older runs get one when a controller next starts.
ALTER TABLE runs ADD COLUMN line TEXT;
ALTER TABLE runs ADD COLUMN line_order BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN scheduled BIGINT NOT NULL DEFAULT 0;
UPDATE runs SET scheduled = 1 WHERE id IN (SELECT run FROM slots);
CREATE INDEX runs_by_line ON runs (job, line, line_order);

ALTER TABLE runs ADD COLUMN retry_of TEXT;
CREATE INDEX runs_by_retry ON runs (retry_of) WHERE retry_of IS NOT NULL;
-- For a retry, the date of the run that it continues.
ALTER TABLE runs ADD COLUMN original_at BIGINT;
-- What its cases can be filtered by.
ALTER TABLE runs ADD COLUMN case_table BYTEA;
-- What the gate was waiting for, if it could not decide when it was last asked.
ALTER TABLE scorecards ADD COLUMN awaiting TEXT;

-- The published builds that each run in a line tested.
CREATE TABLE run_builds (
    run TEXT NOT NULL,
    channel TEXT NOT NULL,
    published_at BIGINT NOT NULL,
    PRIMARY KEY (run, channel, published_at)
);
CREATE INDEX run_builds_by_build ON run_builds (channel, published_at);

-- Whether the bisections that the slot's run calls for have been started.
ALTER TABLE slots ADD COLUMN bisected BIGINT NOT NULL DEFAULT 0;
UPDATE slots SET bisected = 1 WHERE run IN (SELECT run FROM scorecards WHERE verdict <> '');

CREATE TABLE bisections (
    id TEXT PRIMARY KEY,
    -- The digest of its job's name and variables, its channel, its suite and target, and its case.
    subject TEXT NOT NULL,
    -- The run whose job it uses.
    run TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    -- Rises with each change, so that only one controller takes each step.
    revision BIGINT NOT NULL,
    record BYTEA NOT NULL
);
CREATE INDEX bisections_by_subject ON bisections (subject, started_at);
CREATE INDEX bisections_open ON bisections (started_at) WHERE ended_at IS NULL;

-- A failure that lasts for several nights is bisected once, for all of their runs.
CREATE TABLE run_bisections (
    run TEXT NOT NULL,
    bisection TEXT NOT NULL,
    PRIMARY KEY (run, bisection)
);
