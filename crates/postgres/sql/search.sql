-- Finding and counting the messages that pass a filter.

CREATE FUNCTION state_of(p_due bigint, p_claim integer, p_now bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN p_due < 0 THEN 'damaged' WHEN (p_due > p_now) IS NOT TRUE THEN 'ready'
        WHEN p_claim <> 0 THEN 'in-flight' ELSE 'delayed' END
$$;

CREATE TYPE claimed_message AS (
    seq bigint, id uuid, sent_at bigint, aged_from bigint, size integer, group_id bytea, source text, reason bytea,
    extras bytea, body bytea, priority smallint, key_since bigint, is_archived boolean, is_replay boolean,
    receives_elsewhere integer, receives integer, first_received_at bigint, due bigint, claim integer,
    subscriber bytea, content_id bigint
);

-- The messages of a range, with what their runs say of them. The planner folds this, and the next, into the statement
-- that uses it.
CREATE FUNCTION with_claims(s states, p_from bigint, p_end bigint) RETURNS SETOF claimed_message
LANGUAGE sql STABLE AS $$
    SELECT m.seq, m.id, m.sent_at, m.aged_from, m.size, m.group_id, m.source, m.reason, m.extras, m.body, m.priority,
        m.key_since, m.is_archived, m.is_replay, m.receives_elsewhere,
        least(m.receives, 2000000000) + (r.place IS NOT NULL)::integer,
        coalesce(m.first_received_at, r.at), coalesce(r.due, nullif(m.due, 0), m.ready_at), coalesce(r.claim, m.claim),
        m.subscriber, m.content_id
    FROM messages m LEFT JOIN LATERAL (
        SELECT * FROM run_at(s.generation, m.seq)
        WHERE m.due IS NULL AND NOT m.is_fifo AND m.line IS NULL AND m.seq < s.fresh_from OFFSET 0
    ) r ON true
    WHERE m.generation = s.generation AND m.seq >= p_from AND m.seq < p_end
$$;

-- Those of them that pass a filter.
CREATE FUNCTION passing(
    s states, p_from bigint, p_end bigint, p_now bigint, p_ids uuid[], p_state text, p_group bytea, p_contains bytea,
    p_source text, p_error bytea, p_whole_error bytea, p_since bigint, p_until bigint
) RETURNS SETOF claimed_message LANGUAGE sql STABLE AS $$
    SELECT * FROM with_claims(s, p_from, p_end)
    WHERE (p_ids IS NULL OR id = ANY (p_ids))
        AND (p_state IS NULL OR state_of(due, claim, p_now) = p_state)
        AND (p_group IS NULL OR group_id = p_group)
        AND (p_source IS NULL OR coalesce(source, '') = p_source)
        AND (p_whole_error IS NULL OR coalesce(reason, '') = p_whole_error)
        AND (p_since IS NULL OR sent_at >= p_since)
        AND (p_until IS NULL OR sent_at < p_until)
        AND (p_error IS NULL OR position(p_error IN reason) > 0)
        AND (p_contains IS NULL OR position(p_contains IN body_of(body, content_id)) > 0)
$$;

CREATE TYPE page AS (
    seqs bigint[], ids uuid[], sent_ats bigint[], receive_counts integer[], first_received_ats bigint[],
    group_ids bytea[], sources text[], reasons bytea[], all_extras bytea[], bodies bytea[], aged_froms bigint[],
    dues bigint[], claims integer[], counts_elsewhere integer[], priorities smallint[], key_sinces bigint[],
    acknowledged_ats bigint[], are_replays boolean[], sizes integer[], resume bigint
);

-- Up to `p_most` messages that pass a filter, in a stretch of the queue that is short enough for one statement.
-- The search goes on from `resume`, which is null once the queue is deleted.
CREATE FUNCTION search(
    p_queue bigint, p_from bigint, p_end bigint, p_most integer, p_bytes_max bigint, p_with_content boolean,
    p_with_reasons boolean, p_is_sound boolean, p_skips_replays boolean, p_now bigint, p_ids uuid[], p_state text,
    p_group bytea, p_contains bytea, p_source text,
    p_error bytea, p_whole_error bytea, p_since bigint, p_until bigint, OUT shown page
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    s states;
    stretch bigint := 50000;
    resume bigint;
BEGIN
    SELECT * INTO s FROM states WHERE queue = p_queue;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    p_from := coalesce((
        SELECT seq FROM messages
        WHERE generation = s.generation
            AND seq >= greatest(p_from, CASE WHEN s.out_of_order_aged IS NULL THEN s.head_seq END)
        ORDER BY seq LIMIT 1
    ), p_end);
    IF p_contains IS NOT NULL THEN
        stretch := least(stretch, 100000000 / (1 + s.bytes / greatest(s.stored, 1)));
    END IF;
    resume := least(p_end, p_from + stretch);
    SELECT array_agg(seq), array_agg(id), array_agg(sent_at), array_agg(receives), array_agg(first_received_at),
        array_agg(group_id), array_agg(source), array_agg(reason) FILTER (WHERE p_with_content OR p_with_reasons),
        array_agg(extras_of(extras, content_id, subscriber)) FILTER (WHERE p_with_content),
        array_agg(body_of(body, content_id)) FILTER (WHERE p_with_content),
        array_agg(aged_from), array_agg(due), array_agg(claim), array_agg(receives_elsewhere), array_agg(priority),
        array_agg(key_since), array_agg(CASE WHEN is_archived THEN aged_from END), array_agg(is_replay),
        array_agg(size),
        CASE WHEN count(*) = p_most OR sum(weight) >= p_bytes_max THEN max(seq) + 1 ELSE resume END
    INTO shown
    FROM (
        SELECT *, sum(weight) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - weight AS bytes_before FROM (
            SELECT *, stored_bytes(size, reason) + coalesce(octet_length(subscriber), 0)
                + coalesce(octet_length(coalesce(shared_extras(content_id), extras)), 0) AS weight
            FROM passing(
                s, p_from, resume, p_now, p_ids, p_state, p_group, p_contains, p_source, p_error, p_whole_error, p_since,
                p_until
            )
            WHERE (NOT p_is_sound OR due IS DISTINCT FROM -1)
                AND (p_skips_replays AND is_archived AND is_replay) IS NOT TRUE
            ORDER BY seq LIMIT p_most
        ) found
    ) measured
    WHERE bytes_before < p_bytes_max;
END $$;

-- The row of the total comes first, and then the `p_rows` largest groups of the first `p_most` messages that pass.
CREATE FUNCTION summarize(
    p_queue bigint, p_before_seq bigint, p_most bigint, p_rows integer,
    p_now bigint, p_ids uuid[], p_state text, p_group bytea,
    p_contains bytea, p_source text, p_error bytea,
    p_whole_error bytea, p_since bigint, p_until bigint
) RETURNS TABLE (source text, reason bytea, count bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    s states;
    first bigint;
BEGIN
    SELECT * INTO s FROM states WHERE queue = p_queue;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    first := coalesce(CASE WHEN s.out_of_order_aged IS NULL THEN s.head_seq END, 0);
    RETURN QUERY SELECT m.source, m.reason, count(*) FROM (
        SELECT p.source, p.reason
        FROM passing(
            s, first, least(s.next_seq, p_before_seq), p_now, p_ids, p_state, p_group, p_contains, p_source, p_error,
            p_whole_error, p_since, p_until
        ) p
        ORDER BY p.seq LIMIT p_most
    ) m
    GROUP BY GROUPING SETS ((), (m.source, m.reason))
    ORDER BY grouping(m.source) DESC, count(*) DESC, m.source COLLATE "C" NULLS FIRST, m.reason NULLS FIRST
    LIMIT p_rows + 1;
END $$;

-- The groups with the most messages.
CREATE FUNCTION deepest_groups(p_queue bigint, p_most integer, p_now bigint)
RETURNS TABLE (group_id bytea, ready bigint, in_flight bigint, delayed bigint, oldest bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s states;
BEGIN
    SELECT * INTO s FROM states WHERE queue = p_queue;
    RETURN QUERY SELECT m.group_id, count(*) FILTER (WHERE state = 'ready'), count(*) FILTER (WHERE state = 'in-flight'),
        count(*) FILTER (WHERE state = 'delayed'), min(m.aged_from)
    FROM (
        SELECT c.group_id, c.seq, c.aged_from, state_of(c.due, c.claim, p_now) AS state
        FROM with_claims(s, coalesce(CASE WHEN s.out_of_order_aged IS NULL THEN s.head_seq END, 0), s.next_seq) c
    ) m
    WHERE state <> 'damaged' GROUP BY m.group_id ORDER BY count(*) DESC, min(m.seq) LIMIT p_most;
END $$;
