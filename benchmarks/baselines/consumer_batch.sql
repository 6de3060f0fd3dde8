-- One statement, and so one commit, for a batch. Only events that are new add to the totals.
WITH batch AS (
    SELECT * FROM unnest($1::event[])
), new_steps AS (
    INSERT INTO steps SELECT run_key, sequence, type, iteration, at_ms FROM batch
    ON CONFLICT DO NOTHING
    RETURNING run_key, sequence
), new AS (
    SELECT batch.* FROM batch JOIN new_steps USING (run_key, sequence)
), new_calls AS (
    INSERT INTO calls
    SELECT run_key, sequence, provider, model, at_ms, duration_ms,
        input_tokens, output_tokens, cache_read_tokens, cost_pico_usd
    FROM new WHERE model IS NOT NULL
), run_totals AS (
    INSERT INTO runs AS old
    SELECT run_key, min(agent), min(customer), min(user_id), min(session_id),
        min(at_ms) FILTER (WHERE type = 'started'), min(at_ms) FILTER (WHERE type = 'finished'),
        count(*), count(model), coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0),
        coalesce(sum(cost_pico_usd), 0)
    FROM new GROUP BY run_key
    ON CONFLICT (run_key) DO UPDATE SET
        user_id = coalesce(old.user_id, excluded.user_id),
        session_id = coalesce(old.session_id, excluded.session_id),
        started_at_ms = coalesce(old.started_at_ms, excluded.started_at_ms),
        finished_at_ms = coalesce(old.finished_at_ms, excluded.finished_at_ms),
        events = old.events + excluded.events,
        calls = old.calls + excluded.calls,
        input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cost_pico_usd = old.cost_pico_usd + excluded.cost_pico_usd
), spend_totals AS (
    INSERT INTO spend AS old
    SELECT at_ms / 900000, agent, customer, provider, model,
        count(*), sum(input_tokens), sum(output_tokens), sum(cost_pico_usd)
    FROM new WHERE model IS NOT NULL GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT (quarter, agent, customer, provider, model) DO UPDATE SET
        calls = old.calls + excluded.calls,
        input_tokens = old.input_tokens + excluded.input_tokens,
        output_tokens = old.output_tokens + excluded.output_tokens,
        cost_pico_usd = old.cost_pico_usd + excluded.cost_pico_usd
)
UPDATE progress SET events = events + (SELECT count(*) FROM new_steps)
