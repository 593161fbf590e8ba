-- Background work. Any node may do it, in small steps that take no queue's lock and wait for no row.

CREATE FUNCTION queues_behind(p_project text, p_now bigint, p_may_expire boolean) RETURNS TABLE (queue bigint)
LANGUAGE sql STABLE AS $$
    SELECT s.queue FROM states s
    WHERE s.project = coalesce(p_project, s.project) AND is_behind(s, p_now, p_may_expire) LIMIT 1000
$$;

-- Deletes up to 5,000 of the rows that a condition on `$1` and `$2` picks, and says whether it found as many.
CREATE FUNCTION sweep_rows(p_table regclass, p_condition text, p_first bigint, p_second bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    swept bigint;
BEGIN
    EXECUTE format(
        'DELETE FROM %1$s WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1$s WHERE %2$s LIMIT 5000 FOR UPDATE SKIP LOCKED))',
        p_table, p_condition
    ) USING p_first, p_second;
    GET DIAGNOSTICS swept = ROW_COUNT;
    RETURN swept = 5000;
END $$;

-- The same for the messages of a generation in the trash.
CREATE FUNCTION sweep_messages(p_generation bigint, OUT is_full boolean) LANGUAGE plpgsql AS $$
BEGIN
    WITH gone AS (
        DELETE FROM messages WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM messages WHERE generation = p_generation ORDER BY seq LIMIT 5000 FOR UPDATE SKIP LOCKED
        )) RETURNING content_id
    ), released AS (
        INSERT INTO releases (content_ids)
        SELECT array_agg(content_id) FROM gone WHERE content_id IS NOT NULL HAVING count(*) > 0
    )
    SELECT count(*) = 5000 INTO is_full FROM gone;
END $$;

-- Takes one step, and says whether more is left.
CREATE FUNCTION sweep(p_now bigint, p_replies_for bigint, p_attempts_for bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    has_more boolean := false;
    started timestamptz := clock_timestamp();
    feed bigint := 0;
    r record;
BEGIN
    IF NOT pg_try_advisory_xact_lock(change_lock(), 1) THEN
        RETURN false;
    END IF;
    WITH abandoned AS (
        DELETE FROM states WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM states WHERE queue IS NULL AND importer IS NULL FOR UPDATE SKIP LOCKED
        )) RETURNING state_id, generation
    )
    INSERT INTO trash SELECT unnest(ARRAY[state_id, generation]) FROM abandoned;

    FOR r IN SELECT generation FROM trash ORDER BY generation LOOP
        IF clock_timestamp() > started + interval '200 ms'
            OR sweep_messages(r.generation)
            OR sweep_rows('runs', 'generation = $1', r.generation, NULL)
            OR sweep_rows('groups', 'generation = $1', r.generation, NULL)
            OR sweep_rows('standings', 'generation = $1', r.generation, NULL)
            OR sweep_rows('schedules', 'state_id = $1', r.generation, NULL)
            OR sweep_rows('dedup', 'generation = $1', r.generation, NULL)
            OR sweep_rows('redrives', 'state_id = $1', r.generation, NULL)
        THEN
            has_more := true;
            EXIT;
        END IF;
        DELETE FROM trash WHERE generation = r.generation;
    END LOOP;

    has_more := sweep_contents() OR has_more;

    -- The most overdue come first, so that busy queues cannot keep the others from their turn.
    started := clock_timestamp();
    FOR r IN
        SELECT s.generation, p_now - s.dedup_window AS through FROM states s, LATERAL (
            SELECT d.at FROM dedup d WHERE d.generation = s.generation AND d.at >= 0 AND d.at <= p_now - s.dedup_window
            ORDER BY d.at LIMIT 1
        ) oldest
        WHERE s.is_fifo OR s.is_broadcast ORDER BY oldest.at + s.dedup_window
    LOOP
        has_more := sweep_rows('dedup', 'generation = $1 AND at >= 0 AND at <= $2 ORDER BY at', r.generation, r.through)
            OR has_more;
        IF clock_timestamp() > started + interval '200 ms' THEN
            has_more := true;
            EXIT;
        END IF;
    END LOOP;
    has_more := sweep_rows('replies', 'at <= $1 ORDER BY at', p_now - p_replies_for, NULL) OR has_more;
    has_more := sweep_rows('attempts', 'at <= $1 ORDER BY at', p_now - p_attempts_for, NULL) OR has_more;

    LOOP
        SELECT state_id INTO feed FROM broadcasts WHERE state_id > feed ORDER BY state_id LIMIT 1;
        EXIT WHEN NOT FOUND;
        -- The readers are looked up in the deleting statement, so it sees none without the reader that it is for.
        has_more := sweep_rows(
            'broadcasts',
            'state_id = $1 AND seq < (SELECT coalesce(min(next_seq), $2) FROM readers WHERE state_id = $1)
            ORDER BY seq',
            feed, 1::bigint << 62
        ) OR has_more;
    END LOOP;
    RETURN has_more;
END $$;

CREATE FUNCTION forget_dead_nodes() RETURNS void LANGUAGE sql AS $$
    DELETE FROM nodes WHERE id = ANY (ARRAY(
        SELECT id FROM nodes WHERE beat_at < clock_timestamp() - interval '15 s' FOR UPDATE SKIP LOCKED
    ))
$$;

-- Autovacuum looks once a minute, in which a busy queue leaves a gigabyte of dead rows. A vacuum reads whole
-- indexes, so a long backlog waits for more.
CREATE FUNCTION tables_to_vacuum() RETURNS TABLE (name text) LANGUAGE sql AS $$
    SELECT c.oid::regclass::text FROM pg_class c
    WHERE c.relnamespace = current_schema()::regnamespace AND c.relkind = 'r'
        AND (
            pg_stat_get_dead_tuples(c.oid) > 100000 + pg_stat_get_live_tuples(c.oid) / 4
            OR pg_stat_get_dead_tuples(c.reltoastrelid) > 100000 + pg_stat_get_live_tuples(c.reltoastrelid) / 4
        )
        AND (pg_stat_get_last_vacuum_time(c.oid) > clock_timestamp() - interval '5 s') IS NOT TRUE
$$;

CREATE FUNCTION disk_bytes() RETURNS bigint LANGUAGE sql AS $$
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
$$;
