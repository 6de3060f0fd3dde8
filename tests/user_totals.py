"""What the totals by user must be, whatever has happened to a database."""

_SUMS = """
    sum(calls), sum(charges), sum(calls_without_usage),
    sum(calls_without_price + charges_without_price), sum(failed_calls), sum(duration_ms),
    sum(input_tokens), sum(output_samples), sum(unverified_calls), sum(known_cost_pico_usd)
"""
_OF_CALLS = """
    count(*) FILTER (WHERE sequence > 0), count(*) FILTER (WHERE sequence < 0),
    count(*) FILTER (WHERE cost_status = 'unknown_usage'), count(missing_rate),
    count(*) FILTER (WHERE stop_reason = 'error'), sum(duration_ms), coalesce(sum(input_tokens), 0),
    count(output_tokens), count(reporter), coalesce(sum(known_cost_pico_usd), 0)
"""
# The blocks and quarter hours, of which the latter have 0 days, that differ from the single calls.
DISAGREEMENTS = f"""
    WITH start AS (
        SELECT runmeter.time_of(greatest(from_ms, last_far_ms + 1)) FROM runmeter.user_totals_start
    ),
    totals AS (
        SELECT starts_at, days, user_id, customer IS NULL, {_SUMS}
        FROM runmeter.user_spend_by_block WHERE starts_at >= (TABLE start)
        GROUP BY 1, 2, 3, 4 HAVING sum(calls + charges) <> 0
        UNION ALL
        SELECT starts_at, 0, user_id, customer IS NULL, {_SUMS}
        FROM runmeter.user_spend_by_quarter WHERE starts_at >= (TABLE start)
        GROUP BY 1, 2, 3, 4 HAVING sum(calls + charges) <> 0
    ), calls AS (
        SELECT runmeter.time_of(at_ms - at_ms % step_ms), days, user_id, customer IS NULL,
            {_OF_CALLS}
        FROM runmeter.kept_calls,
            unnest(ARRAY[0, 2, 6, 18]) AS days, greatest(days * 86400000::bigint, 900000) AS step_ms
        WHERE runmeter.time_of(at_ms - at_ms % step_ms) >= (TABLE start)
        GROUP BY 1, 2, 3, 4
    )
    SELECT each::text FROM (
        (TABLE totals EXCEPT TABLE calls) UNION ALL (TABLE calls EXCEPT TABLE totals)
    ) AS each
"""
