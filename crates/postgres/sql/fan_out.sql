-- Takes a send, or forwarded messages, to every queue that gets a copy. There may be thousands, so each step is one
-- statement for all of them.

CREATE FUNCTION readers_of(p_state_id bigint) RETURNS integer LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(sum(count), 0) FROM readers WHERE state_id = p_state_id);
END $$;

-- A queue that messages come to. `taken` are their positions, and they are 'kept' there, 'streamed' to its live readers
-- or 'passed on'. If it `is_numbered`, the subscriber of each copy is followed by the message's number in its topic.
CREATE TYPE stop AS (
    queue bigint, delay integer, subscriber bytea, is_numbered boolean, taken integer[], passed_over integer, fate text,
    readers integer
);

CREATE FUNCTION catch_up_route(p_route bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    clock_now bigint := current_setting('ackq.now');
    may_expire boolean := current_setting('ackq.may_expire');
BEGIN
    PERFORM load(behind) FROM unnest(ARRAY(
        SELECT queue FROM states s WHERE queue = ANY (p_route) AND is_behind(s, greatest(s.clock, clock_now), may_expire)
    )) behind;
END $$;

-- The positions in `p_places` of those whose bit is set.
CREATE FUNCTION selected(p_mask bytea, p_places integer[]) RETURNS integer[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    positions integer[] := '{}';
BEGIN
    FOR n IN 1..cardinality(p_places) LOOP
        IF get_bit(p_mask, p_places[n] - 1) = 1 THEN
            positions := positions || n;
        END IF;
    END LOOP;
    RETURN positions;
END $$;

-- Picks the stops that copies come to now. A route lists every queue that they may. One with a span is a backlog: while
-- it is empty, copies go past it to so many of the following, and otherwise they stop there.
--
-- The masks have a bit for each message that the node judged, and `p_places` are those of them that go on. Without a
-- mask, a stop takes all and passes over none.
CREATE FUNCTION pick_stops(
    p_places integer[], p_route bigint[], p_delays integer[], p_spans integer[], p_taken_masks bytea[],
    p_passed_over_masks bytea[], p_subscribers bytea[], p_are_numbered boolean[]
) RETURNS stop[] LANGUAGE plpgsql AS $$
DECLARE
    everything integer[] := ARRAY(SELECT generate_subscripts(p_places, 1));
BEGIN
    RETURN ARRAY(
        SELECT ROW(
            p_route[n], p_delays[n], p_subscribers[n], p_are_numbered[n],
            coalesce(selected(p_taken_masks[n], p_places), everything),
            coalesce(cardinality(selected(p_passed_over_masks[n], p_places)), 0),
            CASE WHEN is_broadcast THEN 'streamed' WHEN p_spans[n] > 0 AND is_empty THEN 'passed on' ELSE 'kept' END,
            CASE WHEN is_broadcast THEN readers_of(state_id) ELSE 0 END
        )::stop
        FROM (
            SELECT n, s.*, max(n + p_spans[n]) FILTER (WHERE NOT s.is_empty)
                OVER (ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS skipped_through
            FROM generate_subscripts(p_route, 1) n, LATERAL (
                SELECT state_id, is_broadcast, stored = damaged AS is_empty FROM states WHERE queue = p_route[n] LIMIT 1
            ) s
        ) listed
        WHERE (n <= skipped_through) IS NOT TRUE ORDER BY n
    );
END $$;

-- For each message, how many queues keep it, and how many of those and of live readers get it. The first stop takes all.
CREATE FUNCTION count_copies(p_stops stop[], OUT keepers integer[], OUT receivers integer[]) LANGUAGE plpgsql AS $$
BEGIN
    SELECT array_agg(kept ORDER BY n), array_agg(kept + heard ORDER BY n) INTO keepers, receivers FROM (
        SELECT n, count(*) FILTER (WHERE fate = 'kept') AS kept, sum(readers) AS heard
        FROM (SELECT unnest(taken) AS n, fate, readers FROM unnest(p_stops) WHERE fate <> 'passed on') copies GROUP BY n
    ) counted;
END $$;

-- A copy for a subscriber has an ID of its own. Any other keeps what its message had.
CREATE FUNCTION id_at(p_subscriber bytea, p_id uuid) RETURNS uuid LANGUAGE sql AS $$
    SELECT CASE WHEN p_subscriber IS NULL THEN p_id ELSE gen_random_uuid() END
$$;

CREATE FUNCTION subscriber_at(p_subscriber bytea, p_is_numbered boolean, p_topic_seq bigint, p_earlier bytea)
RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_is_numbered THEN p_subscriber || convert_to(E'\n' || p_topic_seq::text, 'UTF8')
        ELSE coalesce(p_subscriber, p_earlier) END
$$;

-- Each copy waits until its message's own time, and for its stop's delay. `p_first_seq` is the first message's number
-- in the queue that it was sent to. Only messages that are forwarded have `p_sent_ats` and `p_subscribers`.
CREATE FUNCTION deliver(
    p_stops stop[], p_first_seq bigint, p_ids uuid[], p_sent_ats bigint[], p_dues bigint[], p_priorities smallint[],
    p_sizes integer[], p_groups bytea[], p_extras bytea[], p_bodies bytea[], p_content_ids bigint[], p_subscribers bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    clock_now bigint := current_setting('ackq.now');
    asks_for_ranks boolean := p_groups IS NOT NULL OR p_priorities IS NOT NULL;
    s states;
    r record;
BEGIN
    UPDATE states q SET passed_on = q.passed_on + t.passed_on, passed_over = q.passed_over + t.passed_over
    FROM (
        SELECT (SELECT ctid FROM states WHERE queue = given.queue) AS place, sum(passed_over) AS passed_over,
            sum(CASE WHEN fate = 'passed on' THEN cardinality(taken) ELSE 0 END) AS passed_on
        FROM unnest(p_stops) given WHERE fate = 'passed on' OR passed_over > 0 GROUP BY given.queue OFFSET 0
    ) t
    WHERE q.ctid = t.place;

    FOR r IN SELECT * FROM unnest(p_stops) WHERE fate = 'streamed' AND taken <> '{}' LOOP
        s := load(r.queue);
        IF r.readers > 0 THEN
            WITH streamed AS (
                INSERT INTO broadcasts (state_id, seq, sent_at, id, size, group_id, extras, body, subscriber, first_byte)
                SELECT s.state_id, s.next_seq - 1 + place, coalesce(p_sent_ats[n], s.clock), id_at(r.subscriber, p_ids[n]),
                    p_sizes[n], p_groups[n], extras, body, subscriber,
                    s.streamed_bytes + sum(broadcast_bytes(body, extras, subscriber)) OVER (ORDER BY place)
                        - broadcast_bytes(body, extras, subscriber)
                FROM (
                    SELECT n, place, body_of(p_bodies[n], p_content_ids[n]) AS body,
                        extras_of(p_extras[n], p_content_ids[n], NULL) AS extras,
                        subscriber_at(r.subscriber, r.is_numbered, p_first_seq - 1 + n, p_subscribers[n]) AS subscriber
                    FROM unnest(r.taken) WITH ORDINALITY taken (n, place) OFFSET 0
                ) given
                RETURNING broadcast_bytes(body, extras, subscriber) AS bytes
            )
            UPDATE states SET streamed_bytes = streamed_bytes + (SELECT sum(bytes) FROM streamed)
            WHERE state_id = s.state_id;
        END IF;
        s.sent := s.sent + cardinality(r.taken);
        s.next_seq := s.next_seq + cardinality(r.taken);
        s := save(s);
    END LOOP;

    -- Where all the copies are plain and ready, this counts them in as `append` does. The other queues are left to `admit`.
    FOR r IN
        WITH shares AS MATERIALIZED (
            SELECT given.*, q.*,
                -- A queue that is reached by two routes gets two copies.
                q.next_seq - cardinality(taken) + sum(cardinality(taken)) OVER (PARTITION BY given.queue ORDER BY ordinality)
                    AS first_seq
            FROM unnest(p_stops) WITH ORDINALITY given, LATERAL (
                SELECT ctid AS place, generation, next_seq, is_fifo, greatest(clock, clock_now) AS clock,
                    ranks(states, asks_for_ranks) AS is_ranked
                FROM states WHERE queue = given.queue LIMIT 1
            ) q
            WHERE fate = 'kept' AND taken <> '{}'
        ), stored AS (
            INSERT INTO messages (
                generation, seq, sent_at, aged_from, id, size, due, is_fifo, group_id, extras, body, priority, line,
                subscriber, content_id
            )
            SELECT generation, seq, coalesce(p_sent_ats[n], clock), clock, id_at(subscriber, p_ids[n]), p_sizes[n],
                nullif(greatest(p_dues[n], clock + 1000::bigint * delay), clock), is_fifo,
                CASE WHEN is_fifo THEN coalesce(p_groups[n], 'default') ELSE p_groups[n] END,
                CASE WHEN p_content_ids[n] IS NULL THEN p_extras[n] END,
                CASE WHEN p_content_ids[n] IS NULL THEN p_bodies[n] ELSE '' END, p_priorities[n],
                CASE WHEN is_ranked THEN line_of(p_priorities[n], seq) END,
                subscriber_at(subscriber, is_numbered, p_first_seq - 1 + n, p_subscribers[n]), p_content_ids[n]
            FROM (
                SELECT generation, clock, delay, is_fifo, is_ranked, subscriber, is_numbered, unnest(taken) AS n,
                    generate_series(first_seq, first_seq + cardinality(taken) - 1) AS seq
                FROM shares
            ) copies
        ), totals AS MATERIALIZED (
            SELECT place, min(clock) AS clock, sum(cardinality(taken)) AS count,
                sum((SELECT sum(p_sizes[n]) FROM unnest(taken) n))::bigint AS bytes,
                bool_or(is_fifo OR is_ranked OR delay > 0) OR p_dues IS NOT NULL AS needs_admitting
            FROM shares GROUP BY place
        ), counted AS (
            UPDATE states q SET clock = t.clock, sent = q.sent + t.count, next_seq = q.next_seq + t.count,
                stored = q.stored + t.count, bytes = q.bytes + t.bytes,
                fresh_from = CASE WHEN fresh(q) = 0 THEN q.next_seq ELSE q.fresh_from END,
                head_seq = coalesce(q.head_seq, q.next_seq), head_aged = coalesce(q.head_aged, t.clock)
            FROM totals t WHERE q.ctid = t.place AND NOT t.needs_admitting
            RETURNING q.project, q.shard, t.count, t.bytes
        ), used AS (
            UPDATE usage u SET stored = u.stored + t.count, bytes = u.bytes + t.bytes
            FROM (
                SELECT (SELECT ctid FROM usage WHERE project = counted.project AND shard = counted.shard) AS place,
                    sum(count) AS count, sum(bytes) AS bytes
                FROM counted GROUP BY project, shard OFFSET 0
            ) t
            WHERE u.ctid = t.place
        )
        SELECT place, clock, count FROM totals WHERE needs_admitting
    LOOP
        SELECT * INTO STRICT s FROM states WHERE ctid = r.place;
        s.clock := r.clock;
        s.sent := s.sent + r.count;
        s := save(admit(s, s.next_seq, s.next_seq + r.count));
    END LOOP;
END $$;
