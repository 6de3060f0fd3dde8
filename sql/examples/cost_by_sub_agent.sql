-- Where the money of each kind of turn goes: its own calls, and those of its sub-agents.
SELECT
    turn.agent AS root_agent,
    call.agent AS calling_agent,
    count(*) AS calls,
    runmeter.micro_usd(sum(call.cost_pico_usd)) * 0.000001 AS known_cost_usd,
    count(*) - count(call.cost_pico_usd) AS calls_of_unknown_cost
FROM runmeter.agent_usage_calls AS call
JOIN runmeter.agent_usage_turns AS turn ON call.root_id = turn.id
GROUP BY 1, 2
ORDER BY 1, 2;
