-- Every price version. The contents come only with those whose hash is not in $1.
SELECT
    version,
    content_hash,
    coalesce(floor(extract(epoch FROM effective_from) * 1000)::bigint, 0) AS effective_from_ms,
    CASE WHEN content_hash <> ALL ($1::text[]) THEN contents::text END AS contents
FROM runmeter.price_schedules
ORDER BY position
