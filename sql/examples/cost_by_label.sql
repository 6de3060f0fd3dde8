-- Cost by the label `team`. Exact amounts are summed, then rounded once.
SELECT
    labels ->> 'team' AS team,
    count(*) AS turns,
    runmeter.micro_usd(sum(known_cost_pico_usd)) * 0.000001 AS known_cost_usd,
    count(*) FILTER (WHERE cost_status <> 'known') AS turns_of_unknown_cost
FROM runmeter.agent_usage_turns
GROUP BY team
ORDER BY team;
