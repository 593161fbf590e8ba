-- Which keys the database needs, and the conversion of its rows to one key. Nodes do all the encrypting; SQL sees only
-- the IDs of keys. An encrypted value starts with the byte 0xFF, which no UTF-8 has, and then its key's ID.

-- Of the node that is calling. It encrypts with the first.
CREATE FUNCTION own_key_ids() RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(current_setting('ackq.key_ids', true), '{}')::text[]
$$;

CREATE FUNCTION own_key_id() RETURNS text LANGUAGE sql STABLE AS $$ SELECT (own_key_ids())[1] $$;

-- Whether a node with these keys can read every row, and every other node can read what it writes.
CREATE FUNCTION do_keys_fit(c cluster, p_ids text[]) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT c.key_ids <@ p_ids
        AND (p_ids = '{}' OR p_ids[1] = ANY (c.key_ids) AND p_ids[1] = coalesce(c.sole_key_id, p_ids[1]))
$$;

-- Has the database need the calling node's first key, which stops the nodes that lack it. It changes nothing if the
-- caller's first key `is_retired`, or if the caller lacks one of those that are `needed`.
CREATE FUNCTION present_keys(OUT needed text[], OUT is_retired boolean) LANGUAGE plpgsql AS $$
DECLARE
    c cluster;
BEGIN
    FOR look IN 1..2 LOOP
        SELECT * INTO c FROM cluster;
        needed := c.key_ids;
        is_retired := (own_key_id() = ANY (c.retired_key_ids)) IS TRUE;
        IF is_retired OR NOT needed <@ own_key_ids() OR do_keys_fit(c, own_key_ids()) THEN
            RETURN;
        END IF;
        PERFORM pg_advisory_xact_lock(change_lock(), 0);
    END LOOP;
    UPDATE cluster SET key_ids = array_remove(key_ids, own_key_id()) || own_key_id(), sole_key_id = NULL,
        unconverted_bytes = greatest(disk_bytes(), 1);
    PERFORM announce('{keys}');
END $$;

CREATE FUNCTION unconverted_bytes() RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT c.unconverted_bytes FROM cluster c
$$;

-- Null unless the value is plain, or has another key than the one that `p_prefix` names.
CREATE FUNCTION if_unconverted(p_value bytea, p_prefix bytea) RETURNS bytea LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN substring(p_value FOR 5) NOT IN ('', p_prefix) THEN p_value END
$$;

CREATE FUNCTION own_prefix() RETURNS bytea LANGUAGE sql STABLE AS $$ SELECT decode('ff' || own_key_id(), 'hex') $$;

-- `owner` gives the generation or the state of the queue whose lock guards a row. `unconverted` has `if_unconverted`
-- of each column, for the prefix `$1`, and `weight` is their bytes.
CREATE FUNCTION encrypted_tables()
RETURNS TABLE (name text, owner text, columns text[], unconverted text, weight text, pages bigint)
LANGUAGE sql STABLE AS $$
    SELECT name, owner, columns, format('ARRAY[%s]', string_agg(value, ', ' ORDER BY n)),
        string_agg(format('coalesce(octet_length(%s), 0)', value), ' + '),
        pg_relation_size(name::regclass) / current_setting('block_size')::bigint
    FROM (VALUES
        ('catalog', 'NULL', '{entry}'::text[]),
        ('schedules', 'state_id', '{schedule}'),
        ('redrives', 'state_id', '{plan, failure}'),
        ('contents', 'coalesce((SELECT generation FROM messages WHERE content_id = contents.id LIMIT 1), 0)',
            '{body, extras}'),
        ('messages', 'generation', '{body, extras, reason}'),
        ('broadcasts', 'state_id', '{body, extras}')
    ) listed (name, owner, columns), unnest(columns) WITH ORDINALITY c (col, n), format(
        'if_unconverted(%s, $1)',
        -- SQL writes these two by itself, and they tell nothing.
        CASE col WHEN 'reason' THEN 'nullif(nullif(reason, spent_reason()), given_up_reason())' ELSE col END
    ) value
    GROUP BY name, owner, columns ORDER BY name
$$;

-- From now on only the caller's key is written, so unconverted values can only be copies of other such values. It gives
-- no `number` if there is nothing to convert, or while it `waits_for` a key that a live node still writes with.
CREATE FUNCTION begin_conversion(OUT number bigint, OUT waits_for text) LANGUAGE plpgsql AS $$
DECLARE
    c cluster;
