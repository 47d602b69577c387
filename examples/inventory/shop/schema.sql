-- For PostgreSQL and SQLite. The stock and the deductions have no constraint that
-- would stop a wrong sale, so an audit of them tests the locks and nothing else.

CREATE TABLE IF NOT EXISTS stock (
    sku      text PRIMARY KEY,
    initial  integer NOT NULL,
    quantity integer NOT NULL
);

CREATE TABLE IF NOT EXISTS deductions (
    order_id text NOT NULL,
    sku      text NOT NULL,
    quantity integer NOT NULL
);

CREATE INDEX IF NOT EXISTS deductions_by_order ON deductions (order_id);

CREATE TABLE IF NOT EXISTS payments (
    order_id text PRIMARY KEY,
    state    text NOT NULL -- paid, and then shipped or refunded
);

CREATE TABLE IF NOT EXISTS reports (
    tick  bigint NOT NULL, -- in Unix seconds
    units bigint NOT NULL
);
