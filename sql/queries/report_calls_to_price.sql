SELECT {keys} call.*
FROM runmeter.kept_calls AS call
WHERE {conditions}
