SELECT calls.*
FROM unnest($1::text[], $2::integer[], $3::integer[]) AS wanted (run_key, low, high)
JOIN runmeter.calls ON calls.run_key = wanted.run_key AND sequence BETWEEN low AND high
