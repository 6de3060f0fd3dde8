-- How often each agent's turns failed in the last day, and how long they took.
SELECT
    agent,
    count(*) AS turns,
    round(100.0 * count(*) FILTER (WHERE outcome = 'error') / count(*), 1) AS error_percent,
    percentile_disc(0.5) WITHIN GROUP (ORDER BY duration_ms) AS median_ms,
    percentile_disc(0.95) WITHIN GROUP (ORDER BY duration_ms) AS p95_ms
FROM runmeter.agent_usage_turns
WHERE started_at >= now() - interval '1 day' AND outcome IS NOT NULL
GROUP BY agent
ORDER BY agent;
