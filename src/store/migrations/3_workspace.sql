CREATE INDEX notes_by_audience ON notes (audience, id);
CREATE INDEX notes_by_owner ON notes (owner);

CREATE TABLE messages (
    sid TEXT PRIMARY KEY,
    recipient TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX messages_by_recipient ON messages (recipient, created_at);
CREATE INDEX messages_by_age ON messages (created_at);

CREATE TABLE delegations (
    owner TEXT NOT NULL,
    task TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (owner, task)
);
CREATE INDEX delegations_by_age ON delegations (created_at);
