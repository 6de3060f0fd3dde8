-- The parts are report_part_of_spend and report_part_of_calls. The sums are the fields of Sums.
SELECT
    {keys}
    sum(calls) AS calls,
    sum(calls_without_usage),
    sum(calls_without_price),
    sum(failed_calls),
    sum(duration_ms),
    sum(input_tokens),
    sum(output_tokens),
    sum(cache_read_tokens),
    sum(cache_write_tokens),
    sum(reasoning_tokens),
    sum(cost_pico_usd) AS cost
FROM ({parts}) AS part
GROUP BY {keys} ()
HAVING sum(calls) > 0
ORDER BY {order}
