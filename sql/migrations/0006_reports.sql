-- Indexes for reports and the dashboard. Every index slows ingest, so there are few.

-- The dearest turns.
CREATE INDEX turns_by_cost ON runmeter.turns (coalesce(small_cost_pico_usd, huge_cost_pico_usd));

-- Every report tells of the turns that it may be missing calls of.
CREATE INDEX turns_incomplete ON runmeter.turns (runmeter.time_of(started_at_ms))
    WHERE trace_status <> 'complete';

-- Calls arrive nearly in order of time, so a summary of each block range does, and costs little.
CREATE INDEX calls_by_time ON runmeter.calls USING brin (at_ms int8_minmax_multi_ops)
    WITH (pages_per_range = 64, autosummarize = on);
