-- $1: the cutoff. $2: how many.
WITH deleted AS (
    DELETE FROM runmeter.rejected_input
    WHERE id = ANY(ARRAY(
        SELECT id FROM runmeter.rejected_input WHERE rejected_at_ms <= $1 LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM deleted
