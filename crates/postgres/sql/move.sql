-- Takes messages to the tail of another queue of the same type.

-- The reasons of dead letters for which nobody gave one.
CREATE FUNCTION spent_reason() RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT 'it was received too often without being acknowledged'::bytea
$$;

CREATE FUNCTION given_up_reason() RETURNS bytea LANGUAGE sql IMMUTABLE AS $$ SELECT 'its receiver gave up on it'::bytea $$;

-- Moves messages, in this order, as 'dead letter', 'give up', 'archive', 'redrive' or 'as new'. A row that is updated
-- keeps pointing at a large body, where a new row would store it again.
CREATE FUNCTION move_messages(INOUT s states, p_places tid[], p_target bigint, p_how text, p_source text)
LANGUAGE plpgsql AS $$
DECLARE
    target states := load(p_target);
    is_dead boolean := p_how IN ('dead letter', 'give up');
    keeps_history boolean := is_dead OR p_how = 'archive';
    -- A redrive starts retention over, or it could hand old messages straight to the expiry.
    keeps_age boolean := is_dead AND NOT s.is_fifo;
    departed departure[];
    is_ranked boolean;
BEGIN
    SELECT array_agg(ROW(seq, stored_bytes(size, reason), due, claim, is_out_of_order, is_fifo, group_id, line, key,
            is_successor, NULL)::departure),
        ranks(target, bool_or(group_id IS NOT NULL OR priority <> 5))
    INTO departed, is_ranked FROM messages WHERE ctid = ANY (p_places);
    IF departed IS NULL THEN
        RETURN;
    END IF;
    UPDATE messages m SET generation = target.generation, seq = numbered.seq,
        line = CASE WHEN is_ranked THEN line_of(m.priority, numbered.seq) END,
        id = CASE WHEN p_how = 'as new' THEN gen_random_uuid() ELSE m.id END,
        sent_at = CASE WHEN p_how = 'as new' THEN target.clock ELSE m.sent_at END,
        aged_from = CASE WHEN keeps_age THEN m.aged_from ELSE target.clock END, is_out_of_order = keeps_age,
        ready_at = CASE WHEN keeps_age THEN target.clock END, due = NULL, claim = 0,
        receives = CASE WHEN keeps_history THEN m.receives ELSE 0 END,
        receives_elsewhere = CASE WHEN keeps_history THEN m.receives ELSE 0 END,
        first_received_at = CASE WHEN keeps_history THEN m.first_received_at END, source = p_source,
        reason = CASE p_how
            WHEN 'dead letter' THEN coalesce(m.reason, spent_reason())
            WHEN 'give up' THEN coalesce(m.reason, given_up_reason()) WHEN 'archive' THEN m.reason END,
        is_archived = nullif(p_how = 'archive', false),
        is_replay = CASE WHEN m.is_archived IS NULL THEN m.is_replay END,
        key = NULL, key_since = NULL, is_successor = NULL
    FROM (
        SELECT place, target.next_seq - 1 + row_number() OVER (ORDER BY min(n)) AS seq
        FROM unnest(p_places) WITH ORDINALITY given (place, n) WHERE place IS NOT NULL GROUP BY place
    ) numbered
    WHERE m.ctid = numbered.place;
    PERFORM save(admit(target, target.next_seq, target.next_seq + cardinality(p_places)));
    s := remove(s, NULL, departed);
    s.dead_lettered := s.dead_lettered + CASE WHEN is_dead THEN cardinality(departed) ELSE 0 END;
END $$;

-- As a redrive that leaves the messages where they are. Gives how many it copied.
CREATE FUNCTION copy_messages(p_places tid[], p_target bigint, p_target_name text, OUT copied bigint)
LANGUAGE plpgsql AS $$
DECLARE
    target states := load(p_target);
BEGIN
    INSERT INTO messages (
        generation, seq, line, id, sent_at, aged_from, size, is_fifo, priority, group_id, extras, body, subscriber, content_id,
        is_replay
    )
    SELECT target.generation, new_seq, CASE WHEN is_ranked THEN line_of(priority, new_seq) END, id, sent_at, target.clock,
        size, is_fifo, priority, group_id, extras, body, subscriber, content_id,
        CASE WHEN is_archived THEN nullif(source = p_target_name, false) ELSE is_replay END
    FROM (
        SELECT *, target.next_seq - 1 + row_number() OVER (ORDER BY seq) AS new_seq,
            ranks(target, bool_or(group_id IS NOT NULL OR priority <> 5) OVER ()) AS is_ranked
        FROM messages WHERE ctid = ANY (p_places)
    ) numbered;
    GET DIAGNOSTICS copied = ROW_COUNT;
    IF copied > 0 THEN
        PERFORM save(admit(target, target.next_seq, target.next_seq + copied));
    END IF;
END $$;
