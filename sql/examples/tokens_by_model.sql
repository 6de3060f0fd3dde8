-- Calls and tokens of each model. Where `reported` is below `calls`, the sums are only a part.
SELECT
    provider,
    model,
    count(*) AS calls,
    count(total_tokens) AS reported,
    sum(input_tokens) AS input_tokens,
    sum(output_tokens) AS output_tokens
FROM runmeter.agent_usage_calls
GROUP BY provider, model
ORDER BY calls DESC, provider, model;
