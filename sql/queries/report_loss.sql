SELECT true FROM runmeter.gaps
WHERE layer <> 'run' AND reason <> 'silent' AND seen_at >= $1 AND seen_at < $2
LIMIT 1
