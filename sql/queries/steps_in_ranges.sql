SELECT steps.run_key, packed
FROM unnest($1::text[], $2::integer[], $3::integer[]) AS wanted (run_key, low, high)
JOIN runmeter.steps
    ON steps.run_key = wanted.run_key AND last_sequence >= low AND first_sequence <= high
