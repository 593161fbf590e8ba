-- The steps that all calls are made of. A call loads a queue's state, passes it through these, and saves it.

CREATE FUNCTION is_behind(s states, p_now bigint, p_may_expire boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT (s.next_due <= p_now
        OR p_may_expire AND least(s.head_aged, s.out_of_order_aged) + s.retention <= p_now) IS TRUE
$$;

-- What a message counts toward the cap on bytes, which encryption does not change.
CREATE FUNCTION stored_bytes(p_size integer, p_reason bytea) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT p_size + coalesce(octet_length(p_reason) - (p_reason >= '\xff'::bytea)::integer * encryption_bytes(), 0)
$$;

-- This always writes. A reply that rests on an earlier commit, such as a duplicate's, then waits for the standby too.
CREATE FUNCTION save(INOUT s states) LANGUAGE plpgsql AS $$
BEGIN
    IF s.in_flight + s.delayed + s.runs = 0 THEN
        s.next_due := NULL;
    END IF;
    UPDATE usage u SET (stored, bytes, in_flight) = (
        SELECT u.stored + s.stored - was.stored, u.bytes + s.bytes - was.bytes,
            u.in_flight + s.in_flight - was.in_flight
        FROM states was WHERE was.state_id = s.state_id
    )
    WHERE u.project = s.project AND u.shard = s.shard;
    UPDATE states SET
        generation = s.generation, clock = s.clock, next_seq = s.next_seq, stored = s.stored, bytes = s.bytes,
        in_flight = s.in_flight, delayed = s.delayed, returned = s.returned, damaged = s.damaged,
        expired = s.expired, sent = s.sent, acknowledged = s.acknowledged, dead_lettered = s.dead_lettered,
        passed_on = s.passed_on, fresh_from = s.fresh_from, returned_from = s.returned_from,
        turn_from = s.turn_from, next_due = s.next_due, head_seq = s.head_seq, head_aged = s.head_aged,
        out_of_order_aged = s.out_of_order_aged, turns = s.turns, runs = s.runs, ranked = s.ranked,
        ranked_ready = s.ranked_ready, ranked_in_flight = s.ranked_in_flight, ready_by_rank = s.ready_by_rank,
        active_groups = s.active_groups, keyed = s.keyed, ungrouped_turn = s.ungrouped_turn
    WHERE state_id = s.state_id;
END $$;

-- The queue's state, brought up to the transaction's time as far as one step goes.
CREATE FUNCTION load(p_queue bigint, OUT s states) LANGUAGE plpgsql AS $$
DECLARE
    may_expire boolean := current_setting('ackq.may_expire');
BEGIN
    SELECT * INTO STRICT s FROM states WHERE queue = p_queue;
    s.clock := greatest(s.clock, current_setting('ackq.now')::bigint);
    IF is_behind(s, s.clock, may_expire) THEN
        IF may_expire THEN
            s := expire(s);
        END IF;
        s := save(wake(s));
    END IF;
END $$;

CREATE FUNCTION catch_up(p_queue bigint) RETURNS void LANGUAGE sql AS $$ SELECT FROM load(p_queue) $$;

-- A group's messages from `p_seq` on. As a range, the group's ID keeps the planner off the primary key.
CREATE FUNCTION group_from(p_generation bigint, p_group bytea, p_seq bigint, p_most integer)
RETURNS TABLE (place tid, seq bigint, due bigint, size integer, attempts integer) LANGUAGE sql STABLE AS $$
    SELECT m.ctid, m.seq, m.due, m.size, m.receives - m.receives_elsewhere FROM messages m
    WHERE m.generation = p_generation AND m.is_fifo AND m.group_id BETWEEN p_group AND p_group AND m.seq >= p_seq
    ORDER BY m.group_id, m.seq LIMIT p_most
$$;

CREATE FUNCTION message_at(p_generation bigint, p_seq bigint)
RETURNS TABLE (place tid, sent_at bigint, claim integer, due bigint, was_received boolean) LANGUAGE sql STABLE AS $$
    SELECT m.ctid, m.sent_at, m.claim, m.due, m.first_received_at IS NOT NULL FROM messages m
    WHERE m.generation = p_generation AND m.seq = p_seq LIMIT 1
$$;

-- The run that a message is in, if it is in one.
CREATE FUNCTION run_at(p_generation bigint, p_seq bigint)
RETURNS TABLE (place tid, at bigint, due bigint, claim integer)
LANGUAGE sql STABLE AS $$
    SELECT r.ctid, r.at, r.due, r.claim FROM runs r WHERE r.generation = p_generation AND r.last_seq >= p_seq
    ORDER BY r.last_seq LIMIT 1
$$;

-- Writes runs' claims into the rows of the messages that are left.
CREATE FUNCTION materialize_runs(INOUT s states, p_runs tid[]) LANGUAGE plpgsql AS $$
DECLARE
    r runs;
BEGIN
    FOR r IN DELETE FROM runs WHERE ctid = ANY (p_runs) RETURNING * LOOP
        UPDATE messages SET due = r.due, claim = r.claim, receives = least(receives, 2000000000) + 1,
            first_received_at = coalesce(first_received_at, r.at)
        WHERE generation = s.generation AND seq BETWEEN r.first_seq AND r.last_seq AND due IS NULL AND line IS NULL;
        s.runs := s.runs - 1;
    END LOOP;
END $$;

CREATE FUNCTION first_turn(s states, p_may_overlap boolean) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT g.turn FROM groups g
        WHERE g.generation = s.generation AND g.is_head_ready AND g.turn >= s.turn_from
            AND (p_may_overlap OR g.in_flight = 0)
        ORDER BY g.turn LIMIT 1
    );
