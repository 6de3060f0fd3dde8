SELECT calls.*
FROM unnest($1::text[], $2::integer[]) AS wanted (run_key, sequence)
-- OFFSET keeps this a look-up by primary key, whatever the statistics say.
CROSS JOIN LATERAL (
    SELECT * FROM runmeter.calls WHERE (run_key, sequence) = (wanted.run_key, wanted.sequence)
    OFFSET 0
) AS calls
WHERE calls.missing_rate IS NOT NULL
