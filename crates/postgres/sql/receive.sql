-- One call serves several receives that ask for the same, apart from how many messages each wants.

-- The messages of an earlier receive with this attempt ID, if all are still claimed and untouched.
CREATE FUNCTION repeatable(s states, p_key uuid, p_remembered_for bigint)
RETURNS TABLE (places tid[], seqs bigint[], claim integer, at bigint) LANGUAGE sql STABLE AS $$
    SELECT held.places, a.seqs, a.claim, a.at FROM attempts a, LATERAL (
        SELECT array_agg(m.place) AS places FROM unnest(a.seqs) seq, message_at(a.generation, seq) m
        WHERE m.claim = a.claim AND m.due = a.due
    ) held
    WHERE a.generation = s.generation AND a.key = p_key AND a.at + p_remembered_for > s.clock AND a.due > s.clock
        AND cardinality(held.places) = cardinality(a.seqs)
$$;

-- Claims what `choose_fairly` chose, and gives the rows' new places.
CREATE FUNCTION claim_ranked(s states, p_places tid[], p_due bigint, p_claim integer, OUT after states, OUT places tid[])
LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    WITH claimed AS (
        UPDATE messages m SET due = p_due, claim = p_claim, receives = least(m.receives, 2000000000) + 1,
            first_received_at = coalesce(m.first_received_at, s.clock)
        FROM (
            SELECT given.*, (SELECT due FROM messages WHERE ctid = given.place) AS due
            FROM unnest(p_places) WITH ORDINALITY given (place, n)
        ) was
        WHERE m.ctid = was.place RETURNING m.ctid AS place, m.seq, m.line, m.group_id, was.due, was.n
    )
    SELECT array_agg(place) AS places, count(*) FILTER (WHERE due = 0) AS returned,
        max(seq) FILTER (WHERE line IS NULL) AS last_plain,
        -- A plain one only takes its group's turn.
        array_agg(CASE WHEN line IS NULL THEN ROW('', 0, 0, 0)::shift ELSE ROW(coalesce(group_id, ''), line, -1, 1)::shift END
            ORDER BY n) AS shifts
    INTO t FROM claimed;
    s.returned := s.returned - t.returned;
    IF t.last_plain IS NOT NULL THEN
        s.returned_from := t.last_plain + 1;
        s.fresh_from := greatest(s.fresh_from, s.returned_from);
    END IF;
    after := rerank(s, t.shifts, true);
    places := t.places;
END $$;

