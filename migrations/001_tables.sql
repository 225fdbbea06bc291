-- +goose Up
CREATE TABLE frazil_tables (
    id          TEXT PRIMARY KEY,
    name        TEXT NOT NULL,
    topic       TEXT NOT NULL,
    topic_id    TEXT NOT NULL,
    state       TEXT NOT NULL,
    settings    TEXT NOT NULL,
    retired_ms  BIGINT NOT NULL DEFAULT 0,
    version     BIGINT NOT NULL DEFAULT 0, -- counts changes to settings, snapshots, tags and gaps
    sequence    BIGINT NOT NULL DEFAULT 0, -- of the newest snapshot
    revision    INTEGER NOT NULL DEFAULT 0,
    checked_ms  BIGINT NOT NULL DEFAULT 0, -- when it was last held against its compacted topic
    exported    BIGINT NOT NULL DEFAULT 0  -- the sequence that the warehouse's own metadata shows
);
CREATE UNIQUE INDEX frazil_tables_name ON frazil_tables (name, state) WHERE state IN ('serving', 'building');
CREATE UNIQUE INDEX frazil_tables_topic ON frazil_tables (topic, state) WHERE state IN ('serving', 'building');

-- Topics whose tables were removed, and that --topics must not bring back.
CREATE TABLE frazil_exclusions (topic TEXT PRIMARY KEY);

CREATE TABLE frazil_revisions (
    table_id TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    number   INTEGER NOT NULL,
    body     BYTEA NOT NULL,
    PRIMARY KEY (table_id, number)
);

-- Schemas that records named and the registry did not have.
CREATE TABLE frazil_missing_schemas (
    table_id TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    name     TEXT NOT NULL,
    PRIMARY KEY (table_id, name)
);

CREATE TABLE frazil_partitions (
    table_id     TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    number       INTEGER NOT NULL,
    next_offset  BIGINT NOT NULL,
    leader_epoch INTEGER NOT NULL,
    generation   BIGINT NOT NULL, -- counts rewinds
    PRIMARY KEY (table_id, number)
);

-- Sealed segments that no snapshot holds yet.
CREATE TABLE frazil_segments (
    table_id     TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    number       INTEGER NOT NULL,
    start_offset BIGINT NOT NULL,
    body         BYTEA NOT NULL,
    PRIMARY KEY (table_id, number, start_offset)
);

CREATE TABLE frazil_snapshots (
    table_id   TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    sequence   BIGINT NOT NULL,
    body       BYTEA NOT NULL,
    expires_ms BIGINT, -- set once loads no longer list it
    PRIMARY KEY (table_id, sequence)
);

CREATE TABLE frazil_tags (
    table_id TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    name     TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    PRIMARY KEY (table_id, name)
);

-- Offsets that a table with history lost.
CREATE TABLE frazil_gaps (
    table_id     TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    number       INTEGER NOT NULL,
    start_offset BIGINT NOT NULL,
    end_offset   BIGINT NOT NULL,
    PRIMARY KEY (table_id, number, start_offset)
);

-- What paths name. An object is kept until it expires, and while any snapshot
-- from added up to removed exists.
CREATE TABLE frazil_objects (
    table_id   TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    added      BIGINT,
    removed    BIGINT,
    expires_ms BIGINT NOT NULL,
    summary    BYTEA,
    body       BYTEA,
    PRIMARY KEY (table_id, kind, name)
);
CREATE INDEX frazil_objects_current ON frazil_objects (table_id, kind, removed, added) WHERE added IS NOT NULL;
CREATE INDEX frazil_objects_loose ON frazil_objects (table_id, expires_ms) WHERE added IS NULL OR removed IS NOT NULL;
