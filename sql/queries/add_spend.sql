-- The braces stand for the columns that are summed, which are the fields of Spend.
WITH added AS MATERIALIZED (
    SELECT *, substr(
        sha256(convert_to(ROW(service, agent, customer, provider, model)::text, 'UTF8')), 1, 16
    ) AS hash
    FROM unnest($1::runmeter.spend_quarters[])
), quarters AS (
    INSERT INTO runmeter.spend_quarters AS old
    SELECT starts_at, hash, service, agent, customer, provider, model, {columns}
    FROM added ORDER BY 1, 2
    ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
)
INSERT INTO runmeter.spend_days AS old
SELECT date_bin('1 day', starts_at, 'epoch'), hash, service, agent, customer, provider, model, {sums}
FROM added GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY 1, 2
ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
