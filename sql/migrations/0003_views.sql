-- The SQL interface for usage and cost. Expired turns show in no view.

CREATE FUNCTION runmeter.micro_usd(pico_usd numeric) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN div(pico_usd + 500000, 1000000);
COMMENT ON FUNCTION runmeter.micro_usd IS 'Rounds pico-USD to micro-USD, half up. Sum first.';

CREATE FUNCTION runmeter.encode_identity(utf8 bytea) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN CASE
        WHEN position('\x00'::bytea IN utf8) = 0 AND substr(utf8, 1, 3) <> 'k1:'::bytea
        THEN convert_from(utf8, 'UTF8')
        ELSE 'k1:' || convert_from(decode(
            regexp_replace(replace(replace(
                regexp_replace(encode(utf8, 'hex'), '..', '<\&>', 'g'),
                '<25>', '253235'), '<00>', '253030'), '[<>]', '', 'g'),
            'hex'), 'UTF8')
    END;
COMMENT ON FUNCTION runmeter.encode_identity(bytea) IS
    'An identity as it is stored. Takes UTF-8 bytes, because text cannot hold a NUL.';

CREATE FUNCTION runmeter.encode_identity(plain text) RETURNS text
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN runmeter.encode_identity(convert_to(plain, 'UTF8'));
COMMENT ON FUNCTION runmeter.encode_identity(text) IS 'An identity as it is stored.';

CREATE FUNCTION runmeter.decode_identity(stored text) RETURNS bytea
    LANGUAGE sql STABLE STRICT PARALLEL SAFE
    RETURN CASE
        WHEN starts_with(stored, 'k1:')
        THEN decode(replace(replace(
            encode(convert_to(substr(stored, 4), 'UTF8'), 'escape'),
            '%00', '\000'), '%25', '%'), 'escape')
        ELSE convert_to(stored, 'UTF8')
    END;
COMMENT ON FUNCTION runmeter.decode_identity IS
    'The UTF-8 bytes of the identity that the application passed.';