END $$;

-- Brings groups' rows up to date. The arrays have an element for each changed message: its group, and the
-- change in the number in flight. A group that has no row yet has no message before `p_first_seq`.
CREATE FUNCTION regroup(INOUT s states, p_groups bytea[], p_flights integer[], p_is_served boolean, p_first_seq bigint)
LANGUAGE plpgsql AS $$
DECLARE
    lowest_turn bigint;
BEGIN
    WITH changed AS MATERIALIZED (
        SELECT c.group_id, g.place, head.seq AS head, head.due IS NULL AS is_head_ready,
            c.flight + coalesce(g.in_flight, 0) AS in_flight,
            CASE WHEN p_is_served OR g.turn IS NULL THEN s.turns + c.n ELSE g.turn END AS turn,
            (g.head, g.is_head_ready, c.flight) IS DISTINCT FROM (head.seq, head.due IS NULL, 0::bigint) AS differs
        FROM (
            SELECT u.group_id, sum(u.flight) AS flight, min(u.n) AS n
            FROM unnest(p_groups, p_flights) WITH ORDINALITY u (group_id, flight, n) GROUP BY u.group_id
        ) c
        LEFT JOIN LATERAL (
            SELECT ctid AS place, * FROM groups WHERE generation = s.generation AND group_id = c.group_id LIMIT 1
        ) g ON true
        LEFT JOIN LATERAL group_from(s.generation, c.group_id, coalesce(g.head, p_first_seq), 1) head ON true
    ), emptied AS (
        DELETE FROM groups WHERE ctid = ANY (ARRAY(SELECT place FROM changed WHERE head IS NULL))
    ), kept AS (
        INSERT INTO groups (generation, head, turn, in_flight, is_head_ready, group_id)
        SELECT s.generation, head, turn, in_flight, is_head_ready, group_id FROM changed
        WHERE head IS NOT NULL AND differs
        ON CONFLICT (generation, group_id) DO UPDATE SET head = excluded.head, turn = excluded.turn,
            in_flight = excluded.in_flight, is_head_ready = excluded.is_head_ready
        RETURNING turn, is_head_ready
    )
    SELECT min(turn) INTO lowest_turn FROM kept WHERE is_head_ready;
    s.turns := s.turns + cardinality(p_groups);
    s.turn_from := least(s.turn_from, lowest_turn);
END $$;

-- Counts in the messages that were just inserted from `p_from` to before `p_end`: at the queue's tail or, out of order,
-- in the place of one that was replaced.
CREATE FUNCTION admit(INOUT s states, p_from bigint, p_end bigint) LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    SELECT count(*) AS stored, sum(stored_bytes(size, reason)) AS bytes, max(seq) AS last_seq,
        count(*) FILTER (WHERE due > 0 AND claim <> 0) AS in_flight,
        count(*) FILTER (WHERE due > 0 AND claim = 0) AS delayed,
        count(*) FILTER (WHERE due < 0) AS damaged,
        min(due) FILTER (WHERE due > 0) AS next_due,
        min(seq) FILTER (WHERE NOT is_out_of_order) AS head_seq,
        min(aged_from) FILTER (WHERE NOT is_out_of_order) AS head_aged,
        min(aged_from) FILTER (WHERE is_out_of_order) AS out_of_order_aged,
        array_agg(group_id) FILTER (WHERE is_fifo) AS groups,
        array_agg((due IS NOT NULL AND claim <> 0)::integer) FILTER (WHERE is_fifo) AS flights,
        array_agg(shift_of(1, group_id, line, due, claim)) FILTER (WHERE line IS NOT NULL) AS shifts, count(key) AS keyed
    INTO t FROM messages WHERE generation = s.generation AND seq >= p_from AND seq < p_end;
    IF t.groups IS NOT NULL THEN
        s := regroup(s, t.groups, t.flights, false, s.next_seq);
    END IF;
    IF fresh(s) = 0 THEN
        s.fresh_from := s.next_seq;
    END IF;
    IF t.shifts IS NOT NULL THEN
        s := rerank(s, t.shifts, false);
        s.ranked := s.ranked + cardinality(t.shifts);
        s.keyed := s.keyed + t.keyed;
    END IF;
    s.next_seq := greatest(s.next_seq, t.last_seq + 1);
    s.stored := s.stored + t.stored;
    s.bytes := s.bytes + t.bytes;
    IF t.in_flight + t.delayed + t.damaged > 0 THEN
        s.in_flight := s.in_flight + t.in_flight;
        s.delayed := s.delayed + t.delayed;
        s.damaged := s.damaged + t.damaged;
        s.next_due := least(s.next_due, t.next_due);
    END IF;
    IF s.head_seq IS NULL THEN
        s.head_seq := t.head_seq;
        s.head_aged := t.head_aged;
    END IF;
    s.out_of_order_aged := least(s.out_of_order_aged, t.out_of_order_aged);
