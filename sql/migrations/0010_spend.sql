-- Spend: charges, kept labels, service tiers, totals by user, and a queue before the tables.

-- The key of each label that outlives the retention, and since when, in milliseconds.
ALTER TABLE runmeter.retention ADD COLUMN kept_label_since jsonb NOT NULL DEFAULT '{}';
-- Up to this time, pruning has deleted calls that are in the totals by user, or the reverse.
ALTER TABLE runmeter.retention ADD COLUMN pruned_user_spend_ms bigint NOT NULL DEFAULT -1;

ALTER TABLE runmeter.spend_quarters
    ADD COLUMN charges bigint NOT NULL DEFAULT 0,
    ADD COLUMN charges_without_price bigint NOT NULL DEFAULT 0,
    ADD COLUMN unverified_calls bigint NOT NULL DEFAULT 0,
    ADD COLUMN unverified_cost_pico_usd numeric NOT NULL DEFAULT 0,
    ADD COLUMN labels jsonb,
    ADD COLUMN tier text;
ALTER TABLE runmeter.spend_days
    ADD COLUMN charges bigint NOT NULL DEFAULT 0,
    ADD COLUMN charges_without_price bigint NOT NULL DEFAULT 0,
    ADD COLUMN unverified_calls bigint NOT NULL DEFAULT 0,
    ADD COLUMN unverified_cost_pico_usd numeric NOT NULL DEFAULT 0,
    ADD COLUMN labels jsonb,
    ADD COLUMN tier text;

-- Names are too long for an index and may be NULL, so a row's key holds a hash of them.
CREATE FUNCTION runmeter.slice_of(names text) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN substr(sha256(convert_to(names, 'UTF8')), 1, 16);

CREATE FUNCTION runmeter.spend_slice(
    service text, agent text, customer text, provider text, model text, labels jsonb, tier text
) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
    RETURN runmeter.slice_of(
        ROW(service, agent, customer, provider, model)::text
            || coalesce(labels::text, '') || coalesce('/' || tier, '')
    );

