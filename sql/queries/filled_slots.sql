SELECT parent_key, slot
FROM unnest($1::text[], $2::text[], $3::integer[]) AS wanted (root_id, parent_key, slot)
JOIN runmeter.runs USING (root_id, parent_key, slot)
