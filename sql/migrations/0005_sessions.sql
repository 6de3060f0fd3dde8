-- Sessions and jobs. Both are a series: the turns that share an id.

CREATE INDEX tombstones_by_start ON runmeter.tombstones (started_at_ms);
CREATE INDEX rejected_input_by_time ON runmeter.rejected_input (rejected_at_ms);

-- The earliest start among a series' deleted turns. The row goes with the series' last turn.
CREATE TABLE runmeter.series_deletions (
    kind text NOT NULL,
    series_id text NOT NULL,
    started_at_ms bigint NOT NULL,
    PRIMARY KEY (series_id, kind)
);

CREATE VIEW runmeter.series_members AS
SELECT 'session'::text AS kind, session_id AS series_id, id AS turn_id, started_at_ms
FROM runmeter.turns
UNION ALL
SELECT 'job', job_id, id, started_at_ms FROM runmeter.turns;
COMMENT ON VIEW runmeter.series_members IS
    'Private: the session and the job of each turn, expired or not; NULL for none.';

CREATE VIEW runmeter.series AS
SELECT
    total.kind,
    total.series_id,
    CASE WHEN deletion.started_at_ms IS NULL OR deletion.started_at_ms > total.first_start_ms
        THEN total.first_turn_id END AS first_turn_id,
    total.last_started_at,
    last.finished_at AS last_finished_at,
    last.outcome AS last_outcome,
    last.error_type AS last_error_type,
    total.turn_count,
    total.error_count,
    total.call_count,
    total.calls_without_usage,
    total.calls_without_price,
    -- The zero of a turn without calls must not pass for the total of turns that reported nothing.
    CASE WHEN reported THEN coalesce(total.input_tokens, 0) ELSE total.input_tokens END
        AS input_tokens,
    CASE WHEN reported THEN coalesce(total.output_tokens, 0) ELSE total.output_tokens END
        AS output_tokens,
    CASE WHEN known THEN runmeter.micro_usd(coalesce(pico_usd, 0)) END AS cost_micro_usd,
    runmeter.micro_usd(CASE WHEN known THEN coalesce(pico_usd, 0) ELSE pico_usd END)
        AS known_cost_micro_usd,
    CASE
        WHEN reported THEN 'reported'
        WHEN total.call_count > total.calls_without_usage THEN 'partial'
        ELSE 'unavailable'
    END AS usage_status,
    CASE
        WHEN known THEN 'known'
        WHEN usage_unknown THEN 'unknown_usage'
        ELSE 'unknown_price'
    END AS cost_status
FROM (
    -- An expired member joins no turn: it can be the first, but adds to no total.
    SELECT
        kind,
        series_id,
        min(started_at_ms) AS first_start_ms,
        (array_agg(turn_id ORDER BY started_at_ms, turn_id))[1] AS first_turn_id,
        (array_agg(id ORDER BY finished_at DESC, id) FILTER (WHERE finished_at IS NOT NULL))[1]
            AS last_turn_id,
        max(started_at) AS last_started_at,
        count(id) AS turn_count,
        count(*) FILTER (WHERE outcome = 'error') AS error_count,
        sum(call_count) AS call_count,
        sum(calls_without_usage) AS calls_without_usage,
        sum(calls_without_price) AS calls_without_price,
        sum(input_tokens) FILTER (WHERE call_count > 0) AS input_tokens,
        sum(output_tokens) FILTER (WHERE call_count > 0) AS output_tokens,
        sum(known_cost_pico_usd) FILTER (WHERE call_count > 0) AS pico_usd,
        bool_and(usage_status = 'reported') AS reported,
        bool_and(cost_status = 'known') AS known,
        bool_or(cost_status = 'unknown_usage') AS usage_unknown
    FROM runmeter.series_members
    LEFT JOIN runmeter.agent_usage_turns ON id = turn_id
    WHERE series_id IS NOT NULL
    GROUP BY kind, series_id
    HAVING count(id) > 0
) AS total
LEFT JOIN runmeter.series_deletions AS deletion USING (kind, series_id)
LEFT JOIN runmeter.agent_usage_turns AS last ON last.id = total.last_turn_id;
COMMENT ON VIEW runmeter.series IS 'Private: what agent_sessions and agent_jobs have in common.';

