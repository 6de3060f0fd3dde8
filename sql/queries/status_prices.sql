SELECT provider, model, missing_rate, count(*) AS calls
FROM runmeter.agent_usage_calls
WHERE missing_rate IS NOT NULL
  AND finished_at_ms > runmeter.now_ms() - (extract(epoch FROM $1::interval) * 1000)::bigint
GROUP BY provider, model, missing_rate
ORDER BY calls DESC, provider, model, missing_rate
LIMIT 50
