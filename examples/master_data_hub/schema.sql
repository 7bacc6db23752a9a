CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA public;

CREATE TABLE customers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version int NOT NULL DEFAULT 1,
    name text NOT NULL,
    email text NOT NULL,
    address text NOT NULL
);
CREATE INDEX ON customers USING gist (name gist_trgm_ops);

-- What each system calls a customer.
CREATE TABLE customer_keys (
    system text,
    key text,
    customer_id bigint NOT NULL REFERENCES customers,
    PRIMARY KEY (system, key)
);

-- Every change that has been applied.
CREATE TABLE customer_history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    system text NOT NULL,
    key text NOT NULL,
    customer_id bigint NOT NULL REFERENCES customers,
    version int NOT NULL,
    name text NOT NULL,
    email text NOT NULL,
    address text NOT NULL
);
