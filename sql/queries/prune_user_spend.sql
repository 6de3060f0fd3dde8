-- $1: the cutoff. $2: how many from each table.
WITH mark AS (
    UPDATE runmeter.retention SET pruned_user_spend_ms = $1 WHERE pruned_user_spend_ms < $1
), quarters AS (
    DELETE FROM runmeter.user_spend_quarters
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM runmeter.user_spend_quarters
        WHERE starts_at <= runmeter.time_of($1) - interval '15 min'
        LIMIT $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING 1
), blocks AS (
    -- All that are no longer kept up, expired or not: a forgotten turn would stay in them.
    DELETE FROM runmeter.user_spend_blocks
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM runmeter.user_spend_blocks
        -- Always true. It lets the primary key, which begins with `days`, be used.
        WHERE days = ANY(ARRAY(SELECT days FROM runmeter.user_blocks_of(now())))
          AND starts_at
            <= (SELECT runmeter.time_of(greatest($1, pruned_user_spend_ms)) FROM runmeter.retention)
        LIMIT $2 FOR UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT greatest((SELECT count(*) FROM quarters), (SELECT count(*) FROM blocks))
