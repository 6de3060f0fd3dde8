UPDATE runmeter.calls
SET (small_cost_pico_usd, huge_cost_pico_usd, price_version, price_key, missing_rate)
    = ($3, $4, $5, $6, $7)
WHERE run_key = $1 AND sequence = $2 AND runmeter.cost_pico_usd(calls) IS NULL
