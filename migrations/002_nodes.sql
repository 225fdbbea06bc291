-- +goose Up
CREATE TABLE frazil_nodes (
    id          TEXT PRIMARY KEY,
    url         TEXT NOT NULL,
    certificate TEXT NOT NULL,  -- its SHA-256, if the node serves TLS
    expires_ms  BIGINT NOT NULL -- by the database's clock
);

-- A lease lasts as long as its node.
CREATE TABLE frazil_leases (
    table_id TEXT NOT NULL REFERENCES frazil_tables ON DELETE CASCADE,
    number   INTEGER NOT NULL, -- a partition, or -1 for the table
    node     TEXT NOT NULL,
    epoch    BIGINT NOT NULL,
    PRIMARY KEY (table_id, number)
);

CREATE TABLE frazil_clients (
    name        TEXT PRIMARY KEY,
    key_id      TEXT NOT NULL UNIQUE,
    secret_hash BYTEA NOT NULL,
    grants      TEXT NOT NULL
);

-- The key that signs tokens, S3 credentials and calls between nodes.
CREATE TABLE frazil_keys (name TEXT PRIMARY KEY, value BYTEA NOT NULL);