-- Millions of absurd calls could overflow a sum of tokens or time, which would stop every roll-up.
CREATE FUNCTION runmeter.capped(amount numeric) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN greatest(-1e18, least(amount, 1e18));
CREATE FUNCTION runmeter.capped(amount bigint, more bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN greatest((-1e18)::bigint, least(least(amount, 1e18::bigint) + more, 1e18::bigint));

-- Their spend was stored without tiers. Later changes to it have none either, so that a call is
-- always taken out of the row that it was added to.
CREATE TABLE runmeter.quarters_without_tiers (starts_at timestamptz PRIMARY KEY);
INSERT INTO runmeter.quarters_without_tiers SELECT DISTINCT starts_at FROM runmeter.spend_quarters;

-- Days again, with all customers as one, named ''. Its size does not grow with their number.
CREATE TABLE runmeter.spend_day_totals (
    LIKE runmeter.spend_days INCLUDING DEFAULTS, PRIMARY KEY (starts_at, slice)
) WITH (fillfactor = 70);

INSERT INTO runmeter.spend_day_totals
SELECT
    starts_at, runmeter.spend_slice(service, agent, left(customer, 0), provider, model, NULL, NULL),
    service, agent, left(customer, 0), provider, model, sum(calls), sum(calls_without_usage),
    sum(calls_without_price), sum(failed_calls), runmeter.capped(sum(duration_ms)),
    runmeter.capped(sum(input_tokens)), sum(input_samples),
    runmeter.capped(sum(output_tokens)), sum(output_samples),
    runmeter.capped(sum(cache_read_tokens)), sum(cache_read_samples),
    runmeter.capped(sum(cache_write_tokens)), sum(cache_write_samples),
    runmeter.capped(sum(reasoning_tokens)), sum(reasoning_samples), sum(known_cost_pico_usd)
FROM runmeter.spend_days
GROUP BY starts_at, service, agent, left(customer, 0), provider, model;

-- The fields of these two types are in the order of state/spend.py.
DROP TYPE runmeter.spend_sums;
CREATE TYPE runmeter.spend_sums AS (
    calls bigint,
    calls_without_usage bigint,
    calls_without_price bigint,
    charges bigint,
    charges_without_price bigint,
    known_cost_pico_usd numeric,
    failed_calls bigint,
    duration_ms bigint,
    input_tokens bigint,
    input_samples bigint,
    output_tokens bigint,
    output_samples bigint,
    cache_read_tokens bigint,
    cache_read_samples bigint,
    cache_write_tokens bigint,
    cache_write_samples bigint,
    reasoning_tokens bigint,
    reasoning_samples bigint,
    unverified_calls bigint,
    unverified_cost_pico_usd numeric
);

-- A change goes to the totals by user if `for_user`, and to spend if it has a model.
CREATE TYPE runmeter.spend_change AS (
    starts_at timestamptz, service text, agent text, customer text, provider text, model text,
    labels jsonb, tier text, user_id text, for_user boolean, sums runmeter.spend_sums
);

CREATE FUNCTION runmeter.user_change(
    starts_at timestamptz, service text, customer text, user_id text, sums runmeter.spend_sums
) RETURNS runmeter.spend_change LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (
        starts_at, service, NULL, customer, NULL, NULL, NULL, NULL, user_id, true, sums
    )::runmeter.spend_change;

-- Runs statements after writing out these lists, which have an item for each field of spend_sums.
-- It is dropped at the end of this migration.
CREATE PROCEDURE runmeter.with_sums(statements text) LANGUAGE plpgsql AS $$
DECLARE
    list record;
BEGIN
    FOR list IN
        SELECT name, string_agg(format(
            CASE WHEN attname ~ '_(tokens|ms)$' THEN coalesce(capped, plain) ELSE plain END,
            attname, atttypid::regtype
        ), ', ' ORDER BY attnum) AS items
        FROM pg_attribute, (
            VALUES
                ('{sums}', '%1$s', NULL),
                ('{widened}', '%1$s::%2$s', NULL),
                ('{totals}', 'runmeter.total(%1$s) AS %1$s', 'runmeter.capped(sum(%1$s)) AS %1$s'),
                (
                    '{additions}', '%1$s = old.%1$s + excluded.%1$s',
                    '%1$s = runmeter.capped(old.%1$s, excluded.%1$s)'
                )
        ) AS form (name, plain, capped)
        WHERE attrelid = 'runmeter.spend_sums'::regclass
        GROUP BY name
    LOOP
        statements := replace(statements, list.name, list.items);
    END LOOP;
    EXECUTE statements;
END $$;

-- One row for each batch whose spend has not been rolled up yet.
CREATE TABLE runmeter.spend_queue (
    queued_at timestamptz NOT NULL DEFAULT now(),
    size integer NOT NULL,
    slices runmeter.spend_change[] NOT NULL,
    -- Changes of the totals by user alone.
    user_slices runmeter.spend_change[] NOT NULL
);
DO $$
BEGIN
    ALTER TABLE runmeter.spend_queue
        ALTER slices SET COMPRESSION lz4, ALTER user_slices SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- This PostgreSQL was built without it. Its own method is only slower.
END $$;

-- The stored calls by user. Of turns without a user, all customers are one, named ''.
CREATE TABLE runmeter.user_spend_quarters (
    starts_at timestamptz NOT NULL,
    duration_ms bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cache_read_tokens bigint NOT NULL,
    cache_write_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    calls integer NOT NULL,
    calls_without_usage integer NOT NULL,
    calls_without_price integer NOT NULL,
    charges integer NOT NULL,
    charges_without_price integer NOT NULL,
    failed_calls integer NOT NULL,
    input_samples integer NOT NULL,
    output_samples integer NOT NULL,
    cache_read_samples integer NOT NULL,
    cache_write_samples integer NOT NULL,
    reasoning_samples integer NOT NULL,
    unverified_calls integer NOT NULL,
    known_cost_pico_usd numeric NOT NULL,
    unverified_cost_pico_usd numeric NOT NULL,
    user_id text,
    service text NOT NULL,
    customer text,
    slice bytea NOT NULL
) WITH (fillfactor = 90);

CREATE FUNCTION runmeter.customer_of_user(user_id text, customer text) RETURNS text
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN user_id IS NULL THEN left(customer, 0) ELSE customer END;

-- What these turns have in user_spend_quarters, times `sign`.
CREATE FUNCTION runmeter.user_spend_of(turn_ids bigint[], sign integer DEFAULT 1)
    RETURNS TABLE (
        starts_at timestamptz, user_id text, service text, customer text, sums runmeter.spend_sums
    ) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT
        runmeter.time_of(at_ms - at_ms % 900000),
        root.user_id,
        run.service,
        runmeter.customer_of_user(root.user_id, root.customer),
        (
            sign * count(*) FILTER (WHERE sequence > 0),
            sign * count(*) FILTER (WHERE cost IS NULL AND missing_rate IS NULL),
            sign * count(missing_rate) FILTER (WHERE sequence > 0),
            sign * count(*) FILTER (WHERE sequence < 0),
            sign * count(missing_rate) FILTER (WHERE sequence < 0),
            sign * coalesce(sum(cost), 0),
            sign * count(*) FILTER (WHERE stop_reason = 'error'),
            sign * runmeter.capped(sum(call.duration_ms)),
            sign * runmeter.capped(coalesce(sum(call.input_tokens), 0)),
            sign * count(call.input_tokens),
            sign * runmeter.capped(coalesce(sum(call.output_tokens), 0)),
            sign * count(call.output_tokens),
            sign * runmeter.capped(coalesce(sum(call.cache_read_tokens), 0)),
            sign * count(call.cache_read_tokens),
            sign * runmeter.capped(coalesce(sum(call.cache_write_tokens), 0)),
            sign * count(call.cache_write_tokens),
            sign * runmeter.capped(coalesce(sum(call.reasoning_tokens), 0)),
            sign * count(call.reasoning_tokens),
            sign * count(reporter),
            sign * coalesce(sum(cost) FILTER (WHERE reporter IS NOT NULL), 0)
        )::runmeter.spend_sums
    -- OFFSET keeps these look-ups by primary key, whatever the statistics say.
    FROM unnest(turn_ids) AS wanted (id),
        LATERAL (SELECT * FROM runmeter.runs WHERE (turn_id, ordinal) = (wanted.id, 0) OFFSET 0)
            AS root,
        LATERAL (SELECT * FROM runmeter.runs WHERE turn_id = root.turn_id OFFSET 0) AS run,
        LATERAL (
            SELECT *, coalesce(small_cost_pico_usd, huge_cost_pico_usd) AS cost
            FROM runmeter.calls WHERE (turn_id, ordinal) = (run.turn_id, run.ordinal)
            OFFSET 0
        ) AS call
        JOIN runmeter.call_names AS names ON names.id = call.names_id
    GROUP BY 1, 2, 3, 4;
END;

-- The same by user alone, in blocks of days counted from 1970. Most users come back, so a month has
-- far fewer of these. A block that begins by retention.pruned_user_spend_ms is no longer kept up.
CREATE TABLE runmeter.user_spend_blocks (
    starts_at timestamptz NOT NULL,
    days integer NOT NULL,
    has_customer boolean NOT NULL,
    LIKE runmeter.spend_sums,
    user_id text,
    slice bytea NOT NULL,
    PRIMARY KEY (days, starts_at, slice)
) WITH (fillfactor = 80);

-- history/reports/user_totals.py has the same lengths.
CREATE FUNCTION runmeter.user_blocks_of(at timestamptz)
    RETURNS TABLE (block timestamptz, days integer) LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT date_bin(days * interval '1 day', at, 'epoch'), days
    FROM (VALUES (2), (6), (18)) AS each (days);
END;

-- One row. The blocks hold the quarter hours before this time, which moves on by the hour. So a
-- busy user's blocks are written once an hour, and not at every roll-up.
CREATE TABLE runmeter.user_blocks_end (ends_at timestamptz NOT NULL);
INSERT INTO runmeter.user_blocks_end VALUES ('-infinity');

-- Adds to the blocks those of these changes that are before their end. Then it moves that end on
-- towards `up_to`. The changes must be in user_spend_quarters already.
CALL runmeter.with_sums($sql$
CREATE FUNCTION runmeter.add_to_user_blocks(changes runmeter.spend_change[], up_to timestamptz)
    RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    old_end CONSTANT timestamptz := (TABLE runmeter.user_blocks_end);
    new_end CONSTANT timestamptz
        := greatest(old_end, date_bin('1 hour', up_to - interval '15 min', 'epoch'));
    emptied tid[];
BEGIN
    IF changes IS NULL AND new_end = old_end THEN
        RETURN;
    END IF;
    UPDATE runmeter.user_blocks_end SET ends_at = new_end WHERE ends_at < new_end;
    WITH added AS (
        INSERT INTO runmeter.user_spend_blocks AS old
        SELECT
            block, days, has_customer, {totals}, user_id,
            runmeter.slice_of(ROW(user_id, has_customer)::text)
        FROM (
            SELECT starts_at, user_id, customer IS NOT NULL AS has_customer, (sums).*
            FROM unnest(changes) WHERE starts_at < old_end
            UNION ALL
            SELECT starts_at, user_id, customer IS NOT NULL, {sums}
            FROM runmeter.user_spend_quarters WHERE starts_at >= old_end AND starts_at < new_end
        ) AS change, runmeter.user_blocks_of(starts_at)
        WHERE block > (SELECT runmeter.time_of(pruned_user_spend_ms) FROM runmeter.retention)
            IS NOT FALSE
        GROUP BY block, days, has_customer, user_id
        -- Rows that are read together then share pages.
        ORDER BY block, days
        ON CONFLICT (days, starts_at, slice) DO UPDATE SET {additions}
        RETURNING ctid AS place, calls + charges AS size
    )
    SELECT array_agg(place) INTO emptied FROM added WHERE size <= 0;
    DELETE FROM runmeter.user_spend_blocks WHERE ctid = ANY(emptied);
END $$
$sql$);

-- Step: Totalling spend by user
DO $$
BEGIN
    -- Tables that were analysed while empty would be planned for as if they stayed so.
    IF EXISTS (SELECT FROM runmeter.runs) THEN
        ANALYZE runmeter.runs, runmeter.calls, runmeter.call_names, runmeter.steps;
    END IF;
END $$;
CALL runmeter.with_sums($sql$
    INSERT INTO runmeter.user_spend_quarters (starts_at, user_id, service, customer, slice, {sums})
    SELECT
        starts_at, user_id, service, customer,
        runmeter.slice_of(ROW(user_id, service, customer)::text), (sums).*
    FROM runmeter.user_spend_of(ARRAY(SELECT turn_id FROM runmeter.runs WHERE ordinal = 0))
    ORDER BY starts_at
$sql$);
ALTER TABLE runmeter.user_spend_quarters ADD PRIMARY KEY (starts_at, slice);
CREATE INDEX user_spend_by_user ON runmeter.user_spend_quarters (user_id);
SELECT runmeter.add_to_user_blocks(NULL, least(now(), max(starts_at)))
FROM runmeter.user_spend_quarters HAVING count(*) > 0;

-- One writer at a time changes the totals of spend, so no other waits for a row.
CREATE FUNCTION runmeter.lock_spend(wait boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    lock_id CONSTANT bigint := hashtextextended('runmeter.lock_spend', 0);
BEGIN
    IF wait THEN
        PERFORM pg_advisory_xact_lock(lock_id);
    END IF;
    RETURN pg_try_advisory_xact_lock(lock_id);
END $$;

-- Moves the queue into the tables, once the budgets of 0013 have counted it.
CALL runmeter.with_sums($sql$
CREATE FUNCTION runmeter.roll_up_spend(wait boolean) RETURNS void LANGUAGE plpgsql
    SET enable_seqscan = on SET work_mem = '64MB' AS $$
DECLARE
    emptied tid[];
    late runmeter.spend_change[];
    latest timestamptz;
BEGIN
    IF NOT runmeter.lock_spend(wait) THEN
        RETURN;
    END IF;
    PERFORM runmeter.count_budget_spend();

    WITH taken AS (
        DELETE FROM runmeter.spend_queue WHERE is_counted RETURNING slices, user_slices
    ), change AS MATERIALIZED (
        SELECT
            starts_at, service, agent, customer, provider, model, labels, tier, user_id, for_user,
            (sums).*
        FROM taken, unnest(slices || user_slices)
    ), added AS MATERIALIZED (
        SELECT
            starts_at, service, agent, customer, provider, model, labels, tier,
            runmeter.spend_slice(service, agent, customer, provider, model, labels, tier) AS slice,
            {totals}
        FROM change
        WHERE model IS NOT NULL
        GROUP BY starts_at, service, agent, customer, provider, model, labels, tier
    ), quarters AS (
        INSERT INTO runmeter.spend_quarters AS old
            (starts_at, service, agent, customer, provider, model, labels, tier, slice, {sums})
        TABLE added
        ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
    ), days AS (
        INSERT INTO runmeter.spend_days AS old
            (starts_at, service, agent, customer, provider, model, labels, tier, slice, {sums})
        SELECT
            date_bin('1 day', starts_at, 'epoch'), service, agent, customer, provider, model, labels,
            tier, slice, {totals}
        FROM added
        GROUP BY 1, service, agent, customer, provider, model, labels, tier, slice
        ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
    ), day_totals AS (
        INSERT INTO runmeter.spend_day_totals AS old
            (starts_at, service, agent, customer, provider, model, labels, tier, slice, {sums})
        SELECT
            date_bin('1 day', starts_at, 'epoch'), service, agent, anyone, provider, model, labels,
            tier, runmeter.spend_slice(service, agent, anyone, provider, model, labels, tier),
            {totals}
        FROM added, left(customer, 0) AS anyone
        GROUP BY 1, service, agent, anyone, provider, model, labels, tier
        ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
    ), by_user AS MATERIALIZED (
        SELECT
            starts_at, user_id, service, runmeter.customer_of_user(user_id, customer) AS customer,
            {totals}
        FROM change
        WHERE for_user
        GROUP BY 1, 2, 3, 4
    ), users AS (
        INSERT INTO runmeter.user_spend_quarters AS old
            (starts_at, user_id, service, customer, {sums}, slice)
        SELECT *, runmeter.slice_of(ROW(user_id, service, customer)::text) FROM by_user
        ON CONFLICT (starts_at, slice) DO UPDATE SET {additions}
        RETURNING ctid AS place, calls + charges AS size
    )
    SELECT
        (SELECT array_agg(place) FROM users WHERE size <= 0),
        array_agg(runmeter.user_change(starts_at, service, customer, user_id, ({sums})))
            FILTER (WHERE starts_at < (TABLE runmeter.user_blocks_end)),
        max(starts_at) FILTER (WHERE starts_at <= now())
    INTO emptied, late, latest
    FROM by_user;

    -- A row whose calls have all moved to another customer would name its user for nothing.
    DELETE FROM runmeter.user_spend_quarters WHERE ctid = ANY(emptied);
    -- By the calls' time and not the clock's, so that a backlog is not late.
    PERFORM runmeter.add_to_user_blocks(late, latest);
END $$
$sql$);

CREATE VIEW runmeter.queued_spend AS
SELECT starts_at, service, agent, customer, provider, model, labels, tier, (sums).*
FROM runmeter.spend_queue, unnest(slices);
COMMENT ON VIEW runmeter.queued_spend IS 'Private: changes of spend that are not rolled up yet.';

CALL runmeter.with_sums($sql$
CREATE VIEW runmeter.spend_by_quarter AS
SELECT starts_at, service, agent, customer, provider, model, labels, tier, {sums}
FROM runmeter.spend_quarters
UNION ALL
TABLE runmeter.queued_spend;
COMMENT ON VIEW runmeter.spend_by_quarter IS
    'Private: rows to sum. A slice may have several, and a change may be negative.';

CREATE VIEW runmeter.spend_by_day AS
SELECT starts_at, service, agent, customer, provider, model, labels, tier, {sums}
FROM runmeter.spend_days
UNION ALL
SELECT
    date_bin('1 day', starts_at, 'epoch'), service, agent, customer, provider, model, labels, tier,
    {sums}
FROM runmeter.queued_spend;
COMMENT ON VIEW runmeter.spend_by_day IS 'Private: the same by UTC day.';

CREATE VIEW runmeter.all_spend_by_day AS
SELECT starts_at, service, agent, customer, provider, model, labels, tier, {sums}
FROM runmeter.spend_day_totals
UNION ALL
SELECT
    date_bin('1 day', starts_at, 'epoch'), service, agent, left(customer, 0), provider, model,
    labels, tier, {sums}
FROM runmeter.queued_spend;
COMMENT ON VIEW runmeter.all_spend_by_day IS 'Private: the same, with all customers as one.';

CREATE VIEW runmeter.queued_user_spend AS
SELECT starts_at, user_id, service, runmeter.customer_of_user(user_id, customer) AS customer, (sums).*
FROM runmeter.spend_queue, unnest(slices || user_slices)
WHERE for_user;
COMMENT ON VIEW runmeter.queued_user_spend IS 'Private: as queued_spend, for the totals by user.';

CREATE VIEW runmeter.user_spend_by_quarter AS
SELECT * FROM (
    SELECT starts_at, user_id, service, customer, {widened} FROM runmeter.user_spend_quarters
    UNION ALL
    TABLE runmeter.queued_user_spend
) AS change
-- Without IS TRUE, the planner would take this for a bound, and expect few rows of any period.
WHERE (
    starts_at
        > (SELECT runmeter.time_of(cutoff_ms) - interval '15 min' FROM runmeter.retention_cutoff)
) IS TRUE;
COMMENT ON VIEW runmeter.user_spend_by_quarter IS 'Private: rows to sum, until they expire.';

CREATE VIEW runmeter.user_spend_by_block AS
SELECT * FROM (
    SELECT starts_at, days, user_id, CASE WHEN has_customer THEN '' END AS customer, {sums}
    FROM runmeter.user_spend_blocks
    UNION ALL
    SELECT block, days, user_id, left(customer, 0), {sums}
    FROM (
        SELECT starts_at, user_id, service, customer, {widened} FROM runmeter.user_spend_quarters
        -- With two bounds, the planner expects few rows.
        WHERE starts_at BETWEEN (TABLE runmeter.user_blocks_end) AND 'infinity'
        UNION ALL
        TABLE runmeter.queued_user_spend
    ) AS recent, runmeter.user_blocks_of(starts_at)
) AS change
WHERE (starts_at > (SELECT runmeter.time_of(cutoff_ms) FROM runmeter.retention_cutoff)) IS TRUE;
COMMENT ON VIEW runmeter.user_spend_by_block IS
    'Private: the same in blocks of days, with all customers as one.';
$sql$);
DROP PROCEDURE runmeter.with_sums;

CREATE FUNCTION runmeter.known_cost(pico_usd anyelement, fully_priced bigint) RETURNS anyelement
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS 'SELECT CASE WHEN fully_priced > 0 OR pico_usd > 0 THEN pico_usd END';
COMMENT ON FUNCTION runmeter.known_cost IS 'Private: a sum of costs, or NULL if nothing has one.';

CREATE OR REPLACE VIEW runmeter.spend AS
SELECT
    starts_at AS quarter_hour,
    service,
    agent,
    customer,
    provider,
    model,
    calls,
    calls_without_usage,
    calls_without_price,
    failed_calls,
    duration_ms,
    CASE WHEN input_samples > 0 THEN input_tokens END AS input_tokens,
    input_samples,
    CASE WHEN output_samples > 0 THEN output_tokens END AS output_tokens,
    output_samples,
    CASE WHEN cache_read_samples > 0 THEN cache_read_tokens END AS cache_read_tokens,
    cache_read_samples,
    CASE WHEN cache_write_samples > 0 THEN cache_write_tokens END AS cache_write_tokens,
    cache_write_samples,
    CASE WHEN reasoning_samples > 0 THEN reasoning_tokens END AS reasoning_tokens,
    reasoning_samples,
    runmeter.known_cost(
        known_cost_pico_usd,
        calls - calls_without_usage - calls_without_price + charges - charges_without_price
    ) AS known_cost_pico_usd,
    charges,
    charges_without_price,
    coalesce(labels, '{}') AS labels,
    unverified_calls,
    unverified_cost_pico_usd,
    tier AS service_tier
FROM (
    -- Only the quarter hours that have something queued need summing.
    SELECT * FROM runmeter.spend_by_quarter
    WHERE starts_at <> ALL(ARRAY(SELECT DISTINCT starts_at FROM runmeter.queued_spend))
    UNION ALL
    SELECT
        starts_at, service, agent, customer, provider, model, labels, tier,
        runmeter.total(calls), runmeter.total(calls_without_usage),
        runmeter.total(calls_without_price), runmeter.total(charges),
        runmeter.total(charges_without_price), runmeter.total(known_cost_pico_usd),
        runmeter.total(failed_calls), runmeter.total(duration_ms), runmeter.total(input_tokens),
        runmeter.total(input_samples), runmeter.total(output_tokens),
        runmeter.total(output_samples), runmeter.total(cache_read_tokens),
        runmeter.total(cache_read_samples), runmeter.total(cache_write_tokens),
        runmeter.total(cache_write_samples), runmeter.total(reasoning_tokens),
        runmeter.total(reasoning_samples),
        runmeter.total(unverified_calls), runmeter.total(unverified_cost_pico_usd)
    FROM runmeter.spend_by_quarter
    WHERE starts_at = ANY(ARRAY(SELECT DISTINCT starts_at FROM runmeter.queued_spend))
    GROUP BY starts_at, service, agent, customer, provider, model, labels, tier
) AS slice
-- A slice is left empty when all its calls have moved to another customer.
WHERE calls + charges > 0;
COMMENT ON VIEW runmeter.spend IS
    'Calls and charges by the quarter hour in which they ended. Retention does not touch it.';
COMMENT ON COLUMN runmeter.spend.known_cost_pico_usd IS
    'The cost of all that is priced; NULL if nothing is.';
COMMENT ON COLUMN runmeter.spend.unverified_cost_pico_usd IS
    'The part of the known cost that came from spans, which cannot show what is missing.';
COMMENT ON COLUMN runmeter.spend.service_tier IS
    'standard, batch and so on. NULL in quarter hours that had spend before it was kept by tier.';
COMMENT ON COLUMN runmeter.spend.labels IS 'Those that `runmeter init --keep-label` names.';

CREATE VIEW runmeter.user_spend AS
SELECT
    starts_at AS quarter_hour,
    user_id,
    service,
    customer,
    runmeter.total(calls) AS calls,
    runmeter.total(calls_without_usage) AS calls_without_usage,
    runmeter.total(calls_without_price) AS calls_without_price,
    runmeter.total(charges) AS charges,
    runmeter.total(charges_without_price) AS charges_without_price,
    runmeter.known_cost(sum(known_cost_pico_usd), runmeter.total(
        calls - calls_without_usage - calls_without_price + charges - charges_without_price
    )) AS known_cost_pico_usd
FROM runmeter.user_spend_by_quarter
WHERE user_id IS NOT NULL
GROUP BY starts_at, user_id, service, customer
HAVING sum(calls + charges) > 0;
COMMENT ON VIEW runmeter.user_spend IS
    'Each user''s cost by quarter hour. It expires with the retention, and goes with `forget`.';
