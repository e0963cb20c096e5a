-- The database of a format 1 spool after one run. Every release must open it, so never regenerate this file.
BEGIN TRANSACTION;
CREATE TABLE earlier (digest TEXT PRIMARY KEY, job TEXT, images INTEGER, references_met INTEGER, final INTEGER);
INSERT INTO "earlier" VALUES('5f0ca16369f6126104224123fb48bc8bc2be70fb42b9af250f3693f4d3fc2227','20270102T152123Z-9c29145b',1,1,0);
CREATE TABLE images (
    uid TEXT PRIMARY KEY, study TEXT, series TEXT, frame_of_reference TEXT, modality TEXT, position_mm REAL,
    file TEXT, received REAL
);
CREATE TABLE jobs (name TEXT PRIMARY KEY, study TEXT, state TEXT, note TEXT, trouble TEXT DEFAULT '', time REAL);
INSERT INTO "jobs" VALUES('20270102T152123Z-9c29145b','1.2','sending','','',1.79890328307317519189e+09);
CREATE TABLE outlines (
    uid TEXT PRIMARY KEY, study TEXT, series TEXT, digest TEXT, refs TEXT, file TEXT, received REAL,
    starts INTEGER DEFAULT 0, note TEXT DEFAULT ''
);
CREATE INDEX images_by_study ON images (study, received);
CREATE INDEX images_by_series ON images (series);
CREATE INDEX outlines_by_study ON outlines (study);
COMMIT;
PRAGMA user_version = 1;
