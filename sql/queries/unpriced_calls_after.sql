-- The next $3 calls without a price, after the call ($1, $2).
SELECT page.run_key, page.sequence, runs.root_id
FROM (
    SELECT run_key, sequence FROM runmeter.calls
    WHERE missing_rate IS NOT NULL AND (run_key, sequence) > ($1, $2)
    ORDER BY run_key, sequence
    LIMIT $3
) AS page
JOIN runmeter.runs USING (run_key)
ORDER BY page.run_key, page.sequence
