UPDATE runmeter.calls
SET cost_pico_usd = $3, price_key = $4, missing_rate = $5, price_version = $6
WHERE run_key = $1 AND sequence = $2 AND cost_pico_usd IS NULL
