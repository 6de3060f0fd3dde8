DELETE FROM runmeter.rejected_input WHERE id = ANY($1) RETURNING id
