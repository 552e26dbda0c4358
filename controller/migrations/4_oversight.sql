ALTER TABLE tokens ADD COLUMN expires_at BIGINT;

-- The agent's own program, for volunteers to install and update from.
CREATE TABLE agent_releases (
    platform TEXT NOT NULL,
    version TEXT NOT NULL,
    signed TEXT NOT NULL,
    PRIMARY KEY (platform, version)
);

CREATE TABLE audit (
    made_at BIGINT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL
);
CREATE INDEX audit_by_age ON audit (made_at);

-- One row for each run, target and device. A target that no device took has an empty device.
CREATE TABLE device_time (
    job TEXT NOT NULL,
    target TEXT NOT NULL,
    device TEXT NOT NULL,
    ended_at BIGINT NOT NULL,
    busy_ms BIGINT NOT NULL,
    queued_ms BIGINT NOT NULL,
    lost_ms BIGINT NOT NULL
);
CREATE INDEX device_time_by_age ON device_time (ended_at);

-- A chat's address; empty for the operator's signed webhook.
ALTER TABLE outbox ADD COLUMN chat TEXT NOT NULL DEFAULT '';
-- How much of the slot's outcome its schedule's chat has been told: 1 the verdict, 2 the culprit too.
ALTER TABLE slots ADD COLUMN told BIGINT NOT NULL DEFAULT 0;
UPDATE slots SET told = 2;
