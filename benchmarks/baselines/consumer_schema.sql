-- What the hand-written consumer adds, so as to answer the questions that runmeter answers.
CREATE INDEX ON runs (started_at_ms);
CREATE INDEX ON runs (user_id);
CREATE INDEX ON runs (session_id);

CREATE TABLE spend (
    quarter bigint,
    agent text COLLATE "C",
    customer text COLLATE "C",
    provider text COLLATE "C",
    model text COLLATE "C",
    calls bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost_pico_usd numeric NOT NULL,
    PRIMARY KEY (quarter, agent, customer, provider, model)
) WITH (fillfactor = 80);

CREATE TABLE progress AS SELECT 0::bigint AS events;

-- The fields of consumer.Event in their order, and the cost.
CREATE TYPE event AS (
    run_key text COLLATE "C", sequence integer, type text, iteration integer, at_ms bigint,
    agent text, customer text, user_id text, session_id text,
    provider text, model text, duration_ms bigint,
    input_tokens bigint, output_tokens bigint, cache_read_tokens bigint, cost_pico_usd bigint
);
