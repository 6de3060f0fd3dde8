SELECT
    {keys}
    calls,
    calls_without_usage,
    calls_without_price,
    failed_calls,
    duration_ms,
    CASE WHEN input_samples > 0 THEN input_tokens END AS input_tokens,
    CASE WHEN output_samples > 0 THEN output_tokens END AS output_tokens,
    CASE WHEN cache_read_samples > 0 THEN cache_read_tokens END AS cache_read_tokens,
    CASE WHEN cache_write_samples > 0 THEN cache_write_tokens END AS cache_write_tokens,
    CASE WHEN reasoning_samples > 0 THEN reasoning_tokens END AS reasoning_tokens,
    CASE WHEN calls > calls_without_usage + calls_without_price THEN known_cost_pico_usd END
        AS cost_pico_usd
FROM runmeter.{table}
WHERE {conditions}
