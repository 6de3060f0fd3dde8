-- Keeps whatever is deleted, since how much of a turn a prune met is a matter of timing.
CREATE SCHEMA graveyard;
CREATE TABLE graveyard.turns (LIKE runmeter.turns);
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
