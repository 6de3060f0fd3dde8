-- What is missing, in three layers: from runs, from producers and from Kafka.

CREATE TABLE runmeter.stored_offsets (
    topic text NOT NULL,
    -- Kafka's id of the topic, which is new when it is recreated; empty if the broker has none.
    topic_id text NOT NULL,
    partition integer NOT NULL,
    -- Written in the transaction that stores the records, so a backup holds both or neither.
    stored int8multirange NOT NULL,
    -- Below this, Kafka has nothing left, and what was not stored is in offset_gaps.
    deleted_before bigint NOT NULL DEFAULT 0,
    first_seen_at_ms bigint NOT NULL DEFAULT runmeter.now_ms(),
    -- A worker's latest look at the partition.
    checked_at_ms bigint,
    end_offset bigint,
    -- All that Kafka held at this time is stored.
    caught_up_at_ms bigint,
    PRIMARY KEY (topic, topic_id, partition)
) WITH (fillfactor = 50);

CREATE TABLE runmeter.offset_gaps (
    topic text NOT NULL,
    topic_id text NOT NULL,
    partition integer NOT NULL,
    -- Open at the top if nobody can tell how many there were.
    offsets int8range NOT NULL,
    -- The partition's caught_up_at_ms when this was noticed: what is lost came after that.
    began_at_ms bigint,
    noticed_at_ms bigint NOT NULL DEFAULT runmeter.now_ms()
);

-- When each producer was last known to have lost nothing, and when its loss last grew.
CREATE TABLE runmeter.producer_losses (
    id text COLLATE "C" PRIMARY KEY REFERENCES runmeter.producer_ledger ON DELETE CASCADE,
    began_at_ms bigint NOT NULL,
    grew_at_ms bigint NOT NULL
);
CREATE FUNCTION runmeter.note_producer_loss() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO runmeter.producer_losses
    VALUES (NEW.id, least(OLD.sent_at_ms, NEW.sent_at_ms), NEW.arrived_at_ms)
    ON CONFLICT (id) DO UPDATE SET grew_at_ms = excluded.grew_at_ms;
    RETURN NULL;
END $$;
CREATE TRIGGER loss_began AFTER INSERT ON runmeter.producer_ledger FOR EACH ROW
    WHEN (NEW.emitted > NEW.received OR NEW.dropped > 0)
    EXECUTE FUNCTION runmeter.note_producer_loss();
CREATE TRIGGER loss_grew AFTER UPDATE ON runmeter.producer_ledger FOR EACH ROW
    WHEN (NEW.emitted - NEW.received > OLD.emitted - OLD.received OR NEW.dropped > OLD.dropped)
    EXECUTE FUNCTION runmeter.note_producer_loss();

CREATE INDEX runs_with_gaps ON runmeter.runs (root_id)
    WHERE greatest(gap_count, children - arrived_children) > 0;
-- Without these, the planner expects gaps in a third of all runs, and reads every turn for them.
CREATE STATISTICS runmeter.runs_with_gaps
    ON (greatest(gap_count, children - arrived_children)) FROM runmeter.runs;

CREATE VIEW runmeter.topic_lives AS
SELECT
    topic,
    topic_id,
    lead(min(first_seen_at_ms)) OVER (PARTITION BY topic ORDER BY min(first_seen_at_ms))
        AS replaced_at_ms
FROM runmeter.stored_offsets
GROUP BY topic, topic_id;
COMMENT ON VIEW runmeter.topic_lives IS 'Private: each topic that has gone by a name.';

CREATE VIEW runmeter.current_offsets AS
SELECT stored_offsets.*
FROM runmeter.stored_offsets JOIN runmeter.topic_lives USING (topic, topic_id)
WHERE replaced_at_ms IS NULL;
COMMENT ON VIEW runmeter.current_offsets IS 'Private: the partitions of today''s topics.';

