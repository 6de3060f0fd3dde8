-- Keeps whatever is deleted, since how much of a turn a prune met is a matter of timing.
CREATE SCHEMA graveyard;
CREATE TABLE graveyard.turns (LIKE runmeter.turns);
CREATE TABLE graveyard.runs (LIKE runmeter.runs);
CREATE TABLE graveyard.calls (LIKE runmeter.calls);
CREATE TABLE graveyard.steps (LIKE runmeter.steps);

CREATE FUNCTION graveyard.bury() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO graveyard.%I TABLE deleted', TG_TABLE_NAME);
    RETURN NULL;
END $$;

CREATE TRIGGER bury AFTER DELETE ON runmeter.turns REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION graveyard.bury();
CREATE TRIGGER bury AFTER DELETE ON runmeter.calls REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION graveyard.bury();
CREATE TRIGGER bury AFTER DELETE ON runmeter.steps REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION graveyard.bury();
CREATE TRIGGER bury AFTER DELETE ON runmeter.runs REFERENCING OLD TABLE AS deleted
    EXECUTE FUNCTION graveyard.bury();

CREATE VIEW graveyard.events AS
SELECT run_key, step.* FROM graveyard.steps, runmeter.unpack_steps(packed) AS step
UNION ALL
SELECT run_key, sequence, 'model_finished', iteration, at_ms FROM graveyard.calls
UNION ALL
SELECT run_key, 0, 'started', 0, started_at_ms FROM graveyard.runs WHERE started_at_ms IS NOT NULL
UNION ALL
SELECT run_key, end_sequence, runmeter.last_step(execution_status), iterations, finished_at_ms
FROM graveyard.runs WHERE end_sequence IS NOT NULL;
