-- The catalog, and the nodes that cache it.

CREATE FUNCTION wall_clock() RETURNS bigint LANGUAGE sql AS $$
    SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint
$$;

-- Waits as any change would for a lock on a whole table, and writes nothing.
CREATE FUNCTION probe() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM take_locks('{}');
    LOCK TABLE states, usage, messages IN ROW EXCLUSIVE MODE;
END $$;

CREATE FUNCTION announce(p_payloads text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_notify(current_schema(), payload) FROM unnest(p_payloads) payload;
END $$;

-- What changed after the version `p_seen`, or everything if that is null or too long ago.
CREATE FUNCTION read_catalog(
    p_seen bigint, OUT version bigint, OUT is_frozen boolean, OUT is_whole boolean,
    OUT keys uuid[], OUT entries bytea[], OUT stamps bigint[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT c.version, c.is_frozen INTO version, is_frozen FROM cluster c;
    is_whole := (p_seen BETWEEN version - 10000 AND version) IS NOT TRUE;
    SELECT array_agg(key), array_agg(entry), array_agg(stamp) INTO keys, entries, stamps FROM catalog
    WHERE stamp > CASE WHEN is_whole THEN 0 ELSE p_seen END;
END $$;

-- Stores a change that a node worked out from the version `p_seen`. `p_state_ids` are an import's queues.
-- It stores nothing if the queues to delete hold more messages than `p_messages_max`.
CREATE FUNCTION change_catalog(
    p_seen bigint, p_locks bigint[], p_keys uuid[], p_entries bytea[], p_deleted bigint[],
    p_queues bigint[], p_projects text[], p_shards integer[], p_types text[], p_retentions bigint[],
    p_dedup_windows bigint[], p_in_flight_caps integer[], p_group_caps integer[], p_state_ids bigint[],
    p_messages_max bigint, OUT new_version bigint, OUT deleted_messages bigint
) LANGUAGE plpgsql AS $$
DECLARE
    s states;
    q record;
BEGIN
    PERFORM take_locks(p_locks);
    SELECT coalesce(sum(stored), 0) INTO deleted_messages FROM states WHERE queue = ANY (p_deleted);
    IF deleted_messages > p_messages_max THEN
        RETURN;
    END IF;
    UPDATE cluster SET version = version + 1 WHERE version = p_seen RETURNING version INTO new_version;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    INSERT INTO catalog SELECT unnest(p_keys), unnest(p_entries), new_version
    ON CONFLICT (key) DO UPDATE SET entry = excluded.entry, stamp = excluded.stamp;
    DELETE FROM catalog WHERE stamp = new_version - 10001 AND entry IS NULL;
    FOR s IN SELECT * FROM states WHERE queue = ANY (p_deleted) LOOP
        s := clear(s);
        INSERT INTO trash VALUES (s.state_id);
        DELETE FROM states WHERE state_id = s.state_id;
    END LOOP;
    FOR q IN
        SELECT * FROM unnest(
            p_queues, p_projects, p_shards, p_types, p_retentions, p_dedup_windows, p_in_flight_caps, p_group_caps, p_state_ids
        ) given (queue, project, shard, type, retention, dedup_window, in_flight_cap, group_cap, state_id)
    LOOP
        -- The check for caps needs a row for the shard.
        INSERT INTO usage (project, shard) VALUES (q.project, q.shard) ON CONFLICT DO NOTHING;
        IF q.state_id IS NOT NULL THEN
            s := staged(q.state_id);
            UPDATE states SET queue = q.queue, project = q.project, shard = q.shard, importer = NULL
            WHERE state_id = s.state_id;
            UPDATE usage SET stored = stored + s.stored, bytes = bytes + s.bytes, in_flight = in_flight + s.in_flight
            WHERE project = q.project AND shard = q.shard;
        END IF;
        INSERT INTO states (queue, project, shard, stamp, is_fifo, is_broadcast, retention, dedup_window, in_flight_cap, group_cap)
        VALUES (
            q.queue, q.project, q.shard, new_version, q.type = 'fifo', q.type = 'broadcast', q.retention, q.dedup_window,
            q.in_flight_cap, q.group_cap
        )
        ON CONFLICT (queue) DO UPDATE SET stamp = excluded.stamp, is_broadcast = excluded.is_broadcast,
            retention = excluded.retention, dedup_window = excluded.dedup_window, in_flight_cap = excluded.in_flight_cap,
            group_cap = excluded.group_cap;
    END LOOP;
    PERFORM announce('{catalog}');
END $$;

CREATE FUNCTION set_frozen(p_is_frozen boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(change_lock(), 0);
    UPDATE cluster SET is_frozen = p_is_frozen, version = version + 1;
    PERFORM announce('{catalog}');
END $$;

-- A node trusts its cache for three seconds after a beat, so one that has been silent for longer does not count.
CREATE VIEW live_nodes AS SELECT * FROM nodes WHERE beat_at > clock_timestamp() - interval '4 s';

CREATE FUNCTION have_all_seen(p_version bigint, p_asker uuid) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT EXISTS (SELECT FROM live_nodes WHERE seen < p_version AND id <> p_asker)
$$;

CREATE FUNCTION exchange_reports(p_node uuid, p_report bytea) RETURNS SETOF bytea LANGUAGE sql AS $$
    SELECT take_locks('{}');
    UPDATE nodes SET report = p_report WHERE id = p_node AND report IS DISTINCT FROM p_report;
    SELECT report FROM live_nodes WHERE id <> p_node AND report IS NOT NULL;
$$;

CREATE FUNCTION read_clock() RETURNS SETOF clock LANGUAGE sql AS $$ SELECT * FROM clock $$;

-- A node that finds no other starts the service: a freeze ends, and downtime earns a redrive no credit.
CREATE FUNCTION start_node(p_now bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM nodes WHERE beat_at > clock_timestamp() - interval '15 s') THEN
        IF (SELECT is_frozen FROM cluster) THEN
            PERFORM set_frozen(false);
        END IF;
        UPDATE redrives SET paced_from = p_now, paced_moved = moved WHERE status = 'running';
    END IF;
END $$;

-- `was_known` is false if the node is new, or was taken for dead. The arrays say how far its live readers are.
-- A node of format 1 learns from `format` that it must stop, so this and `read_catalog` keep their signatures.
CREATE FUNCTION beat(
    p_node uuid, p_seen bigint, p_now bigint, p_expiry_held_until bigint, p_state_ids bigint[], p_next_seqs bigint[],
    OUT was_known boolean, OUT latest bigint, OUT expiry_held_until bigint, OUT live uuid[], OUT format integer
) LANGUAGE plpgsql AS $$
BEGIN
    -- This row's lock makes nodes beat one at a time.
    UPDATE clock c SET latest = greatest(c.latest, p_now),
        expiry_held_until = greatest(c.expiry_held_until, p_expiry_held_until)
    RETURNING c.* INTO latest, expiry_held_until;
    UPDATE nodes SET seen = p_seen, beat_at = clock_timestamp() WHERE id = p_node;
    was_known := FOUND;
    IF NOT was_known THEN
        INSERT INTO nodes (id, seen, beat_at, key_id) VALUES (p_node, p_seen, clock_timestamp(), own_key_id());
        PERFORM announce('{nodes}');
    END IF;
    -- A row that is locked is left for the next beat, so that no beat waits for a queue.
    UPDATE readers r SET next_seq = p_next_seqs[array_position(p_state_ids, r.state_id)]
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM readers WHERE node = p_node AND next_seq < p_next_seqs[array_position(p_state_ids, state_id)]
        FOR UPDATE SKIP LOCKED
    ));
    live := ARRAY(SELECT id FROM live_nodes ORDER BY id);
    SELECT c.format INTO format FROM cluster c;
END $$;

CREATE FUNCTION stop_node(p_node uuid, p_now bigint) RETURNS void LANGUAGE sql AS $$
    UPDATE clock SET latest = greatest(latest, p_now);
    DELETE FROM nodes WHERE id = p_node;
    SELECT announce('{nodes}');
$$;
