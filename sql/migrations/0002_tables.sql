-- The tables are private; the views of the next migration are the interface.
-- turns, runs, calls and steps list their columns in the order of the rows that the fold makes.
-- They have no foreign keys: whoever holds the lock on a turn owns all of its rows.
-- Of a row's two cost columns at most one is set: the second is for more than a bigint holds,
-- which is about $9 million.

CREATE FUNCTION runmeter.time_of(epoch_ms bigint) RETURNS timestamptz
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN to_timestamp(epoch_ms::float8 / 1000);

CREATE FUNCTION runmeter.now_ms() RETURNS bigint
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN floor(extract(epoch FROM statement_timestamp()) * 1000);

-- One row.
CREATE TABLE runmeter.retention (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    duration_ms bigint NOT NULL CHECK (duration_ms > 0),
    counted_from text NOT NULL CHECK (counted_from IN ('finish', 'start')),
    -- The latest root start that was pruned. An absent turn that started by then is refused.
    pruned_turns_ms bigint NOT NULL DEFAULT -1,
    -- The same for producers, by the time of their last record.
    pruned_producers_ms bigint NOT NULL DEFAULT -1
);

-- Deleted turns that pruned_turns_ms does not cover, so that a replay cannot revive them.
CREATE TABLE runmeter.tombstones (
    root_id text COLLATE "C" PRIMARY KEY,
    started_at_ms bigint NOT NULL
);

CREATE TABLE runmeter.turns (
    -- Totals of the calls that arrived, over all runs.
    small_cost_pico_usd bigint,
    huge_cost_pico_usd numeric CHECK (num_nonnulls(small_cost_pico_usd, huge_cost_pico_usd) = 1),
    calls integer NOT NULL,
    reported_calls integer NOT NULL,
    unpriced_calls integer NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    reasoning_tokens bigint,

    id text COLLATE "C" PRIMARY KEY,
    customer text,
    started_at_ms bigint NOT NULL,
    arrived_at_ms bigint NOT NULL,
    -- The root's finish or, until then, the last event. Never later than that event's arrival.
    active_at_ms bigint NOT NULL,
    price_version integer,
    pinned_hash text,

    -- From the root.
    service text,
    agent text,
    finished_at_ms bigint,
    execution_status text,
    verification_status text,
    error_type text,

    -- Sums over the runs.
    runs integer NOT NULL,
    expected_calls bigint NOT NULL,
    gap_count bigint NOT NULL,
    missing_children bigint NOT NULL,
    incomplete_runs integer NOT NULL,
    unsettled_runs integer NOT NULL,
    usage_status text NOT NULL,
    cost_status text NOT NULL,
    trace_status text NOT NULL,

    user_id text,
    session_id text,
    owner text,
    origin text,
    trace_id text,
    platform text,
    endpoint text,
    conversation_id text,
    thread_id text,
    message_id text,
    job_id text,
    job_schedule text,
    job_creator text,
    job_target text,
    labels jsonb
);
CREATE INDEX turns_by_start ON runmeter.turns (runmeter.time_of(started_at_ms));
CREATE INDEX turns_from_the_future ON runmeter.turns (arrived_at_ms)
    WHERE started_at_ms > arrived_at_ms;
