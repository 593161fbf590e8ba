-- A send.

-- Adds messages to a queue that copies them nowhere. Each waits until its own time.
CREATE FUNCTION append(
    INOUT s states, p_ids uuid[], p_dues bigint[], p_priorities smallint[], p_sizes integer[], p_groups bytea[],
    p_extras bytea[], p_bodies bytea[]
) LANGUAGE plpgsql AS $$
DECLARE
    is_ranked boolean := ranks(s, p_groups IS NOT NULL OR p_priorities IS NOT NULL);
BEGIN
    s.sent := s.sent + cardinality(p_ids);
    -- In a select list, unnest gives its elements one by one; in FROM it would first store them all.
    INSERT INTO messages (generation, seq, sent_at, aged_from, id, size, due, is_fifo, group_id, extras, body, priority, line)
    SELECT s.generation, seq, s.clock, s.clock, id, size, nullif(greatest(due, s.clock), s.clock), s.is_fifo,
        CASE WHEN s.is_fifo THEN coalesce(group_id, 'default') ELSE group_id END, extras, body, priority,
        CASE WHEN is_ranked THEN line_of(priority, seq) END
    FROM (
        SELECT generate_series(s.next_seq, s.next_seq + cardinality(p_ids) - 1) AS seq, unnest(p_ids) AS id,
            unnest(p_dues) AS due, unnest(p_priorities) AS priority, unnest(p_sizes) AS size,
            unnest(p_groups) AS group_id, unnest(p_extras) AS extras, unnest(p_bodies) AS body
    ) given;
    IF s.is_fifo OR is_ranked OR p_dues IS NOT NULL THEN
        s := admit(s, s.next_seq, s.next_seq + cardinality(p_ids));
    ELSE
        -- The same, without reading the rows again.
        IF fresh(s) = 0 THEN
            s.fresh_from := s.next_seq;
        END IF;
        s.head_seq := coalesce(s.head_seq, s.next_seq);
        s.head_aged := coalesce(s.head_aged, s.clock);
        s.next_seq := s.next_seq + cardinality(p_ids);
        s.stored := s.stored + cardinality(p_ids);
        s.bytes := s.bytes + (SELECT sum(size) FROM unnest(p_sizes) size);
    END IF;
    s := save(s);
END $$;

