-- Each call as a row of the spend tables.
SELECT
    {keys}
    1::bigint AS calls,
    (call.cost_pico_usd IS NULL AND call.missing_rate IS NULL)::int::bigint AS calls_without_usage,
    (call.cost_pico_usd IS NULL AND call.missing_rate IS NOT NULL)::int::bigint
        AS calls_without_price,
    (call.stop_reason IS NOT DISTINCT FROM 'error')::int::bigint AS failed_calls,
    call.duration_ms,
    call.input_tokens,
    num_nonnulls(call.input_tokens)::bigint AS input_samples,
    call.output_tokens,
    num_nonnulls(call.output_tokens)::bigint AS output_samples,
    call.cache_read_tokens,
    num_nonnulls(call.cache_read_tokens)::bigint AS cache_read_samples,
    call.cache_write_tokens,
    num_nonnulls(call.cache_write_tokens)::bigint AS cache_write_samples,
    call.reasoning_tokens,
    num_nonnulls(call.reasoning_tokens)::bigint AS reasoning_samples,
    call.cost_pico_usd AS known_cost_pico_usd
FROM runmeter.kept_calls AS call
WHERE {conditions}
