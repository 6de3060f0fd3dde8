-- The plain design: one row for each run, step and call.
CREATE TABLE runs (
    run_key text COLLATE "C" PRIMARY KEY,
    agent text NOT NULL,
    customer text,
    user_id text,
    session_id text,
    started_at_ms bigint,
    finished_at_ms bigint,
    events integer NOT NULL,
    calls integer NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cost_pico_usd numeric NOT NULL
);

CREATE TABLE steps (
    run_key text COLLATE "C",
    sequence integer,
    type text NOT NULL,
    iteration integer NOT NULL,
    at_ms bigint NOT NULL,
    PRIMARY KEY (run_key, sequence)
);

CREATE TABLE calls (
    run_key text COLLATE "C",
    sequence integer,
    provider text NOT NULL,
    model text NOT NULL,
    at_ms bigint NOT NULL,
    duration_ms bigint NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cache_read_tokens bigint,
    cost_pico_usd numeric,
    PRIMARY KEY (run_key, sequence)
);