-- The outcome is 'drained' (no more is ready), 'more' (those who got nothing should ask again), 'in flight' (at
-- `p_in_flight_max`), 'capped' (the project is at its cap, with `used`), 'near cap' (the call needs all of the
-- project's locks), 'spent' (it needs the dead-letter queue's lock) or 'large' (the node has set aside only
-- `p_bytes_covered` of memory, and `used` is the messages' average size).
CREATE FUNCTION receive(
    p_queue bigint, p_wants integer[], p_most integer, p_bytes_max integer, p_timeout bigint, p_claim integer,
    p_may_overlap boolean, p_attempt uuid, p_remembered_for bigint, p_in_flight_max bigint,
    p_attempts_max integer, p_dead_letter_queue bigint, p_name text, p_cap bigint, p_has_all_locks boolean,
    p_bytes_covered bigint,
    OUT outcome text, OUT used bigint, OUT claimed_at bigint, OUT claim_token integer,
    OUT chosen bigint[], OUT shares integer[],
    OUT seqs bigint[], OUT ids uuid[], OUT sent_ats bigint[], OUT receive_counts integer[],
    OUT first_received_ats bigint[], OUT group_ids bytea[], OUT sources text[], OUT reasons bytea[],
    OUT all_extras bytea[], OUT bodies bytea[], OUT priorities smallint[], OUT acknowledged_ats bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
    c choice;
    is_new boolean := true;
    taken record;
    unwritten integer := 0;
    want integer;
    allowed integer := 0;
BEGIN
    IF is_behind(s, s.clock, current_setting('ackq.may_expire')::boolean) THEN
        outcome := 'more';
        RETURN;
    ELSIF s.in_flight >= p_in_flight_max THEN
        outcome := 'in flight';
        RETURN;
    ELSIF s.in_flight + p_most > p_in_flight_max THEN
        FOREACH want IN ARRAY p_wants LOOP
            EXIT WHEN s.in_flight + allowed >= p_in_flight_max;
            allowed := allowed + want;
        END LOOP;
        p_most := least(p_most, allowed);
    END IF;
    IF p_attempt IS NOT NULL THEN
        SELECT * INTO c.places, c.seqs, claim_token, claimed_at FROM repeatable(s, p_attempt, p_remembered_for);
        is_new := NOT FOUND;
    END IF;

    IF is_new THEN
        IF s.stored = s.in_flight + s.delayed + s.damaged OR s.in_flight >= s.in_flight_cap THEN
            outcome := 'drained';
            RETURN;
        END IF;
        p_most := least(p_most, s.in_flight_cap - s.in_flight);
        IF NOT is_far_from_caps(s.project, NULL, NULL, p_cap / 8 - p_most) THEN
            IF NOT p_has_all_locks THEN
                outcome := 'near cap';
                RETURN;
            END IF;
            used := (exact_usage_of(s.project)).in_flight;
            IF used >= p_cap THEN
                outcome := CASE WHEN can_serve(s, p_may_overlap) THEN 'capped' ELSE 'drained' END;
                RETURN;
            END IF;
            p_most := least(p_most, p_cap - used);
        END IF;
        IF s.is_fifo THEN
            s.turn_from := coalesce(first_turn(s, true), s.turns);
            c := choose_groups(s, p_wants, p_most, p_bytes_max, p_attempts_max, p_may_overlap);
        ELSIF s.ranked > 0 THEN
            c := choose_fairly(s, p_most, p_bytes_max, p_attempts_max);
        ELSE
            c := choose_oldest(s, p_most, p_bytes_max, p_attempts_max);
        END IF;
        IF c.spent IS NOT NULL THEN
            outcome := 'spent';
            IF p_dead_letter_queue IS NOT NULL THEN
                outcome := 'more';
                s := move_messages(s, c.spent, p_dead_letter_queue, 'dead letter', p_name);
                s := save(dead_letter_leading(s, p_bytes_max, p_attempts_max, p_dead_letter_queue, p_name));
            END IF;
            RETURN;
        ELSIF c.places IS NULL THEN
            outcome := 'drained';
            RETURN;
        ELSIF c.bytes > p_bytes_covered THEN
            outcome := 'large';
            used := c.bytes / cardinality(c.places) + 1;
            RETURN;
        END IF;
        claim_token := p_claim;
        claimed_at := s.clock;
    END IF;

    IF s.ranked > 0 THEN
        SELECT * INTO taken FROM claim_ranked(s, c.places, s.clock + p_timeout, p_claim);
        s := taken.after;
        c.places := taken.places;
    ELSIF s.is_fifo OR s.returned > 0 THEN
        SELECT s.returned - count(*) INTO s.returned FROM messages
        WHERE s.returned > 0 AND ctid = ANY (c.places) AND coalesce(due, -1) = 0;
        WITH claimed AS (
            UPDATE messages SET due = s.clock + p_timeout, claim = claim_token,
                receives = least(receives, 2000000000) + is_new::integer,
                first_received_at = coalesce(first_received_at, s.clock)
            WHERE ctid = ANY (c.places) RETURNING ctid AS place
        )
        SELECT array_agg(place) INTO c.places FROM claimed;
    ELSE
        INSERT INTO runs
        VALUES (s.generation, c.seqs[1], c.seqs[cardinality(c.seqs)], s.clock, s.clock + p_timeout, p_claim);
        s.runs := s.runs + 1;
        unwritten := 1;
    END IF;
    SELECT array_agg(seq), array_agg(id), array_agg(sent_at), array_agg(least(receives, 2000000000) + unwritten),
        array_agg(coalesce(first_received_at, s.clock)), array_agg(group_id), array_agg(source), array_agg(reason),
        array_agg(extras_of(extras, content_id, subscriber)), array_agg(body_of(body, content_id)), array_agg(priority),
        array_agg(CASE WHEN is_archived THEN aged_from END)
    INTO seqs, ids, sent_ats, receive_counts, first_received_ats, group_ids, sources, reasons, all_extras, bodies,
        priorities, acknowledged_ats
    FROM messages WHERE ctid = ANY (c.places);
    s.next_due := least(s.next_due, s.clock + p_timeout);
    IF is_new THEN
        s.in_flight := s.in_flight + cardinality(seqs);
        IF s.is_fifo THEN
            s := regroup(s, ARRAY(
                SELECT group_id FROM unnest(seqs, group_ids) claimed (seq, group_id)
                ORDER BY array_position(c.seqs, seq)
            ), array_fill(1, ARRAY[cardinality(seqs)]), true, 0);
        ELSIF s.ranked = 0 THEN
            s.turns := s.turns + 2;
            s.ungrouped_turn := s.turns;
            s.returned_from := c.seqs[cardinality(seqs)] + 1;
            s.fresh_from := greatest(s.fresh_from, s.returned_from);
        END IF;
    END IF;
    IF p_attempt IS NOT NULL THEN
        INSERT INTO attempts VALUES (s.generation, claimed_at, s.clock + p_timeout, p_attempt, claim_token, c.seqs)
        ON CONFLICT (generation, key) DO UPDATE
            SET at = excluded.at, due = excluded.due, claim = excluded.claim, seqs = excluded.seqs;
    END IF;
    s := save(s);
    chosen := c.seqs;
    shares := coalesce(c.shares, CASE WHEN NOT is_new THEN ARRAY[cardinality(seqs)] END);
    outcome := CASE WHEN c.is_drained THEN 'drained' ELSE 'more' END;
END $$;

-- Moves the run of spent messages at the head of a standard queue, which every receive would have to pass.
CREATE FUNCTION dead_letter_leading(
    INOUT s states, p_bytes_max integer, p_attempts_max integer, p_target bigint, p_name text
) LANGUAGE plpgsql AS $$
DECLARE
    c choice;
    run integer := 0;
BEGIN
    IF s.is_fifo THEN
        RETURN;
    ELSIF s.ranked > 0 THEN
        s := move_messages(s, leading_spent(s, p_attempts_max), p_target, 'dead letter', p_name);
        RETURN;
    END IF;
    c := choose_oldest(s, batch_items_max(), p_bytes_max, p_attempts_max);
    WHILE c.places[run + 1] = ANY (c.spent) LOOP
        run := run + 1;
    END LOOP;
    IF run > 0 THEN
        s := move_messages(s, c.places[:run], p_target, 'dead letter', p_name);
    END IF;
END $$;
