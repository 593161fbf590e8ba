-- Sends with keys, and the calls that find a message by its key.

-- The key's messages, the later first. As a range, the key keeps the planner off the primary key.
CREATE FUNCTION holders_of(p_generation bigint, p_key uuid, p_most integer)
RETURNS TABLE (
    place tid, seq bigint, id uuid, sent_at bigint, aged_from bigint, key_since bigint, is_successor boolean,
    is_in_flight boolean, attempts integer, was_received boolean
) LANGUAGE sql STABLE AS $$
    SELECT m.ctid, m.seq, m.id, m.sent_at, m.aged_from, m.key_since, m.is_successor, m.due IS NOT NULL AND m.claim <> 0,
        m.receives - m.receives_elsewhere, m.first_received_at IS NOT NULL
    FROM messages m WHERE m.generation = p_generation AND m.key BETWEEN p_key AND p_key
    ORDER BY m.key DESC, m.seq DESC LIMIT p_most
$$;

-- With no attempt left, a message only waits for a receive to make it a dead letter.
CREATE FUNCTION will_run(p_is_in_flight boolean, p_attempts integer, p_attempts_max integer) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$
    SELECT NOT p_is_in_flight AND (p_attempts >= p_attempts_max) IS NOT TRUE
$$;

-- A load takes one step at a time, and what is still behind would be taken for in flight or for alive.
CREATE FUNCTION caught_up(INOUT s states) LANGUAGE plpgsql AS $$
BEGIN
    WHILE is_behind(s, s.clock, current_setting('ackq.may_expire')::boolean) LOOP
        s := load(s.queue);
    END LOOP;
END $$;