BEGIN
    FOR look IN 1..2 LOOP
        SELECT * INTO c FROM cluster;
        IF c.unconverted_bytes = 0 OR NOT do_keys_fit(c, own_key_ids()) THEN
            RETURN;
        ELSIF c.sole_key_id IS NOT NULL THEN
            number := c.conversion;
            RETURN;
        END IF;
        SELECT min(key_id) INTO waits_for FROM live_nodes WHERE key_id <> own_key_id();
        IF waits_for IS NOT NULL THEN
            RETURN;
        END IF;
        PERFORM pg_advisory_xact_lock(change_lock(), 0);
    END LOOP;
    UPDATE cluster SET sole_key_id = own_key_id(), conversion = conversion + 1 RETURNING conversion INTO number;
    UPDATE nodes SET report = NULL WHERE if_unconverted(report, own_prefix()) IS NOT NULL;
END $$;

-- One statement sees all tables at one moment, so no message can dodge it by moving.
CREATE FUNCTION count_unconverted(OUT bytes bigint) LANGUAGE plpgsql STABLE SET enable_seqscan = on AS $$
BEGIN
    EXECUTE (
        SELECT 'SELECT ' || string_agg(format('(SELECT coalesce(sum(%s), 0) FROM %s)', weight, name), ' + ')
        FROM encrypted_tables()
    ) INTO bytes USING own_prefix();
END $$;

-- Zero ends the conversion, and the need for other keys. It gives false if a node has brought another key meanwhile.
CREATE FUNCTION note_unconverted(p_conversion bigint, p_bytes bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(change_lock(), 0);
    UPDATE cluster SET unconverted_bytes = p_bytes,
        key_ids = CASE WHEN p_bytes = 0 THEN ARRAY[sole_key_id] ELSE key_ids END,
        retired_key_ids = retired_key_ids || CASE WHEN p_bytes = 0 THEN array_remove(key_ids, sole_key_id) END
    WHERE conversion = p_conversion AND sole_key_id = own_key_id() AND unconverted_bytes > 0;
    RETURN FOUND;
END $$;

-- Tells the row at a place from any that comes there later, even through a VACUUM FULL.
CREATE FUNCTION row_version(p_table oid, p_xmin xid) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT pg_relation_filenode(p_table)::text || ' ' || p_xmin::text
$$;

-- The next few unconverted rows after the place `p_after` and before the page `p_end`, in the order of the table's file.
CREATE FUNCTION unconverted_rows(p_table text, p_after text, p_end bigint)
RETURNS TABLE (place text, version text, owner bigint, fields bytea[]) LANGUAGE plpgsql STABLE AS $$
DECLARE
    candidates refcursor;
    weight integer;
    bytes bigint := 0;
BEGIN
    OPEN candidates NO SCROLL FOR EXECUTE (
        SELECT format(
            'SELECT ctid::text, row_version(tableoid, xmin), (%s)::bigint, %s, %s FROM %s
            WHERE ctid > $2 AND ctid < $3 AND %3$s > 0', t.owner, t.unconverted, t.weight, t.name
        ) FROM encrypted_tables() t WHERE t.name = p_table
    ) USING own_prefix(), p_after::tid, format('(%s,0)', p_end)::tid;
    WHILE bytes < 1 << 20 LOOP
        FETCH candidates INTO place, version, owner, fields, weight;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
        bytes := bytes + weight + 1024;
    END LOOP;
    CLOSE candidates;
END $$;

-- It leaves out what is in the trash, and what an import has yet to show.
CREATE FUNCTION queues_owning(p_owners bigint[]) RETURNS TABLE (owner bigint, queue bigint) LANGUAGE sql STABLE AS $$
    SELECT number, s.queue FROM states s, unnest(ARRAY[s.generation, s.state_id]) number
    WHERE s.queue IS NOT NULL AND number = ANY (p_owners)
$$;

-- Puts new values into the rows that have not changed since they were read. There is an array for each of the table's
-- columns, in which a null leaves a value as it is.
CREATE FUNCTION convert_rows(
    p_table text, p_locks bigint[], p_places text[], p_versions text[], p_firsts bytea[], p_seconds bytea[],
    p_thirds bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- The sweep would pass over these rows for good.
    PERFORM pg_advisory_xact_lock(change_lock(), 1);
    PERFORM take_locks(p_locks);
    IF p_table = 'catalog' THEN
        PERFORM FROM cluster FOR UPDATE;
    END IF;
    EXECUTE (
        SELECT format(
            'UPDATE %s t SET %s FROM unnest($1, $2, $3, $4, $5) given (place, version, value1, value2, value3)
            WHERE t.ctid = given.place AND row_version(t.tableoid, t.xmin) = given.version',
            name, string_agg(format('%1$s = coalesce(given.value%2$s, t.%1$s)', col, n), ', ')
        ) FROM encrypted_tables(), unnest(columns) WITH ORDINALITY c (col, n) WHERE name = p_table GROUP BY name
    ) USING p_places::tid[], p_versions, p_firsts, p_seconds, p_thirds;
END $$;
