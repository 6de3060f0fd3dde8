-- The turns $1 are about to go. A session or job that lives on remembers that it lost them;
-- one that does not leaves no trace.
WITH leaving AS MATERIALIZED (
    SELECT kind, series_id, min(started_at_ms) AS started_at_ms, (
        SELECT true FROM runmeter.series_members AS other
        WHERE (other.kind, other.series_id) = (member.kind, member.series_id)
          AND other.turn_id <> ALL($1)
        LIMIT 1
    ) AS lives_on
    FROM runmeter.series_members AS member
    WHERE turn_id = ANY($1)
    GROUP BY kind, series_id
), ended AS (
    DELETE FROM runmeter.series_deletions
    -- The first condition is for the index.
    WHERE series_id = ANY(ARRAY(SELECT series_id FROM leaving))
      AND (kind, series_id) IN (SELECT kind, series_id FROM leaving WHERE lives_on IS NULL)
)
INSERT INTO runmeter.series_deletions AS old
SELECT kind, series_id, started_at_ms FROM leaving WHERE lives_on
ON CONFLICT (series_id, kind) DO UPDATE SET started_at_ms = excluded.started_at_ms
WHERE excluded.started_at_ms < old.started_at_ms
