-- An export reads messages with `search`, and the rest with these. An import fills states that no queue has yet.

CREATE FUNCTION export_queue(p_queue bigint) RETURNS TABLE (next_seq bigint, expired bigint)
LANGUAGE sql STABLE AS $$
    SELECT next_seq, expired FROM states WHERE queue = p_queue
$$;

CREATE FUNCTION export_dedup(p_queue bigint, p_now bigint) RETURNS SETOF dedup LANGUAGE sql STABLE AS $$
    SELECT d.* FROM states s JOIN dedup d USING (generation)
    WHERE s.queue = p_queue AND d.at >= 0 AND d.at > p_now - s.dedup_window ORDER BY d.at, d.seq
$$;

CREATE FUNCTION export_replies(p_queue bigint, p_since bigint) RETURNS SETOF replies LANGUAGE sql STABLE AS $$
    SELECT * FROM replies WHERE state_id = state_id_of(p_queue) AND at + 0 > p_since ORDER BY at + 0, key, is_producer
$$;

CREATE FUNCTION stage_queue(p_node uuid, p_is_fifo boolean, p_expired bigint) RETURNS bigint LANGUAGE sql AS $$
    INSERT INTO states (importer, is_fifo, expired) VALUES (p_node, p_is_fifo, p_expired) RETURNING state_id
$$;

CREATE FUNCTION staged(p_state_id bigint, OUT s states) LANGUAGE plpgsql AS $$
BEGIN
    SELECT * INTO s FROM states WHERE state_id = p_state_id AND importer IS NOT NULL FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'the node was away for so long that its import was dropped' USING ERRCODE = '57000';
    END IF;
END $$;

-- `p_next_seq` is given with the queue's last messages.
CREATE FUNCTION stage_messages(
    p_state_id bigint, p_next_seq bigint, p_seqs bigint[], p_sent_ats bigint[], p_aged_froms bigint[], p_ids uuid[],
    p_sizes integer[], p_claims integer[], p_receives integer[], p_elsewhere integer[], p_dues bigint[],
    p_first_received_ats bigint[], p_strays boolean[], p_groups bytea[], p_sources text[], p_reasons bytea[],
    p_extras bytea[], p_bodies bytea[], p_ready_ats bigint[], p_priorities smallint[], p_keys uuid[],
    p_key_sinces bigint[], p_are_archived boolean[], p_are_replays boolean[], p_subscribers bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s states := staged(p_state_id);
    is_ranked boolean := ranks(s, EXISTS (
        SELECT FROM unnest(p_groups, p_priorities, p_keys) given (group_id, priority, key)
        WHERE group_id IS NOT NULL OR priority IS NOT NULL OR key IS NOT NULL
    ));
BEGIN
    INSERT INTO messages
    SELECT s.generation, seq, sent_at, aged_from, id, size, claim, receives, elsewhere, due, first_received_at,
        s.is_fifo AND due IS DISTINCT FROM -1, is_out_of_order,
        CASE WHEN s.is_fifo THEN coalesce(group_id, 'default') ELSE group_id END, source, reason, extras, body,
        ready_at, priority, CASE WHEN is_ranked AND due IS DISTINCT FROM -1 THEN line_of(priority, seq) END,
        -- Only an edited export has a third message with one key, and that does not hold it.
        CASE WHEN holder <= 2 THEN key END, CASE WHEN holder <= 2 THEN key_since END, nullif(holder = 2, false),
        nullif(is_archived, false), nullif(is_replay, false), subscriber
    FROM (
        SELECT *, CASE WHEN key IS NOT NULL THEN row_number() OVER (PARTITION BY key ORDER BY seq)
            + (SELECT count(*) FROM holders_of(s.generation, given.key, 2)) END AS holder
        FROM unnest(
            p_seqs, p_sent_ats, p_aged_froms, p_ids, p_sizes, p_claims, p_receives, p_elsewhere, p_dues,
            p_first_received_ats, p_strays, p_groups, p_sources, p_reasons, p_extras, p_bodies, p_ready_ats, p_priorities,
            p_keys, p_key_sinces, p_are_archived, p_are_replays, p_subscribers
        ) given (
            seq, sent_at, aged_from, id, size, claim, receives, elsewhere, due, first_received_at, is_out_of_order,
            group_id, source, reason, extras, body, ready_at, priority, key, key_since, is_archived, is_replay, subscriber
        )
    ) counted
    ORDER BY seq;
    IF FOUND THEN
        s := admit(s, s.next_seq, p_seqs[cardinality(p_seqs)] + 1);
    END IF;
    s.next_seq := coalesce(p_next_seq, s.next_seq);
    s := save(s);
END $$;

CREATE FUNCTION stage_dedup(p_state_id bigint, p_ats bigint[], p_seqs bigint[], p_keys uuid[], p_ids uuid[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s states := staged(p_state_id);
BEGIN
    INSERT INTO dedup
    SELECT DISTINCT ON (key) s.generation, * FROM unnest(p_ats, p_seqs, p_keys, p_ids) given (at, seq, key, id)
    ORDER BY key, at DESC
    ON CONFLICT (generation, key) DO UPDATE SET at = excluded.at, seq = excluded.seq, message_id = excluded.message_id;
END $$;

CREATE FUNCTION abandon_import(p_state_ids bigint[]) RETURNS void LANGUAGE sql AS $$
    UPDATE states SET importer = NULL WHERE state_id = ANY (p_state_ids) AND queue IS NULL
$$;