-- Each message's ID and number, or its original's. `p_firsts` points at the batch's first message with each key.
CREATE FUNCTION deduplicate(
    s states, p_keys uuid[], p_firsts integer[], INOUT ids uuid[], OUT seqs bigint[], OUT duplicates boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    next_seq bigint := s.next_seq;
    n integer := 0;
    original record;
BEGIN
    FOR original IN
        SELECT d.message_id, d.seq FROM unnest(p_keys) given (key)
        LEFT JOIN LATERAL (SELECT * FROM dedup WHERE generation = s.generation AND key = given.key LIMIT 1) d
            ON d.at + s.dedup_window > s.clock
    LOOP
        n := n + 1;
        duplicates[n] := original.seq IS NOT NULL OR p_firsts[n] < n;
        IF duplicates[n] THEN
            ids[n] := coalesce(original.message_id, ids[p_firsts[n]]);
            seqs[n] := coalesce(original.seq, seqs[p_firsts[n]]);
        ELSE
            seqs[n] := next_seq;
            next_seq := next_seq + 1;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION remember_reply(
    p_state_id bigint, p_at bigint, p_content bigint, p_key uuid, p_sequence bigint, p_copies integer, p_ids uuid[],
    p_seqs bigint[], p_duplicates boolean[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO replies
    VALUES (p_state_id, p_at, p_content, p_key, p_sequence IS NOT NULL, p_sequence, p_copies, p_ids, p_seqs,
        p_duplicates)
    ON CONFLICT (state_id, key, is_producer) DO UPDATE SET at = excluded.at, content = excluded.content,
        sequence = excluded.sequence, copies = excluded.copies, message_ids = excluded.message_ids,
        seqs = excluded.seqs, duplicates = excluded.duplicates;
END $$;

-- The outcome is 'sent', 'repeat' (with the earlier reply), 'frozen', 'near cap' (the call needs all of the
-- project's locks), 'capped' (with what the project uses and what the batch would add) or 'changed' (it is a run of a
-- schedule that is no longer as it was seen). `p_message_keys` are deduplication IDs, or on a standard queue keys.
-- `fresh_copies` has a number for each message that is no duplicate, and `copies` is a repeat's, for all of them.
CREATE FUNCTION send(
    p_queue bigint, p_is_sequenced boolean,
    p_ids uuid[], p_delays integer[], p_dues bigint[], p_priorities smallint[], p_sizes integer[], p_groups bytea[],
    p_extras bytea[], p_bodies bytea[], p_bytes bigint,
    p_message_keys uuid[], p_firsts integer[], p_replaces boolean[], p_max_waits integer[], p_attempts_max integer,
    p_key uuid, p_sequence bigint, p_content bigint, p_remembered_for bigint,
    p_stored_max bigint, p_bytes_max bigint, p_has_all_locks boolean, p_is_frozen boolean,
    p_route bigint[], p_route_delays integer[], p_spans integer[], p_taken_masks bytea[], p_passed_over_masks bytea[],
    p_subscribers bytea[], p_are_numbered boolean[],
    p_seen bigint[], p_name text, p_created_at bigint, p_revision bigint, p_next_at bigint, p_is_paused boolean,
    p_is_failing boolean, p_schedule bytea,
    OUT outcome text, OUT message_ids uuid[], OUT seqs bigint[], OUT duplicates boolean[], OUT copies integer,
    OUT fresh_copies integer[], OUT sequence bigint, OUT content bigint, OUT used bigint[], OUT added bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
    stops stop[];
    keepers integer[];
    content_ids bigint[];
    keys uuid[] := p_message_keys;
BEGIN
    IF p_key IS NOT NULL THEN
        SELECT 'repeat', r.message_ids, r.seqs, r.duplicates, r.copies, r.sequence, r.content
        INTO outcome, message_ids, seqs, duplicates, copies, sequence, content FROM replies r
        WHERE r.state_id = s.state_id AND r.key = p_key AND r.is_producer = (p_sequence IS NOT NULL)
            AND r.at + p_remembered_for > s.clock AND (p_sequence > r.sequence) IS NOT TRUE;
        IF FOUND THEN
            s := save(s);
            RETURN;
        END IF;
    END IF;
    IF p_is_frozen THEN
        outcome := 'frozen';
        RETURN;
    ELSIF p_name IS NOT NULL AND NOT is_schedule_as_seen(s.state_id, p_name, p_seen) THEN
        outcome := 'changed';
        RETURN;
    END IF;

    message_ids := p_ids;
    IF p_delays IS NOT NULL THEN
        p_dues := ARRAY(
            SELECT least(coalesce(due, s.clock + 1000::bigint * delay), s.clock + 1000::bigint * max_wait)
            FROM unnest(p_dues, p_delays, p_max_waits) given (due, delay, max_wait)
        );
    END IF;
    IF keys IS NOT NULL THEN
        IF p_is_sequenced THEN
            SELECT * INTO message_ids, seqs, duplicates FROM deduplicate(s, keys, p_firsts, p_ids);
        ELSE
            s := caught_up(s);
            SELECT * INTO message_ids, duplicates FROM meet_keys(s, keys, p_replaces, p_firsts, p_attempts_max, p_ids);
        END IF;
        IF true = ANY (duplicates) THEN
            SELECT array_agg(id), array_agg(due), array_agg(priority), array_agg(size), array_agg(group_id),
                array_agg(extras), array_agg(body), sum(size), array_agg(key), array_agg(max_wait)
            INTO p_ids, p_dues, p_priorities, p_sizes, p_groups, p_extras, p_bodies, p_bytes, keys, p_max_waits
            FROM unnest(p_ids, p_dues, p_priorities, p_sizes, p_groups, p_extras, p_bodies, keys, p_max_waits, duplicates)
                given (id, due, priority, size, group_id, extras, body, key, max_wait, is_duplicate)
            WHERE NOT is_duplicate;
        END IF;
    ELSIF p_is_sequenced THEN
        seqs := ARRAY(SELECT generate_series(s.next_seq, s.next_seq + cardinality(p_ids) - 1));
    END IF;
    added := ARRAY[cardinality(p_ids), p_bytes];
    IF p_route IS NOT NULL AND p_ids IS NOT NULL THEN
        PERFORM catch_up_route(p_route[2:]);
        stops := pick_stops(
            ARRAY(SELECT n FROM generate_subscripts(message_ids, 1) n WHERE duplicates[n] IS NOT TRUE),
            p_route, p_route_delays, p_spans, p_taken_masks, p_passed_over_masks, p_subscribers, p_are_numbered
        );
        SELECT * INTO keepers, fresh_copies FROM count_copies(stops);
        SELECT ARRAY[sum(kept), sum(kept::bigint * size)], array_agg(receivers - (NOT s.is_broadcast)::integer)
        INTO added, fresh_copies FROM unnest(keepers, p_sizes, fresh_copies) counted (kept, size, receivers);
    END IF;

    IF added[1] > 0 AND NOT is_far_from_caps(s.project, p_stored_max / 8 - added[1], p_bytes_max / 8 - added[2], NULL)
    THEN
        IF NOT p_has_all_locks THEN
            outcome := 'near cap';
            RETURN;
        END IF;
        SELECT ARRAY[u.stored, u.bytes] INTO used FROM exact_usage_of(s.project) u;
        IF used[1] + added[1] > p_stored_max OR used[2] + added[2] > p_bytes_max THEN
            outcome := 'capped';
            RETURN;
        END IF;
        s := load(p_queue);
    END IF;

    IF p_ids IS NULL THEN
        s := save(s);
    ELSIF p_route IS NULL AND (keys IS NULL OR p_is_sequenced) THEN
        s := append(s, p_ids, p_dues, p_priorities, p_sizes, p_groups, p_extras, p_bodies);
    ELSE
        content_ids := share_contents(NULL, keepers, p_extras, p_bodies);
        IF keys IS NOT NULL AND NOT p_is_sequenced THEN
            s := append_keyed(
                s, p_ids, p_dues, p_priorities, p_sizes, p_groups, p_extras, p_bodies, content_ids, keys, p_max_waits,
                p_attempts_max
            );
            stops := stops[2:];
        END IF;
        IF stops IS NOT NULL THEN
            PERFORM deliver(
                stops, s.next_seq, p_ids, NULL, p_dues, p_priorities, p_sizes, p_groups, p_extras, p_bodies, content_ids, NULL
            );
        END IF;
    END IF;
    IF p_name IS NOT NULL THEN
        PERFORM write_schedule(s.state_id, p_name, p_created_at, p_revision, p_next_at, p_is_paused, p_is_failing, p_schedule);
    END IF;
    IF p_message_keys IS NOT NULL AND p_is_sequenced THEN
        INSERT INTO dedup (generation, at, seq, key, message_id)
        SELECT s.generation, s.clock, seq, key, id
        FROM unnest(p_message_keys, message_ids, seqs, duplicates) given (key, id, seq, is_duplicate)
        WHERE key IS NOT NULL AND NOT is_duplicate
        ON CONFLICT (generation, key) DO UPDATE SET at = excluded.at, seq = excluded.seq,
            message_id = excluded.message_id;
    END IF;
    IF p_key IS NOT NULL THEN
        PERFORM remember_reply(s.state_id, s.clock, p_content, p_key, p_sequence,
            CASE WHEN fresh_copies[1] = ALL (fresh_copies) THEN fresh_copies[1] END, message_ids, seqs, duplicates);
    END IF;
    outcome := 'sent';
END $$;
