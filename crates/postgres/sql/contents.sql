-- The copies of a message share one row of `contents` for its body and extras, unless those are small.
--
-- Nothing counts a row's copies, since they are under different locks. Whoever deletes a copy notes that in `releases`,
-- and the sweep then looks for another. That is safe because a later copy is only ever made from one that still
-- exists, under its queue's lock: every snapshot has the one or the other.

-- Sharing costs each copy about 10 microseconds. From this size on it saves a quarter of the log, even with only two copies.
CREATE FUNCTION shared_bytes_min() RETURNS integer LANGUAGE sql IMMUTABLE AS $$ SELECT 1024 $$;

CREATE FUNCTION content_bytes(p_body bytea, p_extras bytea) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT octet_length(p_body) + coalesce(octet_length(p_extras), 0)
$$;

-- These two are not folded into their callers, so a statement that meets no shared content does not open the table.
CREATE FUNCTION shared_body(p_content_id bigint) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT body FROM contents WHERE id = p_content_id);
END $$;

CREATE FUNCTION shared_extras(p_content_id bigint) RETURNS bytea LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN (SELECT extras FROM contents WHERE id = p_content_id);
END $$;

CREATE FUNCTION body_of(p_body bytea, p_content_id bigint) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT coalesce(shared_body(p_content_id), p_body)
$$;

-- As a node reads them: a copy's subscriber comes first, between two NULs.
CREATE FUNCTION extras_of(p_extras bytea, p_content_id bigint, p_subscriber bytea) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN p_subscriber IS NULL THEN coalesce(shared_extras(p_content_id), p_extras)
        ELSE '\x00'::bytea || p_subscriber || '\x00'::bytea || coalesce(shared_extras(p_content_id), p_extras, '') END
$$;

-- Gives a row to each message that is worth one and has none. `p_keepers` says how many queues will keep each.
CREATE FUNCTION share_contents(INOUT content_ids bigint[], p_keepers integer[], p_extras bytea[], p_bodies bytea[])
LANGUAGE plpgsql AS $$
BEGIN
    IF 1 < ANY (p_keepers) THEN
        WITH given AS MATERIALIZED (
            SELECT n, CASE WHEN content_ids[n] IS NULL AND p_keepers[n] > 1
                AND content_bytes(p_bodies[n], p_extras[n]) >= shared_bytes_min() THEN nextval('content_ids') END AS id
            FROM generate_subscripts(p_keepers, 1) n
        ), stored AS (
            INSERT INTO contents SELECT id, p_extras[n], p_bodies[n] FROM given WHERE id IS NOT NULL
        )
        SELECT array_agg(coalesce(id, content_ids[n]) ORDER BY n) INTO content_ids FROM given;
    END IF;
END $$;

-- Frees some of the contents that have lost their last copy, and says whether more is left to look at.
CREATE FUNCTION sweep_contents() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    places tid[] := '{}';
    ids bigint[] := '{}';
    r record;
BEGIN
    FOR r IN SELECT ctid AS place, content_ids FROM releases ORDER BY number LIMIT 5000 LOOP
        places := places || r.place;
        ids := array_cat(ids, r.content_ids);
        EXIT WHEN cardinality(ids) >= 5000;
    END LOOP;
    DELETE FROM releases WHERE ctid = ANY (places);
    DELETE FROM contents WHERE ctid = ANY (ARRAY(
        SELECT (SELECT ctid FROM contents WHERE id = released.id)
        FROM (SELECT DISTINCT unnest(ids) AS id) released
        WHERE (SELECT true FROM messages WHERE content_id = released.id LIMIT 1) IS NULL
    ));
    RETURN cardinality(ids) >= 5000;
END $$;
