-- $1: the cutoff. $2: how many. A producer that a writer has locked has just been heard from.
-- Its own clock has no say: if that is behind, its counts would restart and show a false loss.
WITH deleted AS (
    DELETE FROM runmeter.producer_ledger
    WHERE id = ANY(ARRAY(
        SELECT id FROM runmeter.producer_ledger WHERE arrived_at_ms <= $1
        LIMIT $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING sent_at_ms
)
UPDATE runmeter.retention
SET pruned_producers_ms = greatest(pruned_producers_ms, (SELECT max(sent_at_ms) FROM deleted))
RETURNING (SELECT count(*) FROM deleted)