-- Silence is timed by the database's clock, so a producer's wrong clock cannot cause it.
CREATE VIEW runmeter.producer_states AS
SELECT
    ledger.*,
    CASE
        WHEN closed THEN 'closed'
        -- Three heartbeats.
        WHEN runmeter.now_ms() <= arrived_at_ms + 90000 THEN 'live'
        WHEN heard.until_ms > arrived_at_ms + 90000 THEN 'silent'
        ELSE 'unknown'
    END AS state,
    coalesce(heard.until_ms >= arrived_at_ms + CASE WHEN closed THEN 0 ELSE 90001 END, false)
        AS gone,
    greatest(emitted - dropped - received, 0) AS lost
FROM runmeter.producer_ledger AS ledger
LEFT JOIN runmeter.current_offsets USING (topic, partition)
CROSS JOIN LATERAL (
    SELECT CASE WHEN ledger.topic IS NULL THEN runmeter.now_ms() ELSE caught_up_at_ms END
) AS heard (until_ms);
COMMENT ON VIEW runmeter.producer_states IS 'Private: the ledger, and who is still heard from.';

CREATE VIEW runmeter.producers AS
SELECT
    id,
    service,
    state,
    closed,
    runmeter.time_of(arrived_at_ms) AS last_seen_at,
    emitted,
    received,
    dropped,
    lost,
    topic,
    partition
FROM runmeter.producer_states
WHERE arrived_at_ms > (SELECT cutoff_ms FROM runmeter.retention_cutoff);
COMMENT ON VIEW runmeter.producers IS
    'One row for each producer process, with its counts of events as of its latest record.';
COMMENT ON COLUMN runmeter.producers.state IS
    'live, closed, silent (no heartbeat for 90 s), or unknown while the worker is behind.';
COMMENT ON COLUMN runmeter.producers.closed IS 'Until it is, more may be lost than lost says.';
COMMENT ON COLUMN runmeter.producers.last_seen_at IS 'When its latest record was stored.';
COMMENT ON COLUMN runmeter.producers.dropped IS 'Events that the producer gave up on.';
COMMENT ON COLUMN runmeter.producers.lost IS 'Events that it sent and that are not stored.';

CREATE VIEW runmeter.open_runs AS
SELECT
    run.run_key,
    run.root_id,
    run.parent_key,
    run.service,
    run.agent,
    turn.customer,
    run.producer,
    -- A producer that was pruned has been gone for the whole retention.
    CASE WHEN run.producer IS NOT NULL THEN coalesce(producer.gone, true) END AS abandoned,
    runmeter.time_of(run.started_at_ms) AS started_at,
    runmeter.time_of(run.last_event_at_ms) AS last_event_at,
    run.events,
    run.gap_count,
    run.calls,
    CASE WHEN run.reported_calls > run.unpriced_calls
        THEN runmeter.micro_usd(runmeter.known_cost_pico_usd(run)) END AS known_cost_micro_usd
FROM runmeter.runs AS run
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id
LEFT JOIN runmeter.producer_states AS producer ON producer.id = run.producer
WHERE run.finished_at_ms IS NULL;
COMMENT ON VIEW runmeter.open_runs IS 'One row for each run whose last step has not arrived.';
COMMENT ON COLUMN runmeter.open_runs.agent IS 'NULL if the run is known only from its children.';
COMMENT ON COLUMN runmeter.open_runs.abandoned IS
    'Its producer closed or fell silent, and the worker has caught up. NULL if none is known.';
COMMENT ON COLUMN runmeter.open_runs.known_cost_micro_usd IS
    'The cost of its calls that arrived and have one; NULL if none has.';

CREATE VIEW runmeter.kafka_gaps AS
SELECT
    CASE WHEN upper_inf(gap.offsets) THEN 'log_truncated' ELSE 'deleted_unread' END AS reason,
    gap.noticed_at_ms AS at_ms,
    gap.began_at_ms,
    topic,
    partition,
    unread.offsets
