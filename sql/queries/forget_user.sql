-- All else that names the user $1, but for a budget of that user's own.
WITH totals AS (
    DELETE FROM runmeter.user_spend_quarters WHERE user_id = $1
), blocks AS (
    -- Newer blocks lost the user when the user's turns were subtracted.
    DELETE FROM runmeter.user_spend_blocks
    WHERE user_id = $1
      -- Always true. It lets the primary key, which begins with `days`, be used.
      AND days = ANY(ARRAY(SELECT days FROM runmeter.user_blocks_of(now())))
      AND starts_at <= (SELECT runmeter.time_of(pruned_user_spend_ms) FROM runmeter.retention)
), budgets AS (
    DELETE FROM runmeter.budget_spend
    WHERE subject = ARRAY[$1] AND budget_id = ANY(ARRAY(
        SELECT id FROM runmeter.budgets WHERE each = 'user'
    ))
), stops AS (
    UPDATE runmeter.stop_log SET match = '{}', reason = NULL, changed_at = clock_timestamp()
    WHERE match->>'user' = $1
      AND budget NOT IN (SELECT name FROM runmeter.budgets WHERE anchor = $1 AND filter ? 'user')
)
DELETE FROM runmeter.alert_outbox WHERE data->'match'->>'user' = $1
