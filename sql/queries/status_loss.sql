-- Silence takes 90 s to show, so its window is that much longer.
SELECT layer, reason, count(*) AS gaps, sum(missing)::bigint AS missing, unit
FROM runmeter.gaps
WHERE seen_at > now() - $1::interval
    - CASE WHEN reason IN ('abandoned', 'silent') THEN interval '90 s' ELSE interval '0' END
GROUP BY layer, reason, unit
ORDER BY layer, reason
