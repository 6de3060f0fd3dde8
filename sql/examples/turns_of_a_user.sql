-- One user's turns, newest first. encode_identity gives an id the form in which it is stored.
SELECT id, started_at, agent, session_id, outcome, total_tokens, cost_micro_usd
FROM runmeter.agent_usage_turns
WHERE user_id = runmeter.encode_identity('u-17')
ORDER BY started_at DESC;
