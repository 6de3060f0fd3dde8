INSERT INTO runmeter.rejected_input
SELECT * FROM unnest($1::runmeter.rejected_input[]) ORDER BY id
ON CONFLICT DO NOTHING
