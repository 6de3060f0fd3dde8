-- $1: the cutoff. $2: the anchor. $3: the position to go on from. $4: how many.
-- No turn expires before its start has, unless its clock was ahead (expired_future_turns).
SELECT id, runs + calls AS size, started_at_ms AS position
FROM runmeter.turns
WHERE runmeter.time_of(started_at_ms) BETWEEN runmeter.time_of($3) AND runmeter.time_of($1)
  AND runmeter.retained_from_ms(turns, $2) <= $1
ORDER BY runmeter.time_of(started_at_ms)
LIMIT $4
