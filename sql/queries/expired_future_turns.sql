-- As expired_turns, for those that arrived before their own start.
SELECT id, runs + calls AS size, arrived_at_ms AS position
FROM runmeter.turns
WHERE started_at_ms > arrived_at_ms
  AND arrived_at_ms BETWEEN $3 AND $1
  AND runmeter.retained_from_ms(turns, $2) <= $1
ORDER BY arrived_at_ms
LIMIT $4
