-- A file is reserved before it is created, and sealed (given a length) once it is complete.
-- An index is registered by naming its targets, which must be sealed already.
CREATE TABLE files (
    id        TEXT PRIMARY KEY,
    kind      TEXT NOT NULL CHECK (kind IN ('run', 'index')),
    length    INTEGER,
    checksum  INTEGER,
    native    TEXT,
    main      TEXT,
    secondary TEXT
) STRICT, WITHOUT ROWID;

-- A pin holds for as long as the file `owners/<owner>` is locked.
CREATE TABLE pins (
    owner  TEXT NOT NULL,
    serial INTEGER NOT NULL,
    file   TEXT NOT NULL,
    PRIMARY KEY (owner, serial)
) STRICT, WITHOUT ROWID;

-- Here and below, a null head is the empty root.
CREATE TABLE saves (
    name TEXT PRIMARY KEY,
    head TEXT
) STRICT, WITHOUT ROWID;

-- Numbers are never reused, even if a timeline is dropped and made again.
CREATE TABLE generations (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    timeline TEXT NOT NULL,
    head     TEXT,
    note     BLOB NOT NULL
) STRICT;

CREATE INDEX generations_by_timeline ON generations (timeline, number);

-- The scheduler's slots.
CREATE TABLE levels (
    generation INTEGER NOT NULL REFERENCES generations ON DELETE CASCADE,
    level      INTEGER NOT NULL,
    main       TEXT,
    secondary  TEXT,
    shadow     TEXT,
    PRIMARY KEY (generation, level)
) STRICT, WITHOUT ROWID;

-- The request and the outcome of each recent operation, for replays.
CREATE TABLE operations (
    serial     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    request    TEXT NOT NULL,
    applied    INTEGER NOT NULL,
    generation INTEGER
) STRICT;
