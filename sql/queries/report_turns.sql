SELECT *, runmeter.outcome(execution_status, verification_status) AS outcome
FROM runmeter.kept_turns AS turn
WHERE {conditions}
ORDER BY {order}
LIMIT {limit}