FROM runmeter.offset_gaps AS gap
JOIN runmeter.stored_offsets USING (topic, topic_id, partition)
-- A worker that was frozen with the records in hand can still store them.
CROSS JOIN LATERAL unnest(
    int8multirange(gap.offsets) - CASE WHEN upper_inf(gap.offsets) THEN '{}' ELSE stored END
) AS unread (offsets)
UNION ALL
SELECT
    'topic_recreated',
    replaced_at_ms,
    caught_up_at_ms,
    topic,
    partition,
    -- Past the end that was last seen, what is stored may have come from the new topic.
    int8range(least(
        lower(int8multirange(int8range(deleted_before, NULL)) - stored), coalesce(end_offset, 0)
    ), NULL)
FROM runmeter.stored_offsets JOIN runmeter.topic_lives USING (topic, topic_id)
WHERE replaced_at_ms IS NOT NULL;
COMMENT ON VIEW runmeter.kafka_gaps IS 'Private: the kafka layer of gaps.';

CREATE VIEW runmeter.gaps AS
SELECT
    'run' AS layer,
    gap.reason,
    gap.missing::bigint,
    'events' AS unit,
    runmeter.time_of(greatest(turn.active_at_ms, turn.arrived_at_ms)) AS seen_at,
    run.service,
    run.producer,
    run.run_key,
    NULL::text AS topic,
    NULL::integer AS partition,
    NULL::bigint AS first_offset,
    NULL::bigint AS last_offset,
    runmeter.time_of(turn.started_at_ms) AS began_at
FROM runmeter.runs AS run
JOIN runmeter.kept_turns AS turn ON turn.id = run.root_id
CROSS JOIN LATERAL (
    VALUES
        ('missing_events', run.gap_count, run.gap_count > 0 AND run.agent IS NOT NULL),
        ('missing_run', NULL, run.agent IS NULL),
        ('missing_children', NULL, run.arrived_children < run.children)
) AS gap (reason, missing, applies)
WHERE greatest(run.gap_count, run.children - run.arrived_children) > 0 AND gap.applies
UNION ALL
SELECT
    'run', 'abandoned', NULL, 'events', coalesce(runmeter.time_of(arrived_at_ms), last_event_at),
    run.service, run.producer, run.run_key, NULL, NULL, NULL, NULL, last_event_at
FROM runmeter.open_runs AS run
LEFT JOIN runmeter.producer_ledger AS ledger ON ledger.id = run.producer
WHERE run.abandoned
UNION ALL
SELECT
    'producer', gap.reason, gap.missing, 'events',
    -- A producer that lives on does not keep an old loss new.
    CASE WHEN gap.reason = 'silent' THEN last_seen_at ELSE runmeter.time_of(loss.grew_at_ms) END,
    service, id, NULL, topic, partition, NULL, NULL,
    CASE WHEN gap.reason = 'silent' THEN last_seen_at ELSE runmeter.time_of(loss.began_at_ms) END
FROM runmeter.producers
LEFT JOIN runmeter.producer_losses AS loss USING (id)
CROSS JOIN LATERAL (
    VALUES
        ('dropped', dropped, dropped > 0),
        ('lost', lost, lost > 0),
        ('silent', NULL, state = 'silent')
) AS gap (reason, missing, applies)
WHERE gap.applies
UNION ALL
SELECT
    'kafka', reason, upper(offsets) - lower(offsets), 'records', runmeter.time_of(at_ms),
    NULL, NULL, NULL, topic, partition, lower(offsets), upper(offsets) - 1,
    runmeter.time_of(began_at_ms)
FROM runmeter.kafka_gaps
WHERE at_ms > (SELECT cutoff_ms FROM runmeter.retention_cutoff);
COMMENT ON VIEW runmeter.gaps IS
    'One row for each loss. One event can show in all three layers: never add layers up.';
COMMENT ON COLUMN runmeter.gaps.layer IS 'run, producer or kafka.';
COMMENT ON COLUMN runmeter.gaps.missing IS 'How many, in unit. NULL: nobody can know.';
COMMENT ON COLUMN runmeter.gaps.seen_at IS 'When the latest evidence of it was stored.';
COMMENT ON COLUMN runmeter.gaps.began_at IS 'How far back it may reach. NULL: nobody can know.';