CREATE FUNCTION runmeter.outcome(execution_status text, verification_status text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE
        WHEN execution_status IN ('failed', 'timeout', 'cancelled') THEN 'error'
        WHEN verification_status = 'failed' THEN 'error'
        WHEN execution_status IS NOT NULL THEN 'ok'
    END;

CREATE FUNCTION runmeter.last_step(execution_status text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE runmeter.outcome(execution_status, NULL) WHEN 'ok' THEN 'finished' ELSE 'failed' END;

CREATE FUNCTION runmeter.cost_pico_usd(call runmeter.calls) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN coalesce(call.small_cost_pico_usd, call.huge_cost_pico_usd);

CREATE FUNCTION runmeter.known_cost_pico_usd(run runmeter.runs) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN coalesce(run.small_cost_pico_usd, run.huge_cost_pico_usd);

CREATE FUNCTION runmeter.known_cost_pico_usd(turn runmeter.turns) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN coalesce(turn.small_cost_pico_usd, turn.huge_cost_pico_usd);

-- The time from which a turn's retention counts.
CREATE FUNCTION runmeter.retained_from_ms(turn runmeter.turns, counted_from text) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE
        WHEN counted_from = 'start' AND turn.finished_at_ms IS NOT NULL
        THEN least(turn.started_at_ms, turn.arrived_at_ms)
        ELSE turn.active_at_ms
    END;

CREATE VIEW runmeter.retention_cutoff AS
SELECT runmeter.now_ms() - duration_ms AS cutoff_ms, duration_ms, counted_from
FROM runmeter.retention;
COMMENT ON VIEW runmeter.retention_cutoff IS 'Private: what is older than cutoff_ms has expired.';

CREATE VIEW runmeter.kept_turns AS
SELECT *, runmeter.known_cost_pico_usd(turns) FROM runmeter.turns
WHERE runmeter.retained_from_ms(turns, (SELECT counted_from FROM runmeter.retention))
    > (SELECT cutoff_ms FROM runmeter.retention_cutoff);
COMMENT ON VIEW runmeter.kept_turns IS 'Private: the turns that have not expired.';

CREATE VIEW runmeter.run_summaries AS
SELECT
    run.run_key,
    runmeter.outcome(run.execution_status, run.verification_status) AS outcome,
    run.execution_status,
    run.verification_status,
    run.error_type,
    run.iterations,
    run.tool_calls,
    run.finished_at_ms,
    run.trace_status,
    run.gap_count,
    CASE WHEN run.expected_calls = 0 THEN 0 ELSE run.input_tokens END AS input_tokens,
    CASE WHEN run.expected_calls = 0 THEN 0 ELSE run.output_tokens END AS output_tokens,
    run.reported_calls AS reported_model_calls,
    run.expected_calls - run.reported_calls AS unreported_model_calls,
    run.usage_status,
    CASE WHEN run.cost_status = 'known' THEN runmeter.micro_usd(runmeter.known_cost_pico_usd(run))
        END AS cost_micro_usd,
    run.cost_status,
    turn.price_version
FROM runmeter.runs AS run
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id
WHERE run.finished_at_ms IS NOT NULL;
COMMENT ON VIEW runmeter.run_summaries IS
    'One row for each finished run, with its own calls only. Unknown is NULL.';
COMMENT ON COLUMN runmeter.run_summaries.gap_count IS 'Events of the run known to be missing.';
COMMENT ON COLUMN runmeter.run_summaries.cost_micro_usd IS 'NULL unless cost_status is known.';

-- The layout is that of stream_processors/fold/rows.py.
CREATE FUNCTION runmeter.unpack_steps(packed bytea)
    RETURNS TABLE (sequence integer, type text, iteration integer, at_ms bigint)
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT
        ('x' || encode(substr(bytes, place + 1, 4), 'hex'))::bit(32)::integer,
        (ARRAY[
            'model_call', 'tool_requested', 'tool_started', 'tool_completed', 'tool_failed',
            'context_compressed'
        ])[get_byte(bytes, place + 4) + 1],
        ('x' || encode(substr(bytes, place + 6, 4), 'hex'))::bit(32)::integer,
        ('x' || encode(substr(bytes, place + 10, 8), 'hex'))::bit(64)::bigint
    -- The copy decompresses a long value once, not once for each step.
    FROM (SELECT packed || ''::bytea AS bytes OFFSET 0) AS copy,
        generate_series(0, length(bytes) - 1, 17) AS place;
END;

CREATE VIEW runmeter.kept_steps AS
SELECT run.run_key, step.*
FROM runmeter.runs AS run
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id
CROSS JOIN LATERAL (
    SELECT plain.*, steps.last_sequence AS packed_until
    FROM runmeter.steps, runmeter.unpack_steps(packed) AS plain
    WHERE steps.run_key = run.run_key
    UNION ALL
    SELECT sequence, 'model_finished', iteration, at_ms, sequence
    FROM runmeter.calls
    WHERE calls.run_key = run.run_key
    UNION ALL
    SELECT
        run.end_sequence, runmeter.last_step(run.execution_status), run.iterations,
        run.finished_at_ms, run.end_sequence
    WHERE run.end_sequence IS NOT NULL
    ORDER BY sequence
) AS step;
COMMENT ON VIEW runmeter.kept_steps IS
    'Private: a condition on packed_until passes over rows of steps without unpacking them.';

CREATE VIEW runmeter.run_steps AS
SELECT run_key, sequence, type, iteration, at_ms FROM runmeter.kept_steps;
COMMENT ON VIEW runmeter.run_steps IS 'One row for each step. A run''s steps count from 1.';

CREATE VIEW runmeter.agent_usage_calls AS
SELECT
    run.root_id,
    call.run_key,
    call.sequence,
    run.service,
    run.agent,
    turn.customer,
    call.provider,
    coalesce(call.response_model, call.model) AS model,
    call.model AS requested_model,
    call.service_tier,
    call.stop_reason,
    runmeter.time_of(call.at_ms) AS finished_at,
    call.at_ms AS finished_at_ms,
    call.duration_ms,
    call.input_tokens,
    call.output_tokens,
    call.input_tokens + call.output_tokens AS total_tokens,
    call.cache_read_tokens,
    call.cache_write_tokens,
    call.cache_write_1h_tokens,
    call.reasoning_tokens,
    call.input_audio_tokens,
    call.cache_read_audio_tokens,
    call.output_audio_tokens,
    call.web_searches,
    runmeter.cost_pico_usd(call),
    CASE
        WHEN runmeter.cost_pico_usd(call) IS NOT NULL THEN 'known'
        WHEN call.missing_rate IS NOT NULL THEN 'unknown_price'
        ELSE 'unknown_usage'
    END AS cost_status,
    call.price_version,
    call.price_key,
    call.missing_rate
FROM runmeter.calls AS call
JOIN runmeter.runs AS run USING (run_key)
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id;
COMMENT ON VIEW runmeter.agent_usage_calls IS
    'One row for each model call, reported or not. Joins to agent_usage_turns on root_id = id.';
COMMENT ON COLUMN runmeter.agent_usage_calls.model IS 'As the response names it, else as requested.';
COMMENT ON COLUMN runmeter.agent_usage_calls.input_tokens IS 'Includes cache reads and writes.';
COMMENT ON COLUMN runmeter.agent_usage_calls.output_tokens IS 'Includes reasoning.';
COMMENT ON COLUMN runmeter.agent_usage_calls.cost_pico_usd IS 'Exact; 10^12 to the dollar.';
COMMENT ON COLUMN runmeter.agent_usage_calls.missing_rate IS 'Why a call with usage has no cost.';

CREATE VIEW runmeter.agent_usage_turns AS
SELECT
    id,
    service,
    agent,
    customer,
    user_id,
    session_id,
    owner,
    origin,
    trace_id,
    platform,
    endpoint,
    conversation_id,
    thread_id,
    message_id,
    job_id,
    job_schedule,
    job_creator,
    job_target,
    coalesce(labels, '{}') AS labels,
    (
        SELECT call.model
        FROM runmeter.runs AS run,
            -- Before tables are analysed, a plain join would scan all calls for each turn.
            LATERAL (SELECT * FROM runmeter.calls WHERE run_key = run.run_key OFFSET 0) AS call
        WHERE run.root_id = turn.id
        ORDER BY run.run_key <> turn.id, call.at_ms - call.duration_ms, run.run_key, call.number
        LIMIT 1
    ) AS selected_model,
    runmeter.outcome(execution_status, verification_status) AS outcome,
    execution_status,
    verification_status,
    error_type,
    runmeter.time_of(started_at_ms) AS started_at,
    runmeter.time_of(finished_at_ms) AS finished_at,
    finished_at_ms - started_at_ms AS duration_ms,
    runs AS run_count,
    expected_calls AS call_count,
    expected_calls - reported_calls AS calls_without_usage,
    unpriced_calls AS calls_without_price,
    CASE WHEN usage_status = 'reported' AND calls = 0 THEN 0 ELSE input_tokens END AS input_tokens,
    CASE WHEN usage_status = 'reported' AND calls = 0 THEN 0 ELSE output_tokens END
        AS output_tokens,
    CASE WHEN usage_status = 'reported' AND calls = 0 THEN 0 ELSE input_tokens + output_tokens END
        AS total_tokens,
    cache_read_tokens,
    cache_write_tokens,
    reasoning_tokens,
    CASE WHEN cost_status = 'known' THEN runmeter.micro_usd(known_cost_pico_usd) END
        AS cost_micro_usd,
    CASE WHEN cost_status = 'known' OR reported_calls > unpriced_calls
        THEN runmeter.micro_usd(known_cost_pico_usd) END AS known_cost_micro_usd,
    CASE WHEN cost_status = 'known' OR reported_calls > unpriced_calls
        THEN known_cost_pico_usd END AS known_cost_pico_usd,
    usage_status,
    cost_status,
    trace_status,
    gap_count,
    missing_children,
    price_version
FROM runmeter.kept_turns AS turn;
COMMENT ON VIEW runmeter.agent_usage_turns IS
    'One row for each turn, finished or not: a root run with all its descendants.';
COMMENT ON COLUMN runmeter.agent_usage_turns.id IS 'The key of the root run.';
COMMENT ON COLUMN runmeter.agent_usage_turns.selected_model IS
    'The model that the root first asked for or, if it made no call, that a descendant did.';
COMMENT ON COLUMN runmeter.agent_usage_turns.outcome IS 'ok or error; NULL until the root ends.';
COMMENT ON COLUMN runmeter.agent_usage_turns.cost_micro_usd IS 'NULL unless cost_status is known.';
COMMENT ON COLUMN runmeter.agent_usage_turns.known_cost_micro_usd IS
    'The cost of the calls that have one, rounded once; NULL if none has.';
COMMENT ON COLUMN runmeter.agent_usage_turns.known_cost_pico_usd IS
    'The same, exact. Sum this over turns, then round with runmeter.micro_usd().';
COMMENT ON COLUMN runmeter.agent_usage_turns.missing_children IS
    'Declared children of which nothing has arrived, such as unused handoff tokens.';

CREATE VIEW runmeter.spend AS
SELECT
    starts_at AS quarter_hour,
    service,
    agent,
    customer,
    provider,
    model,
    calls,
    calls_without_usage,
    calls_without_price,
    failed_calls,
    duration_ms,
    CASE WHEN input_samples > 0 THEN input_tokens END AS input_tokens,
    input_samples,
    CASE WHEN output_samples > 0 THEN output_tokens END AS output_tokens,
    output_samples,
    CASE WHEN cache_read_samples > 0 THEN cache_read_tokens END AS cache_read_tokens,
    cache_read_samples,
    CASE WHEN cache_write_samples > 0 THEN cache_write_tokens END AS cache_write_tokens,
    cache_write_samples,
    CASE WHEN reasoning_samples > 0 THEN reasoning_tokens END AS reasoning_tokens,
    reasoning_samples,
    CASE WHEN calls > calls_without_usage + calls_without_price THEN known_cost_pico_usd END
        AS known_cost_pico_usd
FROM runmeter.spend_quarters;
COMMENT ON VIEW runmeter.spend IS
    'Calls by the quarter hour in which they ended. Kept for good: retention does not touch it.';
COMMENT ON COLUMN runmeter.spend.input_samples IS 'The calls that reported input tokens.';
COMMENT ON COLUMN runmeter.spend.known_cost_pico_usd IS
    'The cost of the calls that have one; NULL if none has.';

CREATE VIEW runmeter.rejects AS
SELECT
    runmeter.time_of(rejected_at_ms) AS rejected_at,
    reason,
    fields,
    topic,
    partition,
    "offset",
    bytes,
    run_key,
    sequence
FROM runmeter.rejected_input AS reject
WHERE rejected_at_ms > (SELECT cutoff_ms FROM runmeter.retention_cutoff)
  AND NOT EXISTS (
      SELECT FROM runmeter.runs AS run
      WHERE run.run_key = reject.run_key
        AND NOT EXISTS (SELECT FROM runmeter.kept_turns WHERE id = run.root_id)
  );
COMMENT ON VIEW runmeter.rejects IS 'Input that was refused: where and why, never its payload.';
