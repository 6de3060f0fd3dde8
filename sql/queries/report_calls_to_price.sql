SELECT {keys} call.*
FROM runmeter.calls AS call
JOIN runmeter.runs AS run USING (run_key)
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id
WHERE {conditions}
