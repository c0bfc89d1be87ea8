BEGIN TRANSACTION;
CREATE TABLE cases (id TEXT UNIQUE, digest TEXT, probes INTEGER, data BLOB);
CREATE TABLE records (series TEXT, key TEXT, data BLOB, PRIMARY KEY (series, key));
COMMIT;
PRAGMA user_version=1;