-- Each message's ID, or that of the waiting message that is kept in its stead. `p_firsts` points at the batch's first
-- message with each key. A handle names its message's time of sending, so a new one voids those that were handed out.
CREATE FUNCTION meet_keys(
    s states, p_keys uuid[], p_replaces boolean[], p_firsts integer[], p_attempts_max integer,
    INOUT ids uuid[], OUT duplicates boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    -- By the first message with each key.
    waiting uuid[] := array_fill(NULL::uuid, ARRAY[cardinality(ids)]);
    m record;
BEGIN
    FOR n IN 1..cardinality(ids) LOOP
        IF p_firsts[n] = n AND p_keys[n] IS NOT NULL AND NOT p_replaces[n] THEN
            SELECT * INTO m FROM holders_of(s.generation, p_keys[n], 1)
            WHERE will_run(is_in_flight, attempts, p_attempts_max);
            waiting[n] := m.id;
            IF m.was_received THEN
                UPDATE messages SET sent_at = greatest(s.clock, sent_at + 1) WHERE ctid = m.place;
            END IF;
        END IF;
        duplicates[n] := waiting[p_firsts[n]] IS NOT NULL AND NOT p_replaces[n];
        IF duplicates[n] THEN
            ids[n] := waiting[p_firsts[n]];
        ELSE
            waiting[p_firsts[n]] := ids[n];
        END IF;
    END LOOP;
END $$;

-- As `append`, for messages of which some have keys. One that meets a waiting message takes its place.
CREATE FUNCTION append_keyed(
    INOUT s states, p_ids uuid[], p_dues bigint[], p_priorities smallint[], p_sizes integer[], p_groups bytea[],
    p_extras bytea[], p_bodies bytea[], p_content_ids bigint[], p_keys uuid[], p_max_waits integer[],
    p_attempts_max integer
) LANGUAGE plpgsql AS $$
DECLARE
    tail bigint := s.next_seq;
    given record;
    m record;
    replaces boolean;
    at_seq bigint;
    since bigint;
BEGIN
    FOR given IN
        SELECT unnest(p_ids) AS id, unnest(p_dues) AS due, unnest(p_priorities) AS priority, unnest(p_sizes) AS size,
            unnest(p_groups) AS group_id, unnest(p_extras) AS extras, unnest(p_bodies) AS body, unnest(p_keys) AS key,
            unnest(p_max_waits) AS max_wait, unnest(p_content_ids) AS content_id
    LOOP
        SELECT * INTO m FROM holders_of(s.generation, given.key, 1);
        replaces := will_run(m.is_in_flight, m.attempts, p_attempts_max) IS TRUE;
        at_seq := CASE WHEN replaces THEN m.seq ELSE tail END;
        since := CASE WHEN replaces AND NOT m.was_received THEN m.key_since ELSE s.clock END;
        IF replaces THEN
            IF tail > s.next_seq THEN
                s := admit(s, s.next_seq, tail);
            END IF;
            s := remove(s, ARRAY[m.place]);
        END IF;
        INSERT INTO messages (
            generation, seq, sent_at, aged_from, is_out_of_order, id, size, due, is_fifo, group_id, extras, body,
            content_id, priority, line, key, key_since, is_successor
        ) VALUES (
            s.generation, at_seq, greatest(s.clock, CASE WHEN replaces THEN m.sent_at + m.was_received::integer END),
            s.clock, replaces, given.id, given.size,
            nullif(greatest(least(coalesce(given.due, 0), since + 1000::bigint * given.max_wait), s.clock), s.clock),
            false, given.group_id, CASE WHEN given.content_id IS NULL THEN given.extras END,
            CASE WHEN given.content_id IS NULL THEN given.body ELSE '' END, given.content_id,
            given.priority, line_of(given.priority, at_seq), given.key,
            CASE WHEN given.key IS NOT NULL THEN since END,
            CASE WHEN replaces THEN m.is_successor WHEN m.seq IS NOT NULL THEN true END
        );
        IF replaces THEN
            s := admit(s, at_seq, at_seq + 1);
        ELSE
            tail := tail + 1;
        END IF;
    END LOOP;
    IF tail > s.next_seq THEN
        s := admit(s, s.next_seq, tail);
    END IF;
    s.sent := s.sent + cardinality(p_ids);
    s := save(s);
END $$;

-- Frees the successors of messages that have just left the queue.
CREATE FUNCTION promote(p_generation bigint, p_keys uuid[], OUT shifts shift[]) LANGUAGE plpgsql AS $$
BEGIN
    WITH promoted AS (
        UPDATE messages SET is_successor = NULL
        WHERE ctid = ANY (ARRAY(SELECT m.place FROM unnest(p_keys) key, holders_of(p_generation, key, 1) m))
        RETURNING group_id, line, due, claim
    )
    -- It counted as ready already.
    SELECT array_agg(shift_of(sign, group_id, line, due, claim)) INTO shifts FROM promoted, unnest('{-1, 1}'::integer[]) sign;
END $$;

-- The key's later message, in the columns that `search` has. A row of nulls if there is none.
CREATE FUNCTION find_key(p_queue bigint, p_key uuid, p_now bigint, OUT shown page) LANGUAGE plpgsql STABLE AS $$
DECLARE
    at_seq bigint := (SELECT m.seq FROM states s, holders_of(s.generation, p_key, 1) m WHERE s.queue = p_queue);
BEGIN
    IF at_seq IS NOT NULL THEN
        shown := search(p_queue, at_seq, at_seq + 1, 1, 1, true, true, false, false, p_now,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    END IF;
END $$;

-- Gives the changed message. Otherwise `resume` says why not: null for no message, -1 if it will not run, and -2 if it
-- would expire before it is due.
CREATE FUNCTION reschedule(p_queue bigint, p_key uuid, p_due bigint, p_priority smallint, p_attempts_max integer,
    OUT shown page)
LANGUAGE plpgsql AS $$
DECLARE
    s states := caught_up(load(p_queue));
    m record;
    was messages;
    new_due bigint;
BEGIN
    SELECT *, will_run(is_in_flight, attempts, p_attempts_max) AS is_waiting INTO m
    FROM holders_of(s.generation, p_key, 1);
    IF m.is_waiting IS NOT TRUE OR p_due > m.aged_from + s.retention THEN
        shown.resume := CASE WHEN m.is_waiting THEN -2 WHEN NOT m.is_waiting THEN -1 END;
        s := save(s);
        RETURN;
    END IF;
    SELECT * INTO was FROM messages WHERE ctid = m.place;
    new_due := CASE WHEN p_due IS NULL THEN was.due WHEN p_due > s.clock THEN p_due END;
    p_priority := coalesce(p_priority, was.priority);
    UPDATE messages SET due = new_due, claim = CASE WHEN p_due IS NULL THEN claim ELSE 0 END,
        ready_at = CASE WHEN p_due IS NULL THEN ready_at ELSE s.clock END, priority = p_priority,
        line = line_of(p_priority, seq),
        sent_at = CASE WHEN p_due IS NOT NULL AND m.was_received THEN greatest(s.clock, sent_at + 1) ELSE sent_at END
    WHERE ctid = m.place;
    s.delayed := s.delayed - (was.due IS NOT NULL)::integer + (new_due IS NOT NULL)::integer;
    s.next_due := least(s.next_due, new_due);
    s := save(rerank(s, ARRAY[
        shift_of(-1, was.group_id, was.line, was.due, 0), shift_of(1, was.group_id, line_of(p_priority, was.seq), new_due, 0)
    ], false));
    shown := find_key(p_queue, p_key, s.clock);
END $$;

-- Removes the key's messages that are not in flight. Null if it has none, and false if all are in flight.
CREATE FUNCTION cancel(p_queue bigint, p_key uuid, OUT is_cancelled boolean) LANGUAGE plpgsql AS $$
DECLARE
    s states := caught_up(load(p_queue));
    places tid[];
BEGIN
    SELECT array_agg(place) FILTER (WHERE NOT is_in_flight), bool_or(NOT is_in_flight) INTO places, is_cancelled
    FROM holders_of(s.generation, p_key, 2);
    s := save(remove(s, places));
END $$;
