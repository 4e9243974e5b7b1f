CREATE TABLE notes (
    id INTEGER PRIMARY KEY,
    sid TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    audience TEXT NOT NULL,
    terms TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE VIRTUAL TABLE note_terms USING fts5 (terms, content = notes, content_rowid = id, detail = none, tokenize = ascii);
CREATE TRIGGER note_added AFTER INSERT ON notes BEGIN
    INSERT INTO note_terms (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER note_removed AFTER DELETE ON notes BEGIN
    INSERT INTO note_terms (note_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
CREATE TRIGGER note_changed AFTER UPDATE ON notes BEGIN
    INSERT INTO note_terms (note_terms, rowid, terms) VALUES ('delete', old.id, old.terms);
    INSERT INTO note_terms (rowid, terms) VALUES (new.id, new.terms);
END;
