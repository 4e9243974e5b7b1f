CREATE TABLE play_inputs (
    sid TEXT PRIMARY KEY REFERENCES plays (sid) ON DELETE CASCADE,
    inputs TEXT NOT NULL
);
