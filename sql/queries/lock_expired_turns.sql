-- Those of the turns $3 that no writer has renewed meanwhile. $1: the cutoff. $2: the anchor.
SELECT id FROM runmeter.turns
WHERE id = ANY($3) AND runmeter.retained_from_ms(turns, $2) <= $1
ORDER BY id
FOR UPDATE
