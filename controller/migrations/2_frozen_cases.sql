-- Each row packs some consecutive cases of an ended run, with all of their attempts.
CREATE TABLE case_pages (
    run TEXT NOT NULL,
    first_case BIGINT NOT NULL,
    cases BYTEA NOT NULL,
    PRIMARY KEY (run, first_case)
);
-- Whether all of an ended run's results are stored, and which of its cases has which number.
ALTER TABLE runs ADD COLUMN frozen BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN contents BYTEA;
CREATE INDEX runs_unfrozen ON runs (ended_at) WHERE frozen = 0;
-- Why the run was ended without its results.
ALTER TABLE runs ADD COLUMN damage TEXT;
CREATE INDEX runs_damaged ON runs (id) WHERE damage IS NOT NULL;

ALTER TABLE journal ADD COLUMN version BIGINT NOT NULL DEFAULT 1;

-- The new name stops a controller of the first release that was left running, which would
-- otherwise add version 1 entries to upgraded journals.
ALTER TABLE farm RENAME COLUMN revision TO latest_revision;
-- The last revision that removed a host or set a run aside, neither of which leaves a row to read.
ALTER TABLE farm ADD COLUMN removal_revision BIGINT NOT NULL DEFAULT 0;

ALTER TABLE histories ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;
UPDATE histories SET updated_at = (SELECT COALESCE(MAX(submitted_at), 0) FROM runs);

-- Listings that later runs of the same job and build use. Each goes with the run that last used it.
CREATE TABLE listings (
    job TEXT NOT NULL,
    build TEXT NOT NULL,
    task TEXT NOT NULL,
    pool TEXT NOT NULL,
    run TEXT NOT NULL,
    listing TEXT NOT NULL,
    PRIMARY KEY (job, build, task, pool)
);
CREATE INDEX listings_by_run ON listings (run);
