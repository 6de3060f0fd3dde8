-- The pruning mark, and those of the turns $1 that have a tombstone.
SELECT pruned_turns_ms, ARRAY(
    SELECT root_id FROM runmeter.tombstones WHERE root_id = ANY(string_to_array($1, ' '))
)
FROM runmeter.retention
