SELECT
    {keys}
    1::bigint AS calls,
    (call.cost_pico_usd IS NULL AND call.missing_rate IS NULL)::int::bigint AS calls_without_usage,
    (call.cost_pico_usd IS NULL AND call.missing_rate IS NOT NULL)::int::bigint
        AS calls_without_price,
    (call.stop_reason IS NOT DISTINCT FROM 'error')::int::bigint AS failed_calls,
    call.duration_ms,
    call.input_tokens,
    call.output_tokens,
    call.cache_read_tokens,
    call.cache_write_tokens,
    call.reasoning_tokens,
    call.cost_pico_usd
FROM runmeter.kept_calls AS call
WHERE {conditions}
