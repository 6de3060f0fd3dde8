-- Those that the pruning mark has come to cover. $1: the cutoff. $2: how many.
WITH deleted AS (
    DELETE FROM runmeter.tombstones
    WHERE root_id = ANY(ARRAY(
        SELECT root_id FROM runmeter.tombstones
        WHERE started_at_ms <= (SELECT least(pruned_turns_ms, $1) FROM runmeter.retention)
        LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM deleted
