-- Counts, purges and redrives.

-- Since when the message has been ready that has been so for longest. An index for this would slow every send, so
-- it looks among the next thousand of those that are fresh and of those that are ready again.
CREATE FUNCTION ready_since(s states, OUT since bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
    first_seq bigint;
    m record;
BEGIN
    IF s.returned > 0 THEN
        SELECT min(greatest(ready_at, aged_from)) INTO since FROM (
            SELECT ready_at, aged_from FROM messages
            WHERE generation = s.generation AND due BETWEEN 0 AND 0 AND seq >= s.returned_from
            ORDER BY due, seq LIMIT 1000
        ) next;
    END IF;
    IF s.stored = s.in_flight + s.delayed + s.returned + s.damaged THEN
        RETURN;
    END IF;
    IF s.is_fifo THEN
        -- The first thousand may all be hidden.
        SELECT greatest(ready_at, aged_from) INTO since FROM messages WHERE generation = s.generation AND seq = (
            SELECT head FROM groups WHERE generation = s.generation AND is_head_ready AND turn >= s.turn_from
            ORDER BY turn LIMIT 1
        );
    ELSIF s.ranked_ready > 0 THEN
        -- The same, for each priority.
        SELECT least(since, min(greatest(ready_at, aged_from))) INTO since FROM messages WHERE ctid = ANY (ARRAY(
            SELECT head.place FROM generate_series(0, 8) level, LATERAL (
                (
                    SELECT group_id, head FROM standings WHERE generation = s.generation AND rank = level AND group_id <> ''
                    ORDER BY in_flight, turn, head LIMIT 10
                ) UNION ALL SELECT '', level::bigint << seq_bits()
            ) g, line_from(s.generation, g.group_id, g.head, 1) head
            WHERE s.ready_by_rank[level + 1] > 0
        ));
    END IF;
    first_seq := CASE WHEN NOT s.is_fifo AND s.ranked_ready = 0 THEN (
        SELECT seq FROM messages WHERE generation = s.generation AND seq >= s.fresh_from AND due IS NULL ORDER BY seq LIMIT 1
    ) WHEN s.out_of_order_aged IS NULL THEN s.head_seq ELSE 0 END;
    FOR m IN
        SELECT due, ready_at, aged_from, is_out_of_order, NOT is_fifo AND line IS NULL AND seq < s.fresh_from AS is_in_run
        FROM messages
        WHERE generation = s.generation AND seq >= first_seq
        ORDER BY seq LIMIT 1000
    LOOP
        CONTINUE WHEN m.due IS NOT NULL OR m.is_in_run;
        since := least(since, greatest(m.ready_at, m.aged_from));
        -- All that follow it came later.
        EXIT WHEN (m.is_out_of_order OR m.aged_from >= since) AND (s.ranked = 0 OR s.out_of_order_aged IS NULL);
    END LOOP;
    since := coalesce(since, s.clock);
END $$;

CREATE FUNCTION stats(p_queues bigint[], p_now bigint, p_may_expire boolean)
RETURNS TABLE (
    queue bigint, is_behind boolean, next_seq bigint, ready bigint, in_flight bigint, delayed bigint, damaged bigint,
    oldest bigint, ready_since bigint, expired bigint, readers integer, passed_on bigint, passed_over bigint,
    sent bigint, acknowledged bigint, dead_lettered bigint, is_standard boolean, ranked_ready bigint,
    ready_by_rank bigint[], active_groups bigint, keyed bigint, schedules bigint, schedules_paused bigint,
    schedules_failing bigint
) LANGUAGE sql STABLE AS $$
    SELECT s.queue, is_behind(s, p_now, p_may_expire), s.next_seq, s.stored - s.in_flight - s.delayed - s.damaged,
        s.in_flight, s.delayed, s.damaged, least(s.head_aged, s.out_of_order_aged),
        CASE WHEN s.stored > s.in_flight + s.delayed + s.damaged THEN ready_since(s) END, s.expired,
        CASE WHEN s.is_broadcast THEN readers_of(s.state_id) END, s.passed_on, s.passed_over, s.sent, s.acknowledged,
        s.dead_lettered, NOT (s.is_fifo OR s.is_broadcast), s.ranked_ready, s.ready_by_rank, s.active_groups, s.keyed,
        s.schedules, s.schedules_paused, s.schedules_failing
    FROM states s WHERE s.queue = ANY (p_queues)
$$;

CREATE FUNCTION places_of(s states, p_seqs bigint[]) RETURNS tid[] LANGUAGE sql STABLE AS $$
    SELECT array_agg(m.place ORDER BY seq) FROM unnest(p_seqs) seq, message_at(s.generation, seq) m
$$;

-- By its ID, a message is told from one that has replaced it since it was found.
CREATE FUNCTION purge_some(p_queue bigint, p_seqs bigint[], p_ids uuid[], OUT purged bigint) LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
BEGIN
    purged := s.stored;
    s := save(remove(s, ARRAY(SELECT ctid FROM messages WHERE ctid = ANY (places_of(s, p_seqs)) AND id = ANY (p_ids))));
    purged := purged - s.stored;
END $$;

-- Gives the queue a new generation; the old one is cleared in the background.
CREATE FUNCTION clear(INOUT s states) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO trash VALUES (s.generation);
    s.generation := nextval('generations');
    SELECT 0, 0, 0, 0, 0, 0, 0 INTO s.stored, s.bytes, s.in_flight, s.delayed, s.returned, s.damaged, s.runs;
    SELECT 0, 0, 0, 0, 0 INTO s.ranked, s.ranked_ready, s.ranked_in_flight, s.active_groups, s.keyed;
    SELECT NULL, NULL, NULL, NULL INTO s.head_seq, s.head_aged, s.out_of_order_aged, s.ready_by_rank;
    s := save(s);
END $$;

-- Does nothing, and gives null, if a message has arrived at or after `p_before_seq`.
CREATE FUNCTION purge_all(p_queue bigint, p_before_seq bigint, OUT purged bigint) LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
BEGIN
    IF s.next_seq > p_before_seq THEN
        RETURN;
    END IF;
    purged := s.stored;
    s := clear(s);
END $$;

-- Says whether it was added, which it is not while another runs.
CREATE FUNCTION add_redrive(
    p_state_id bigint, p_id uuid, p_status text, p_moved bigint, p_total bigint, p_started_at bigint, p_next_seq bigint,
    p_end_seq bigint, p_now bigint, p_plan bytea, p_failure bytea, p_kept integer
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM redrives WHERE state_id = p_state_id AND status = 'running') THEN
        RETURN false;
    END IF;
    INSERT INTO redrives
    VALUES (
        p_state_id, DEFAULT, p_id, p_status, p_moved, p_total, p_started_at, p_next_seq, p_end_seq, p_now, p_moved,
        p_plan, p_failure
    );
    DELETE FROM redrives WHERE state_id = p_state_id
        AND number <= (
            SELECT number FROM redrives WHERE state_id = p_state_id ORDER BY number DESC OFFSET p_kept LIMIT 1
        );
    RETURN true;
END $$;

CREATE FUNCTION state_id_of(p_queue bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT state_id FROM states WHERE queue = p_queue
$$;

CREATE FUNCTION start_redrive(
    p_queue bigint, p_id uuid, p_status text, p_total bigint, p_now bigint, p_next_seq bigint, p_end_seq bigint,
    p_plan bytea, p_kept integer
) RETURNS boolean LANGUAGE sql AS $$
    SELECT add_redrive(
        state_id_of(p_queue), p_id, p_status, 0, p_total, p_now, p_next_seq, p_end_seq, p_now, p_plan, NULL, p_kept
    )
$$;

CREATE FUNCTION redrives_of(p_queue bigint) RETURNS SETOF redrives LANGUAGE sql STABLE AS $$
    SELECT * FROM redrives WHERE state_id = state_id_of(p_queue) ORDER BY number
$$;

CREATE FUNCTION running_redrives() RETURNS TABLE (queue bigint) LANGUAGE sql STABLE AS $$
    SELECT s.queue FROM redrives r JOIN states s USING (state_id) WHERE r.status = 'running' AND s.queue IS NOT NULL
$$;

CREATE FUNCTION cancel_redrive(p_queue bigint, p_id uuid) RETURNS SETOF redrives LANGUAGE sql AS $$
    UPDATE redrives SET status = 'cancelled'
    WHERE state_id = state_id_of(p_queue) AND status = 'running' AND (p_id IS NULL OR id = p_id) RETURNING *
$$;

-- Takes each message to its target, as 'redrive', 'as new' or 'copy', unless another node has taken this step of the redrive already.
CREATE FUNCTION advance_redrive(
    p_queue bigint, p_id uuid, p_from bigint, p_next_seq bigint, p_seqs bigint[], p_targets bigint[],
    p_target_names text[], p_how text, p_failure bytea, p_gives_up boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s states := load(p_queue);
    before bigint := s.stored;
    step bigint := 0;
    r redrives;
    move record;
BEGIN
    SELECT * INTO r FROM redrives
    WHERE state_id = s.state_id AND id = p_id AND status = 'running' AND next_seq = p_from;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR move IN
        SELECT target, name, array_agg(seq) AS seqs
        FROM unnest(p_seqs, p_targets, p_target_names) given (seq, target, name) GROUP BY target, name
    LOOP
        IF p_how = 'copy' THEN
            step := step + copy_messages(places_of(s, move.seqs), move.target, move.name);
        ELSE
            s := move_messages(s, places_of(s, move.seqs), move.target, p_how, NULL);
        END IF;
    END LOOP;
    s := save(s);
    step := step + before - s.stored;
    UPDATE redrives SET moved = moved + step, next_seq = p_next_seq, failure = coalesce(p_failure, failure),
        status = CASE WHEN NOT (p_gives_up OR moved + step >= total OR p_next_seq >= end_seq) THEN 'running'
            WHEN coalesce(p_failure, failure) IS NULL THEN 'completed' ELSE 'failed' END
    WHERE state_id = r.state_id AND number = r.number;
END $$;
