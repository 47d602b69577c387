CREATE TABLE IF NOT EXISTS lockstep_fences (
    id      text COLLATE "C" PRIMARY KEY,
    token   bigint NOT NULL,
    hold    text NOT NULL,
    touched bigint NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE IF NOT EXISTS lockstep_records (
    id        text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    outcome   bytea NOT NULL,
    touched   bigint NOT NULL
);

CREATE INDEX IF NOT EXISTS lockstep_records_by_age ON lockstep_records (namespace, touched);

CREATE TABLE IF NOT EXISTS lockstep_outbox (
    id        text COLLATE "C" PRIMARY KEY,
    namespace text COLLATE "C" NOT NULL,
    state     smallint NOT NULL DEFAULT 0,
    job       text NOT NULL,
    body      bytea,
    touched   bigint NOT NULL
);

CREATE INDEX IF NOT EXISTS lockstep_outbox_by_state ON lockstep_outbox (namespace, state, id);

CREATE TABLE IF NOT EXISTS lockstep_schema (version integer PRIMARY KEY);

INSERT INTO lockstep_schema VALUES (1) ON CONFLICT DO NOTHING;
