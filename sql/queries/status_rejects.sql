SELECT reason, count(*) AS rejects
FROM runmeter.rejects
WHERE rejected_at > now() - $1::interval
GROUP BY reason
ORDER BY rejects DESC, reason
