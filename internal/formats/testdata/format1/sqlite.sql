CREATE TABLE sales (id integer PRIMARY KEY, item text);
CREATE TABLE lockstep_fences (
    id      text PRIMARY KEY,
    token   bigint NOT NULL,
    hold    text NOT NULL,
    touched bigint NOT NULL
) WITHOUT ROWID;
CREATE TABLE lockstep_records (
    id        text PRIMARY KEY,
    namespace text NOT NULL,
    outcome   blob NOT NULL,
    touched   bigint NOT NULL
);
CREATE INDEX lockstep_records_by_age ON lockstep_records (namespace, touched);
CREATE TABLE lockstep_outbox (
    id        text PRIMARY KEY,
    namespace text NOT NULL,
    state     smallint NOT NULL DEFAULT 0,
    job       text NOT NULL,
    body      blob,
    touched   bigint NOT NULL
);
CREATE INDEX lockstep_outbox_by_state ON lockstep_outbox (namespace, state, id);
CREATE TABLE lockstep_schema (version integer PRIMARY KEY);
INSERT INTO sales VALUES (1, 'committed');
INSERT INTO lockstep_fences VALUES ('35e8ee3151773ac634a00808705880b7', 1591012800725791, 'old~r7b75yqw4d.1591012800725791', 0);
INSERT INTO lockstep_records VALUES ('sample/sell/committed', 'sample', CAST('s1' AS blob), 0);
INSERT INTO lockstep_outbox VALUES ('01a2e0b0-282b-71e5-8bad-c2a7aa04bdcb', 'sample', 0, 'unsent', CAST('{"id":"unsent","kind":"sell","queue":"default","args":"unsent","locks":[{"Key":"item:{unsent}","Mode":"x"}],"remember":true}' AS blob), 0);
INSERT INTO lockstep_schema VALUES (1);
