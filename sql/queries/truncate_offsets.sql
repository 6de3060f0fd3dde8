-- The log ends at $5, below what was read from it. It is read again from its first offset, $4.
WITH truncated AS (
    UPDATE runmeter.stored_offsets
    SET stored = stored * int8multirange(int8range(0, $4)),
        deleted_before = least(deleted_before, $4),
        end_offset = NULL
    WHERE (topic, topic_id, partition) = ($1, $2, $3) AND upper(stored) > $5
    RETURNING topic, topic_id, partition, caught_up_at_ms
)
INSERT INTO runmeter.offset_gaps (topic, topic_id, partition, began_at_ms, offsets)
SELECT *, int8range($5, NULL) FROM truncated