END $$;

-- What a message was when it left its queue.
CREATE TYPE departure AS (
    seq bigint, size integer, due bigint, claim integer, is_out_of_order boolean, is_fifo boolean, group_id bytea,
    line bigint, key uuid, is_successor boolean,
    -- Null if it has only moved.
    released_content bigint
);

-- Deletes the rows at `p_places`. `p_moved` are those that have just gone to another queue.
CREATE FUNCTION remove(INOUT s states, p_places tid[], p_moved departure[] DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    t record;
    old_head bigint := s.head_seq;
    finished bigint;
BEGIN
    WITH gone AS (
        DELETE FROM messages WHERE ctid = ANY (p_places)
        RETURNING seq, stored_bytes(size, reason) AS size, due, claim, is_out_of_order, is_fifo, group_id, line, key,
            is_successor, content_id
    )
    SELECT count(*) AS stored, coalesce(sum(size), 0) AS bytes,
        count(*) FILTER (WHERE due > 0 AND claim <> 0 OR due IS NULL AND NOT is_fifo AND line IS NULL AND seq < s.fresh_from)
            AS in_flight,
        count(*) FILTER (WHERE due > 0 AND claim = 0) AS delayed,
        count(*) FILTER (WHERE due = 0) AS returned,
        count(*) FILTER (WHERE due < 0) AS damaged,
        bool_or(seq = s.head_seq) AS has_head, bool_or(is_out_of_order) AS has_out_of_order,
        array_agg(group_id) FILTER (WHERE is_fifo) AS groups,
        array_agg(-(due IS NOT NULL AND claim <> 0)::integer) FILTER (WHERE is_fifo) AS flights,
        array_agg(shift_of(-1, group_id, line, due, claim)) FILTER (WHERE line IS NOT NULL) AS shifts, count(key) AS keyed,
        array_agg(key) FILTER (WHERE key IS NOT NULL AND is_successor IS NULL) AS freed_keys,
        array_agg(content_id) FILTER (WHERE content_id IS NOT NULL) AS content_ids
    INTO t FROM (SELECT * FROM gone UNION ALL SELECT * FROM unnest(p_moved)) departed;
    s.stored := s.stored - t.stored;
    s.bytes := s.bytes - t.bytes;
    s.in_flight := s.in_flight - t.in_flight;
    s.delayed := s.delayed - t.delayed;
    s.returned := s.returned - t.returned;
    s.damaged := s.damaged - t.damaged;
    IF t.content_ids IS NOT NULL THEN
        INSERT INTO releases (content_ids) VALUES (t.content_ids);
    END IF;
    IF t.has_head THEN
        SELECT seq, aged_from INTO s.head_seq, s.head_aged FROM messages
        WHERE generation = s.generation AND seq > s.head_seq AND NOT is_out_of_order ORDER BY seq LIMIT 1;
        IF s.runs > 0 AND s.out_of_order_aged IS NULL THEN
            DELETE FROM runs
            WHERE generation = s.generation AND last_seq >= old_head AND last_seq < coalesce(s.head_seq, s.next_seq);
            GET DIAGNOSTICS finished = ROW_COUNT;
            s.runs := s.runs - finished;
        END IF;
    END IF;
    IF t.has_out_of_order THEN
        SELECT aged_from INTO s.out_of_order_aged FROM messages
        WHERE generation = s.generation AND is_out_of_order AND aged_from >= s.out_of_order_aged
        ORDER BY aged_from LIMIT 1;
    END IF;
    IF t.groups IS NOT NULL THEN
        s := regroup(s, t.groups, t.flights, false, 0);
    ELSIF t.shifts IS NOT NULL THEN
        s := rerank(s, t.shifts || CASE WHEN t.freed_keys IS NOT NULL THEN promote(s.generation, t.freed_keys) END, false);
        s.ranked := s.ranked - cardinality(t.shifts);
        s.keyed := s.keyed - t.keyed;
    END IF;
END $$;

-- Removes some of the messages that are past the retention.
CREATE FUNCTION expire(INOUT s states) LANGUAGE plpgsql AS $$
DECLARE
    through bigint := s.clock - s.retention;
    before bigint := s.stored;
    places tid[] := '{}';
    m record;
BEGIN
    IF s.out_of_order_aged <= through THEN
        places := ARRAY(
            SELECT ctid FROM messages WHERE generation = s.generation AND is_out_of_order
                AND aged_from BETWEEN s.out_of_order_aged AND through
            ORDER BY aged_from LIMIT 5000
        );
    END IF;
    IF s.head_aged <= through THEN
        FOR m IN
            SELECT ctid AS place, aged_from FROM messages
            WHERE generation = s.generation AND seq >= s.head_seq AND NOT is_out_of_order
            ORDER BY seq LIMIT 5000
        LOOP
            EXIT WHEN m.aged_from > through;
            places := places || m.place;
        END LOOP;
    END IF;
    IF places <> '{}' THEN
        s := remove(s, places);
        s.expired := s.expired + before - s.stored;
        RAISE NOTICE '%', before - s.stored USING ERRCODE = 'AQ002', DETAIL = s.queue;
    END IF;
END $$;

-- Makes ready some of the messages whose delay or claim has ended.
CREATE FUNCTION wake(INOUT s states) LANGUAGE plpgsql AS $$
DECLARE
    t record;
    horizon bigint;
BEGIN
    IF (s.next_due <= s.clock) IS NOT TRUE THEN
        RETURN;
    END IF;
    IF s.runs > 0 THEN
        s := materialize_runs(s, ARRAY(
            SELECT place FROM (
                SELECT place, sum(length) OVER (ORDER BY due ROWS UNBOUNDED PRECEDING) - length AS before FROM (
                    SELECT ctid AS place, due, last_seq - first_seq + 1 AS length FROM runs
                    WHERE generation = s.generation AND claim <> 0 AND due BETWEEN s.next_due AND s.clock
                    ORDER BY due LIMIT 500
                ) lapsed
            ) measured
            WHERE before < 5000
        ));
    END IF;
    WITH woken AS (
        UPDATE messages SET due = CASE WHEN NOT is_fifo AND line IS NULL THEN 0 END, ready_at = due
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM messages WHERE generation = s.generation AND due BETWEEN s.next_due AND s.clock
            ORDER BY due, seq LIMIT 5000
        ))
        RETURNING seq, claim, is_fifo, group_id, line
    )
    SELECT count(*) AS woken, count(*) FILTER (WHERE claim <> 0) AS in_flight,
        count(*) FILTER (WHERE line IS NULL) AS plain, min(seq) FILTER (WHERE line IS NULL) AS first_seq,
        array_agg(ROW(coalesce(group_id, ''), line, 1, -(claim <> 0)::integer)::shift) FILTER (WHERE line IS NOT NULL)
            AS shifts,
        array_agg(group_id) FILTER (WHERE is_fifo) AS groups,
        array_agg(-(claim <> 0)::integer) FILTER (WHERE is_fifo) AS flights
    INTO t FROM woken;
    s.in_flight := s.in_flight - t.in_flight;
    s.delayed := s.delayed - (t.woken - t.in_flight);
    IF t.groups IS NOT NULL THEN
        s := regroup(s, t.groups, t.flights, false, 0);
    ELSIF t.plain > 0 THEN
        s.returned_from := CASE WHEN s.returned = 0 THEN t.first_seq ELSE least(s.returned_from, t.first_seq) END;
        s.returned := s.returned + t.plain;
    END IF;
    IF t.shifts IS NOT NULL THEN
        s := rerank(s, t.shifts, false);
    END IF;
    -- On a busy queue the index ahead is full of acknowledged claims, so this looks only a second into it.
    horizon := s.clock + CASE WHEN s.in_flight > 0 THEN 1000 ELSE 1e15::bigint END;
    s.next_due := least(horizon, (
        SELECT due FROM messages WHERE generation = s.generation AND due BETWEEN s.next_due AND horizon
        ORDER BY due, seq LIMIT 1
    ), (
        SELECT due FROM runs WHERE generation = s.generation AND claim <> 0 AND due BETWEEN s.next_due AND horizon
        ORDER BY due LIMIT 1
    ));
END $$;