CREATE VIEW runmeter.agent_sessions AS
SELECT
    series_id AS session_id,
    first.id AS first_turn_id,
    first.started_at AS created_at,
    first.service,
    first.agent,
    first.customer,
    first.user_id,
    first.owner,
    first.origin,
    first.platform,
    first.endpoint,
    first.conversation_id,
    first.thread_id,
    first.message_id,
    first.job_id,
    last_started_at,
    last_finished_at,
    last_outcome,
    last_error_type,
    turn_count,
    error_count,
    series.call_count,
    series.calls_without_usage,
    series.calls_without_price,
    series.input_tokens,
    series.output_tokens,
    series.input_tokens + series.output_tokens AS total_tokens,
    series.cost_micro_usd,
    series.known_cost_micro_usd,
    series.usage_status,
    series.cost_status
FROM runmeter.series
LEFT JOIN runmeter.agent_usage_turns AS first ON first.id = series.first_turn_id
WHERE kind = 'session';
COMMENT ON VIEW runmeter.agent_sessions IS
    'One row for each session: provenance from its first turn, totals over its kept turns.';
COMMENT ON COLUMN runmeter.agent_sessions.first_turn_id IS
    'NULL, with every column up to job_id, once the first turn has expired or been erased.';
COMMENT ON COLUMN runmeter.agent_sessions.last_outcome IS 'Of the turn that finished last.';
COMMENT ON COLUMN runmeter.agent_sessions.error_count IS 'Turns whose outcome is error.';
COMMENT ON COLUMN runmeter.agent_sessions.cost_micro_usd IS 'NULL unless cost_status is known.';
COMMENT ON COLUMN runmeter.agent_sessions.known_cost_micro_usd IS
    'The cost of the calls that have one, rounded once; NULL if none has.';

CREATE VIEW runmeter.agent_jobs AS
SELECT
    series_id AS job_id,
    first.id AS first_turn_id,
    first.started_at AS created_at,
    first.service,
    first.agent,
    first.customer,
    first.user_id,
    first.owner,
    first.origin,
    first.platform,
    first.endpoint,
    first.conversation_id,
    first.thread_id,
    first.message_id,
    first.session_id,
    first.job_schedule,
    first.job_creator,
    first.job_target,
    last_started_at,
    last_finished_at,
    last_outcome,
    last_error_type,
    turn_count,
    error_count,
    series.call_count,
    series.calls_without_usage,
    series.calls_without_price,
    series.input_tokens,
    series.output_tokens,
    series.input_tokens + series.output_tokens AS total_tokens,
    series.cost_micro_usd,
    series.known_cost_micro_usd,
    series.usage_status,
    series.cost_status
FROM runmeter.series
LEFT JOIN runmeter.agent_usage_turns AS first ON first.id = series.first_turn_id
WHERE kind = 'job';
COMMENT ON VIEW runmeter.agent_jobs IS
    'One row for each scheduled job: provenance from its first turn, totals over its kept turns.';
COMMENT ON COLUMN runmeter.agent_jobs.first_turn_id IS
    'NULL, with every column up to job_target, once the first turn has expired or been erased.';
COMMENT ON COLUMN runmeter.agent_jobs.last_outcome IS 'Of the turn that finished last.';
COMMENT ON COLUMN runmeter.agent_jobs.error_count IS 'Turns whose outcome is error.';
COMMENT ON COLUMN runmeter.agent_jobs.cost_micro_usd IS 'NULL unless cost_status is known.';
COMMENT ON COLUMN runmeter.agent_jobs.known_cost_micro_usd IS
    'The cost of the calls that have one, rounded once; NULL if none has.';
