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
