SELECT *, runmeter.outcome(execution_status, verification_status) AS outcome
FROM runmeter.kept_turns
WHERE id = (SELECT root_id FROM runmeter.kept_runs WHERE run_key = $1)
