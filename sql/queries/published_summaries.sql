SELECT summary.*, run.root_id, run.service, run.agent, turn.customer
FROM runmeter.run_summaries AS summary
JOIN runmeter.runs AS run USING (run_key)
JOIN runmeter.turns AS turn ON turn.id = run.root_id
WHERE run_key = ANY($1)
