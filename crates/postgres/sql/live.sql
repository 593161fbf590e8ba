-- Live readers, and the messages that are kept for them.

-- Sets how many live readers the node has on a queue, and gives where a new one starts.
CREATE FUNCTION set_readers(p_queue bigint, p_node uuid, p_count integer, OUT feed bigint, OUT start bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT state_id, next_seq INTO feed, start FROM states WHERE queue = p_queue;
    IF p_count = 0 THEN
        DELETE FROM readers WHERE state_id = feed AND node = p_node;
        RETURN;
    END IF;
    PERFORM FROM nodes WHERE id = p_node FOR KEY SHARE;
    IF NOT FOUND THEN
        feed := NULL;
        RETURN;
    END IF;
    INSERT INTO readers VALUES (feed, p_node, p_count, start)
    ON CONFLICT (state_id, node) DO UPDATE SET count = excluded.count;
END $$;

-- For a queue that is gone.
CREATE FUNCTION drop_readers(p_state_id bigint, p_node uuid) RETURNS void LANGUAGE sql AS $$
    DELETE FROM readers WHERE state_id = p_state_id AND node = p_node
$$;

CREATE FUNCTION broadcast_bytes(p_body bytea, p_extras bytea, p_subscriber bytea) RETURNS integer
LANGUAGE sql IMMUTABLE AS $$
    SELECT content_bytes(p_body, p_extras) + coalesce(octet_length(p_subscriber), 0)
$$;

CREATE FUNCTION read_broadcasts(
    p_state_id bigint, p_from bigint, p_bytes_max integer,
    OUT seqs bigint[], OUT ids uuid[], OUT sent_ats bigint[], OUT group_ids bytea[], OUT all_extras bytea[],
    OUT bodies bytea[]
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT array_agg(seq), array_agg(id), array_agg(sent_at), array_agg(group_id),
        array_agg(extras_of(extras, NULL, subscriber)), array_agg(body)
    INTO seqs, ids, sent_ats, group_ids, all_extras, bodies
    FROM (
        SELECT *, sum(weight) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - weight AS bytes_before FROM (
            SELECT *, broadcast_bytes(body, extras, subscriber) AS weight FROM broadcasts
            WHERE state_id = p_state_id AND seq >= p_from
            ORDER BY seq LIMIT 1000
        ) next
    ) measured
    WHERE bytes_before < p_bytes_max;
END $$;

-- Drops each queue's messages that are more than so many bytes behind its newest, whoever has yet to read them.
-- Those of this transaction stay, since nobody could have read them.
CREATE FUNCTION trim_broadcasts(p_queues bigint[], p_bytes_maxes bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s states;
    kept record;
BEGIN
    FOR n IN 1..cardinality(p_queues) LOOP
        SELECT * INTO s FROM states WHERE queue = p_queues[n];
        CONTINUE WHEN s.streamed_bytes - s.kept_from_byte <= p_bytes_maxes[n];
        PERFORM FROM broadcasts
        WHERE state_id = s.state_id AND seq = s.next_seq - 1 AND xmin = pg_current_xact_id()::xid;
        CONTINUE WHEN NOT FOUND;
        SELECT seq, first_byte INTO kept FROM broadcasts
        WHERE state_id = s.state_id AND seq >= s.kept_from
            AND (s.streamed_bytes - first_byte <= p_bytes_maxes[n] OR xmin = pg_current_xact_id()::xid)
        ORDER BY seq LIMIT 1;
        -- A row that is locked is being swept.
        DELETE FROM broadcasts WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM broadcasts WHERE state_id = s.state_id AND seq >= s.kept_from AND seq < kept.seq
            FOR UPDATE SKIP LOCKED
        ));
        UPDATE states SET kept_from = kept.seq, kept_from_byte = kept.first_byte WHERE state_id = s.state_id;
    END LOOP;
END $$;
