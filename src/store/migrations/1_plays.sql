CREATE TABLE plays (
    sid TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    context TEXT NOT NULL,
    status TEXT NOT NULL,
    lease TEXT NOT NULL,
    lease_until BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX plays_by_owner ON plays (owner, created_at);
CREATE INDEX plays_by_status ON plays (status, context);
CREATE INDEX plays_by_start ON plays (created_at);
CREATE INDEX plays_by_age ON plays (updated_at);

CREATE TABLE journal (
    sid TEXT NOT NULL REFERENCES plays (sid) ON DELETE CASCADE,
    position BIGINT NOT NULL,
    phase BIGINT NOT NULL,
    briefs TEXT NOT NULL,
    steps TEXT NOT NULL,
    PRIMARY KEY (sid, position, phase)
);

CREATE TABLE workflows (
    sid TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    definition TEXT NOT NULL,
    UNIQUE (owner, name)
);

CREATE TABLE token_use (
    context TEXT NOT NULL,
    day BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    PRIMARY KEY (context, day)
);
