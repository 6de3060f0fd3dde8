-- Calls without a cost, and why: no usage came, or missing_rate names what to add to the prices.
SELECT provider, model, cost_status, missing_rate, count(*) AS calls
FROM runmeter.agent_usage_calls
WHERE cost_status <> 'known'
GROUP BY provider, model, cost_status, missing_rate
ORDER BY calls DESC, provider, model, cost_status;
