-- Who may do what. `runmeter init` grants it again after every migration.
CREATE TABLE runmeter.role_access (
    role text PRIMARY KEY,
    access text NOT NULL CHECK (access IN ('writer', 'reader', 'run-reader'))
);

-- A reader has no right to the tables, which hold expired turns until the next prune.
CREATE VIEW runmeter.kept_runs AS
SELECT run.*, runmeter.known_cost_pico_usd(run)
FROM runmeter.runs AS run
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id;
COMMENT ON VIEW runmeter.kept_runs IS 'Private: the runs that have not expired.';

CREATE VIEW runmeter.kept_calls AS
SELECT
    call.*,
    runmeter.cost_pico_usd(call),
    run.root_id,
    run.service,
    run.agent,
    turn.customer,
    turn.user_id,
    turn.session_id,
    turn.job_id,
    turn.labels
FROM runmeter.calls AS call
JOIN runmeter.runs AS run USING (run_key)
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id;
COMMENT ON VIEW runmeter.kept_calls IS
    'Private: the calls that have not expired, with what reports group them by.';