CREATE INDEX turns_by_user ON runmeter.turns (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX turns_by_session ON runmeter.turns (session_id) WHERE session_id IS NOT NULL;
CREATE INDEX turns_by_job ON runmeter.turns (job_id) WHERE job_id IS NOT NULL;

-- A run that is known only from its children has a row too, with no events and no agent.
CREATE TABLE runmeter.runs (
    -- Totals of its own calls that arrived.
    small_cost_pico_usd bigint,
    huge_cost_pico_usd numeric CHECK (num_nonnulls(small_cost_pico_usd, huge_cost_pico_usd) = 1),
    calls integer NOT NULL,
    reported_calls integer NOT NULL,
    unpriced_calls integer NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    reasoning_tokens bigint,

    run_key text COLLATE "C" PRIMARY KEY,
    root_id text COLLATE "C" NOT NULL,
    parent_key text COLLATE "C",
    slot integer,
    service text,
    agent text,
    producer text COLLATE "C",

    started_at_ms bigint,
    start_digest bigint,
    last_event_at_ms bigint,
    events integer NOT NULL,
    last_sequence integer NOT NULL,
    call_steps integer NOT NULL,
    expected_calls integer NOT NULL,
    arrived_children integer NOT NULL,
    conflicted boolean NOT NULL,
    call_conflicted boolean NOT NULL,

    -- The last step.
    end_sequence integer,
    finished_at_ms bigint,
    execution_status text,
    verification_status text,
    error_type text,
    iterations integer,
    model_calls integer,
    tool_calls integer,
    children integer,

    gap_count integer NOT NULL,
    usage_status text NOT NULL,
    cost_status text NOT NULL,
    trace_status text NOT NULL
);
CREATE INDEX runs_by_turn ON runmeter.runs (root_id, parent_key, slot);
CREATE INDEX runs_by_finish ON runmeter.runs (finished_at_ms);

CREATE TABLE runmeter.calls (
    run_key text COLLATE "C" NOT NULL,
    small_cost_pico_usd bigint,
    huge_cost_pico_usd numeric,
    price_version integer,
    price_key text,
    -- Why a call with usage has no cost: the rate to add.
    missing_rate text,

    -- The event as it came.
    sequence integer NOT NULL,
    iteration integer NOT NULL,
    at_ms bigint NOT NULL,
    duration_ms bigint NOT NULL,
    number integer NOT NULL,
    provider text NOT NULL,
    model text NOT NULL,
    input_tokens bigint,
    output_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    reasoning_tokens bigint,
    response_model text,
    stop_reason text,
    service_tier text,
    cache_write_1h_tokens bigint,
    input_audio_tokens bigint,
    cache_read_audio_tokens bigint,
    output_audio_tokens bigint,
    web_searches integer,
    other_unit text,
    not_billed boolean,
    PRIMARY KEY (run_key, sequence)
);
CREATE INDEX calls_without_a_price ON runmeter.calls (run_key, sequence)
    WHERE missing_rate IS NOT NULL;

-- One row for all the plain steps of a run that a batch brought: a row for each would be most of
-- the cost. Calls are in their own table, and the last step is in the run's row.
CREATE TABLE runmeter.steps (
    run_key text COLLATE "C" NOT NULL,
    first_sequence integer NOT NULL,
    last_sequence integer NOT NULL,
    packed bytea NOT NULL,
    PRIMARY KEY (run_key, last_sequence)
);

-- The fields of the fold's Spend, in order, as a batch hands them over.
CREATE TYPE runmeter.spend_sums AS (
    calls bigint,
    calls_without_usage bigint,
    calls_without_price bigint,
    failed_calls bigint,
    duration_ms bigint,
    input_tokens bigint,
    input_samples bigint,
    output_tokens bigint,
    output_samples bigint,
    cache_read_tokens bigint,
    cache_read_samples bigint,
    cache_write_tokens bigint,
    cache_write_samples bigint,
    reasoning_tokens bigint,
    reasoning_samples bigint,
    known_cost_pico_usd numeric
);

-- Like sum(), but of its argument's type, which is quicker.
CREATE AGGREGATE runmeter.total(bigint) (SFUNC = int8pl, STYPE = bigint);
CREATE AGGREGATE runmeter.total(numeric) (SFUNC = numeric_add, STYPE = numeric);

CREATE TABLE runmeter.spend_quarters (
    starts_at timestamptz NOT NULL,
    -- A hash of the five names below, which are too long for an index and may be NULL.
    slice bytea NOT NULL,
    service text NOT NULL,
    agent text NOT NULL,
    customer text,
    provider text NOT NULL,
    model text NOT NULL,
    calls bigint NOT NULL,
    calls_without_usage bigint NOT NULL,
    calls_without_price bigint NOT NULL,
    failed_calls bigint NOT NULL,
    duration_ms bigint NOT NULL,
    input_tokens bigint NOT NULL,
    input_samples bigint NOT NULL,
    output_tokens bigint NOT NULL,
    output_samples bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_read_samples bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    cache_write_samples bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    reasoning_samples bigint NOT NULL,
    known_cost_pico_usd numeric NOT NULL,
    PRIMARY KEY (starts_at, slice)
) WITH (fillfactor = 80);

-- The same by UTC day, so that a report over months reads few rows.
CREATE TABLE runmeter.spend_days (LIKE runmeter.spend_quarters INCLUDING ALL)
    WITH (fillfactor = 80);

CREATE TABLE runmeter.producer_ledger (
    id text COLLATE "C" PRIMARY KEY,
    service text NOT NULL,
    -- Where its records arrive; NULL in direct mode.
    topic text,
    partition integer,
    -- From its latest record. That record's time counts as no later than its arrival.
    last_number bigint NOT NULL,
    sent_at_ms bigint NOT NULL,
    arrived_at_ms bigint NOT NULL,
    emitted bigint NOT NULL,
    dropped bigint NOT NULL,
    closed boolean NOT NULL,
    -- Its events that were stored.
    received bigint NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE runmeter.rejected_input (
    -- The same refusal has the same id each time that it is delivered.
    id text COLLATE "C" PRIMARY KEY,
    topic text,
    partition integer,
    "offset" bigint,
    reason text NOT NULL,
    -- Names of our own fields only: an unknown name could be content.
    fields text,
    run_key text COLLATE "C",
    sequence integer,
    bytes integer,
    rejected_at_ms bigint NOT NULL
);
CREATE INDEX rejected_input_by_run ON runmeter.rejected_input (run_key) WHERE run_key IS NOT NULL;
