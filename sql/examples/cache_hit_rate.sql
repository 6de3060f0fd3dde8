-- The share of input tokens read from a cache, among the calls that reported both counts.
SELECT
    provider,
    model,
    count(*) AS calls,
    round(100 * sum(cache_read_tokens) / nullif(sum(input_tokens), 0), 1) AS cached_percent
FROM runmeter.agent_usage_calls
WHERE cache_read_tokens IS NOT NULL AND input_tokens IS NOT NULL
GROUP BY provider, model
ORDER BY provider, model;
