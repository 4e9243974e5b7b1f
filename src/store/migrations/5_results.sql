CREATE TABLE results (
    sid TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    budget BIGINT NOT NULL,
    bytes BIGINT NOT NULL
);
CREATE INDEX results_by_owner ON results (owner, expires_at, bytes);
CREATE INDEX results_by_expiry ON results (expires_at, bytes);

CREATE TABLE result_bodies (
    sid TEXT PRIMARY KEY REFERENCES results (sid) ON DELETE CASCADE,
    body TEXT NOT NULL
);

CREATE TABLE embeddings (
    digest TEXT PRIMARY KEY,
    created_at BIGINT NOT NULL,
    vector TEXT NOT NULL
);
CREATE INDEX embeddings_by_age ON embeddings (created_at);
