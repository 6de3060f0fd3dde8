CREATE TABLE runmeter.price_schedules (
    version integer PRIMARY KEY CHECK (version > 0),
    -- Counts publications from 1.
    position integer NOT NULL UNIQUE,
    content_hash text NOT NULL,
    published_at timestamptz NOT NULL,
    -- NULL for the first version, which covers the past.
    effective_from timestamptz,
    models integer NOT NULL,
    -- The canonical form that content_hash is taken of. jsonb would rewrite it.
    contents json NOT NULL,
    CHECK ((position = 1) = (effective_from IS NULL)),
    -- Otherwise the price of a turn would depend on when its events arrive.
    CHECK (effective_from >= published_at + interval '5 minutes')
);

CREATE FUNCTION runmeter.refuse_price_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'A published price version is immutable: % is refused.', TG_OP
        USING HINT = 'Publish a new version with `runmeter prices publish`.';
END
$$;

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON runmeter.price_schedules
    FOR EACH STATEMENT EXECUTE FUNCTION runmeter.refuse_price_change();

CREATE VIEW runmeter.price_versions AS
SELECT
    version,
    content_hash,
    published_at,
    effective_from,
    models,
    version = (
        SELECT version FROM runmeter.price_schedules
        WHERE effective_from IS NULL OR effective_from <= now()
        ORDER BY effective_from DESC NULLS LAST, position DESC
        LIMIT 1
    ) AS in_force,
    contents
FROM runmeter.price_schedules;
