CREATE TABLE notes (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    sid TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    audience TEXT NOT NULL,
    terms TEXT NOT NULL,
    body TEXT NOT NULL,
    vector TSVECTOR GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED
);

CREATE INDEX note_terms ON notes USING gin (vector) WITH (fastupdate = off);
