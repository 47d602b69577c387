CREATE TABLE IF NOT EXISTS lockstep_fences (
    id      varbinary(32) PRIMARY KEY,
    token   bigint NOT NULL,
    hold    varbinary(1000) NOT NULL,
    touched bigint NOT NULL
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS lockstep_records (
    id        varbinary(2500) PRIMARY KEY,
    namespace varbinary(1200) NOT NULL,
    outcome   mediumblob NOT NULL,
    touched   bigint NOT NULL,
    INDEX lockstep_records_by_age (namespace, touched)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS lockstep_outbox (
    id        varbinary(36) PRIMARY KEY,
    namespace varbinary(1200) NOT NULL,
    state     smallint NOT NULL DEFAULT 0,
    job       varbinary(600) NOT NULL,
    body      mediumblob,
    touched   bigint NOT NULL,
    INDEX lockstep_outbox_by_state (namespace, state, id)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS lockstep_schema (version integer PRIMARY KEY) ENGINE = InnoDB;

INSERT IGNORE INTO lockstep_schema VALUES (1);
