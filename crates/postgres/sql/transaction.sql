-- Every change to queues is a transaction of `enter`, some calls, and `readiness`, sent in one piece.
--
-- A project's queues are spread over eight shards, each with an advisory lock. `enter` takes all the locks that
-- the calls need, in order, so nothing deadlocks and the calls need no row locks.
--
-- The queue tables are empty one minute and huge the next, so no statement leaves the planner a choice: each
-- orders by the one index that it means, and rows are changed by their ctid.

-- Shared by every change; a freeze, a change of keys or a migration takes it alone.
CREATE FUNCTION change_lock() RETURNS integer LANGUAGE sql STABLE AS $$ SELECT 'cluster'::regclass::oid::integer $$;

-- The node planned its calls from a cached catalog that is out of date. It reads the catalog and tries again.
CREATE FUNCTION refuse_stale() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the node''s catalog is out of date' USING ERRCODE = 'AQ001';
END $$;

-- Every change passes here, so a node changes nothing through functions that it was not built with, and neither claims
-- nor writes with the wrong keys.
CREATE FUNCTION take_locks(p_locks bigint[], OUT is_frozen boolean) LANGUAGE plpgsql AS $$
DECLARE
    c cluster;
    key_ids text[] := own_key_ids();
BEGIN
    PERFORM pg_advisory_xact_lock_shared(change_lock(), 0);
    IF current_setting('ackq.functions_digest', true) IS DISTINCT FROM functions_digest() THEN
        RAISE 'another release of ackq has upgraded the schema, so this node stops' USING ERRCODE = '57000';
    END IF;
    SELECT * INTO c FROM cluster;
    IF NOT do_keys_fit(c, key_ids) THEN
        RAISE 'another node has changed the encryption key' USING ERRCODE = '57000';
    END IF;
    is_frozen := c.is_frozen;
    PERFORM pg_advisory_xact_lock(key) FROM unnest(p_locks) key;
END $$;

CREATE FUNCTION enter(
    p_locks bigint[], p_queues bigint[], p_stamps bigint[], p_is_frozen boolean,
    p_now bigint, p_is_clock_running boolean, p_may_expire boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    is_frozen boolean := take_locks(p_locks);
    ignored text;
BEGIN
    IF p_is_frozen <> is_frozen OR EXISTS (
        SELECT FROM unnest(p_queues, p_stamps) seen (queue, stamp)
        WHERE seen.stamp IS DISTINCT FROM (SELECT s.stamp FROM states s WHERE s.queue = seen.queue)
    ) THEN
        PERFORM refuse_stale();
    END IF;
    -- The wait for the locks must not come out of a claim's time.
    IF p_is_clock_running THEN
        p_now := p_now + floor(1000 * greatest(0, date_part('epoch', clock_timestamp() - now())));
    END IF;
    ignored := set_config('ackq.now', p_now::text, true) || set_config('ackq.may_expire', p_may_expire::text, true);
END $$;

-- What long polls and live readers need to know. Where groups or keys hold messages back, `servable` is a guess,
-- but never zero for something that is. Empty queues wake nobody and are left out, since a topic may have thousands.
CREATE FUNCTION readiness(p_queues bigint[])
RETURNS TABLE (queue bigint, servable bigint, can_overlap boolean, next_due bigint, next_seq bigint, kept_from bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s states;
BEGIN
    FOR s IN SELECT * FROM states q WHERE q.queue = ANY (p_queues) AND (q.stored > 0 OR q.is_broadcast) LOOP
        queue := s.queue;
        servable := s.stored - s.in_flight - s.delayed - s.damaged;
        can_overlap := false;
        IF s.in_flight >= s.in_flight_cap OR s.ranked_ready > 0 AND NOT can_serve(s, false) THEN
            servable := 0;
        ELSIF s.is_fifo AND servable > 0 THEN
            servable := CASE WHEN first_turn(s, false) IS NULL THEN 0 ELSE least(servable, 8) END;
            can_overlap := servable > 0 OR first_turn(s, true) IS NOT NULL;
        ELSIF s.group_cap IS NOT NULL OR s.keyed > 0 THEN
            servable := least(servable, 8);
        END IF;
        IF s.in_flight < s.in_flight_cap THEN
            servable := least(servable, s.in_flight_cap - s.in_flight);
        END IF;
        next_due := s.next_due;
        next_seq := s.next_seq;
        kept_from := s.kept_from;
        RETURN NEXT;
    END LOOP;
END $$;

-- Says whether the project has room for so much more without asking the shards that this transaction has not
-- locked: that is so while each stays within an eighth of every cap.
CREATE FUNCTION is_far_from_caps(p_project text, p_stored_max bigint, p_bytes_max bigint, p_in_flight_max bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM usage u
    WHERE u.project = p_project
        AND (u.stored > p_stored_max OR u.bytes > p_bytes_max OR u.in_flight > p_in_flight_max);
    RETURN NOT FOUND;
END $$;

CREATE FUNCTION usage_of(p_project text, OUT stored bigint, OUT bytes bigint, OUT in_flight bigint)
LANGUAGE sql STABLE AS $$
    SELECT coalesce(sum(u.stored), 0), coalesce(sum(u.bytes), 0), coalesce(sum(u.in_flight), 0)
    FROM usage u WHERE u.project = p_project
$$;

-- Needs all of the project's locks.
CREATE FUNCTION exact_usage_of(p_project text, OUT stored bigint, OUT bytes bigint, OUT in_flight bigint)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM load(s.queue) FROM states s
    WHERE s.project = p_project
        AND is_behind(s, current_setting('ackq.now')::bigint, current_setting('ackq.may_expire')::boolean);
    SELECT * INTO stored, bytes, in_flight FROM usage_of(p_project);
END $$;
