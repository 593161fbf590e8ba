-- What the holders of handles do. Each call gives the positions, from 1, of the handles whose message is `gone`,
-- and of those whose claim has `lapsed`, which on a standard queue means that it was replaced.

-- `current` are the messages whose last claim is still the handle's.
CREATE TYPE holding AS (places tid[], current tid[], gone bigint[], lapsed bigint[]);

-- If a message was never received, a crash lost the handle's claim, and nothing has replaced it.
CREATE FUNCTION held(
    s states, p_seqs bigint[], p_sent_ats bigint[], p_claims integer[], p_only_current boolean, OUT h holding
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(place) FILTER (WHERE place IS NOT NULL AND NOT is_lapsed),
        array_agg(place) FILTER (WHERE is_current AND NOT is_lapsed),
        array_agg(n) FILTER (WHERE place IS NULL), array_agg(n) FILTER (WHERE place IS NOT NULL AND is_lapsed)
    INTO h
    FROM (
        SELECT given.n, m.place, m.claim = given.claim AS is_current,
            CASE WHEN s.is_fifo THEN (m.claim = given.claim AND m.due > s.clock) IS NOT TRUE
                ELSE p_only_current AND m.claim <> given.claim AND m.was_received END AS is_lapsed
        FROM unnest(p_seqs, p_sent_ats, p_claims) WITH ORDINALITY given (seq, sent_at, claim, n)
        LEFT JOIN LATERAL message_at(s.generation, given.seq) m
            ON m.sent_at = given.sent_at AND m.due IS DISTINCT FROM -1
    ) found;
END $$;

CREATE FUNCTION materialize_runs_of(INOUT s states, p_seqs bigint[]) LANGUAGE plpgsql AS $$
BEGIN
    IF s.runs > 0 THEN
        s := materialize_runs(s, ARRAY(
            SELECT r.place FROM unnest(p_seqs) seq, message_at(s.generation, seq) m, run_at(s.generation, seq) r
            WHERE m.due IS NULL
        ));
    END IF;
END $$;

-- With `p_archive`, they move there in the order of their queue, which is called `p_name`.
CREATE FUNCTION finish(INOUT s states, p_places tid[], p_archive bigint, p_name text) LANGUAGE plpgsql AS $$
DECLARE
    before bigint := s.stored;
BEGIN
    IF p_archive IS NULL THEN
        s := remove(s, p_places);
    ELSE
        s := move_messages(s, ARRAY(SELECT ctid FROM messages WHERE ctid = ANY (p_places) ORDER BY seq), p_archive, 'archive', p_name);
    END IF;
    s.acknowledged := s.acknowledged + before - s.stored;
    s := save(s);
END $$;

CREATE FUNCTION acknowledge(
    p_queue bigint, p_seqs bigint[], p_sent_ats bigint[], p_claims integer[], p_archive bigint, p_name text,
    OUT gone bigint[], OUT lapsed bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    s states := materialize_runs_of(load(p_queue), p_seqs);
    h holding := held(s, p_seqs, p_sent_ats, p_claims, false);
BEGIN
    s := finish(s, h.places, p_archive, p_name);
    lapsed := h.lapsed;
END $$;

-- On a standard queue any handle will do, so these come as ranges of messages that were sent at one time.
CREATE FUNCTION acknowledge_ranges(p_queue bigint, p_firsts bigint[], p_lasts bigint[], p_sent_ats bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
BEGIN
    s := finish(s, ARRAY(
        SELECT m.ctid FROM unnest(p_firsts, p_lasts, p_sent_ats) given (first, last, sent_at), LATERAL (
            SELECT ctid FROM messages
            WHERE generation = s.generation AND seq BETWEEN given.first AND given.last
                AND sent_at = given.sent_at OFFSET 0
        ) m
    ), NULL, NULL);
END $$;

-- Keeps messages in flight, or gives them back. `p_waits` are milliseconds, by the number of attempts from zero;
-- the last holds for any more. A message with `p_attempts_max` attempts goes to the dead-letter queue, so
-- zero gives up on all. That is refused if there is no such queue.
CREATE FUNCTION hide(
    p_queue bigint, p_seqs bigint[], p_sent_ats bigint[], p_claims integer[], p_waits bigint[], p_reason bytea,
    p_keeps_claim boolean, p_refunds boolean, p_only_current boolean,
    p_attempts_max integer, p_dead_letter_queue bigint, p_name text,
    OUT gone bigint[], OUT lapsed bigint[], OUT refused bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    s states := materialize_runs_of(load(p_queue), p_seqs);
    h holding := held(s, p_seqs, p_sent_ats, p_claims, p_only_current);
    was record;
    shifts shift[];
    soonest bigint;
    spent tid[];
BEGIN
    gone := h.gone;
    lapsed := h.lapsed;
    IF p_attempts_max = 0 AND p_dead_letter_queue IS NULL THEN
        refused := ARRAY(SELECT generate_series(1, cardinality(p_seqs)) EXCEPT SELECT unnest(gone || lapsed));
        s := save(s);
        RETURN;
    END IF;
    SELECT count(*) AS count, count(*) FILTER (WHERE due > 0 AND claim <> 0) AS in_flight,
        count(*) FILTER (WHERE due > 0 AND claim = 0) AS delayed, count(*) FILTER (WHERE due = 0) AS returned,
        array_agg(group_id) FILTER (WHERE is_fifo) AS groups,
        array_agg(shift_of(-1, group_id, line, due, claim)) FILTER (WHERE line IS NOT NULL) AS shifts,
        sum(stored_bytes(size, coalesce(p_reason, reason)) - stored_bytes(size, reason)) AS growth
    INTO was FROM messages WHERE ctid = ANY (h.places);
    s.bytes := s.bytes + coalesce(was.growth, 0);
    WITH hidden AS (
        UPDATE messages SET
            due = s.clock + p_waits[least(greatest(receives - receives_elsewhere, 0), cardinality(p_waits) - 1) + 1],
            -- Minus one marks a message as in flight without being any handle's claim.
            claim = CASE WHEN p_keeps_claim THEN coalesce(nullif(claim, 0), -1) ELSE 0 END,
            receives = greatest(receives - (p_refunds AND ctid = ANY (coalesce(h.current, '{}')))::integer, 0),
            reason = coalesce(p_reason, reason)
        WHERE ctid = ANY (h.places)
        RETURNING ctid AS place, seq, due, claim, group_id, line, greatest(receives - receives_elsewhere, 0) AS attempts
    )
    SELECT min(due), array_agg(place ORDER BY seq) FILTER (WHERE attempts >= p_attempts_max),
        array_agg(shift_of(1, group_id, line, due, claim)) FILTER (WHERE line IS NOT NULL)
    INTO soonest, spent, shifts FROM hidden;
    s.in_flight := s.in_flight - was.in_flight + CASE WHEN p_keeps_claim THEN was.count ELSE 0 END;
    s.delayed := s.delayed - was.delayed + CASE WHEN p_keeps_claim THEN 0 ELSE was.count END;
    s.returned := s.returned - was.returned;
    s.next_due := least(s.next_due, soonest);
    IF was.groups IS NOT NULL AND NOT p_keeps_claim THEN
        s := regroup(s, was.groups, array_fill(-1, ARRAY[cardinality(was.groups)]), false, 0);
    ELSIF shifts IS NOT NULL THEN
        s := rerank(s, was.shifts || shifts, false);
    END IF;
    IF spent IS NOT NULL THEN
        s := move_messages(s, spent, p_dead_letter_queue, CASE WHEN p_attempts_max = 0 THEN 'give up' ELSE 'dead letter' END, p_name);
    END IF;
    s := save(wake(s));
END $$;

-- Sends messages on along a route, with their IDs and their times of sending. The masks have a bit for each handle.
CREATE FUNCTION forward(
    p_queue bigint, p_seqs bigint[], p_sent_ats bigint[], p_claims integer[],
    p_route bigint[], p_route_delays integer[], p_spans integer[], p_taken_masks bytea[], p_passed_over_masks bytea[],
    p_subscribers bytea[], p_are_numbered boolean[], OUT gone bigint[], OUT lapsed bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    s states;
    h holding;
    m record;
    stops stop[];
BEGIN
    -- This comes first, since it may bring the messages' own queue up to date.
    PERFORM catch_up_route(p_route);
    s := load(p_queue);
    h := held(s, p_seqs, p_sent_ats, p_claims, false);
    SELECT array_agg(place) AS places, array_agg(id) AS ids, array_agg(sent_at) AS sent_ats, array_agg(size) AS sizes,
        CASE WHEN count(group_id) > 0 THEN array_agg(group_id) END AS groups,
        CASE WHEN count(priority) > 0 THEN array_agg(priority) END AS priorities, array_agg(extras) AS extras,
        array_agg(body) AS bodies, array_agg(content_id) AS content_ids, array_agg(subscriber) AS subscribers
    INTO m FROM (
        SELECT *, array_position(p_seqs, seq) AS place FROM messages WHERE ctid = ANY (h.places) ORDER BY place
    ) in_order;
    s := finish(s, h.places, NULL, NULL);
    IF m.ids IS NOT NULL THEN
        stops := pick_stops(
            m.places, p_route, p_route_delays, p_spans, p_taken_masks, p_passed_over_masks, p_subscribers, p_are_numbered
        );
        PERFORM deliver(
            stops, NULL, m.ids, m.sent_ats, NULL, m.priorities, m.sizes, m.groups, m.extras, m.bodies,
            share_contents(m.content_ids, (count_copies(stops)).keepers, m.extras, m.bodies), m.subscribers
        );
    END IF;
    gone := h.gone;
    lapsed := h.lapsed;
END $$;
