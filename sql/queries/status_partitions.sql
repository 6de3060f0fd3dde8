SELECT
    topic,
    partition,
    CASE WHEN end_offset IS NOT NULL THEN (
        SELECT coalesce(sum(upper(unread) - lower(unread)), 0)::bigint
        FROM unnest(
            int8multirange(int8range(least(deleted_before, end_offset), end_offset)) - stored
        ) AS unread
    ) END AS lag_records,
    (runmeter.now_ms() - checked_at_ms) / 1000 AS checked_s_ago,
    (runmeter.now_ms() - coalesce(caught_up_at_ms, first_seen_at_ms)) / 1000 AS behind_s
FROM runmeter.current_offsets
ORDER BY topic, partition
