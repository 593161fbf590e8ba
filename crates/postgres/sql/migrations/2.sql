-- A table in a publication cannot be updated without a replica identity, and these two have one row and no key.
ALTER TABLE cluster REPLICA IDENTITY FULL;
ALTER TABLE clock REPLICA IDENTITY FULL;

-- A queue's bytes include its messages' reasons.
WITH counted AS (
    UPDATE states s SET bytes = s.bytes + reasons.bytes
    FROM (SELECT shelf, sum(octet_length(reason)) AS bytes FROM messages WHERE reason IS NOT NULL GROUP BY shelf) reasons
    WHERE reasons.shelf = s.shelf RETURNING s.project, s.shard, reasons.bytes
)
UPDATE usage u SET bytes = u.bytes + added.bytes
FROM (SELECT project, shard, sum(bytes) AS bytes FROM counted GROUP BY project, shard) added
WHERE (added.project, added.shard) = (u.project, u.shard);

-- When a message last became ready, if that was after `aged_from`.
ALTER TABLE messages ADD COLUMN ready_at bigint;

-- `streamed_bytes` adds up all that was ever kept for a queue's live readers, and `first_byte` is a message's place
-- in that. A reader that has not reached `kept_from` has missed a message. The readers of now stop with their nodes.
TRUNCATE readers, broadcasts;
ALTER TABLE broadcasts ADD COLUMN first_byte bigint NOT NULL;
ALTER TABLE states ADD COLUMN streamed_bytes bigint NOT NULL DEFAULT 0, ADD COLUMN kept_from bigint NOT NULL DEFAULT 0,
    ADD COLUMN kept_from_byte bigint NOT NULL DEFAULT 0;

-- A queue's rows are keyed by its `generation`, which a purge replaces, or by its `state_id` if they outlive a purge.
ALTER SEQUENCE shelves RENAME TO generations;
ALTER TABLE trash RENAME shelf TO generation;
ALTER TABLE states RENAME shelf TO generation;
ALTER TABLE messages RENAME shelf TO generation;
ALTER TABLE runs RENAME shelf TO generation;
ALTER TABLE groups RENAME shelf TO generation;
ALTER TABLE dedup RENAME shelf TO generation;
ALTER TABLE attempts RENAME shelf TO generation;
ALTER TABLE states RENAME home TO state_id;
ALTER TABLE replies RENAME home TO state_id;
ALTER TABLE redrives RENAME home TO state_id;
ALTER TABLE readers RENAME home TO state_id;
ALTER TABLE broadcasts RENAME home TO state_id;
ALTER TABLE messages RENAME is_stray TO is_out_of_order;
ALTER TABLE states RENAME stray_aged TO out_of_order_aged;
ALTER INDEX messages_stray RENAME TO messages_out_of_order;
DROP FUNCTION IF EXISTS bury_leading, carry, deliver, follow, gate, home_of, review, tidy, trade_reports, write_out;
DROP TYPE IF EXISTS way;

-- A message of a standard queue is *ranked* if it has a `line`: its place in its group's order, which is the rank of
-- its priority above its `seq`. All that arrive are ranked while the queue has one that is, and so are all of a
-- batch in which one has a group, a priority or a key. The others are *plain*, and only they are claimed in runs.
ALTER TABLE messages ADD COLUMN priority smallint, ADD COLUMN line bigint,
    -- Set while it holds its key: since when, counting the messages that it replaced.
    ADD COLUMN key uuid, ADD COLUMN key_since bigint,
    -- True while an earlier message has its key.
    ADD COLUMN is_successor boolean,
    -- True if it was acknowledged in `source`, at `aged_from`.
    ADD COLUMN is_archived boolean,
    -- True for a copy that an archive sent back to its source.
    ADD COLUMN is_replay boolean;
CREATE INDEX messages_line ON messages (generation, coalesce(group_id, ''), line)
    WHERE line IS NOT NULL AND due IS NULL AND is_successor IS NULL;
CREATE INDEX messages_key ON messages (generation, key, seq) WHERE key IS NOT NULL;

ALTER TABLE states ADD COLUMN in_flight_cap bigint, ADD COLUMN group_cap integer,
    ADD COLUMN ranked bigint NOT NULL DEFAULT 0, ADD COLUMN ranked_ready bigint NOT NULL DEFAULT 0,
    ADD COLUMN ranked_in_flight bigint NOT NULL DEFAULT 0,
    -- Of the ranked messages. Null: none.
    ADD COLUMN ready_by_rank bigint[],
    ADD COLUMN active_groups bigint NOT NULL DEFAULT 0, ADD COLUMN keyed bigint NOT NULL DEFAULT 0,
    ADD COLUMN ungrouped_turn bigint NOT NULL DEFAULT 0;

-- One row for each group of a standard queue that has a ranked message in flight, or one to hand out. The empty ID
-- stands for no group. In each rank the groups at their cap come last, where no receive reads them.
CREATE TABLE standings (
    generation bigint NOT NULL,
    -- The first line that can be handed out, and its rank.
    head bigint,
    turn bigint NOT NULL,
    rank integer,
    in_flight integer NOT NULL,
    group_id bytea NOT NULL,
    PRIMARY KEY (generation, group_id)
) WITH (vacuum_truncate = false, vacuum_index_cleanup = on);
CREATE INDEX standings_order ON standings (generation, rank, in_flight, turn, head)
    WHERE rank IS NOT NULL AND group_id <> '';

CREATE TABLE schedules (
    state_id bigint NOT NULL,
    created_at bigint NOT NULL,
    revision bigint NOT NULL,
    next_at bigint,
    is_paused boolean NOT NULL,
    is_failing boolean NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- All of it, as JSON.
    schedule bytea NOT NULL,
    PRIMARY KEY (state_id, name)
);
CREATE INDEX schedules_next ON schedules (next_at) WHERE next_at IS NOT NULL;
ALTER TABLE states ADD COLUMN schedules bigint NOT NULL DEFAULT 0,
    ADD COLUMN schedules_paused bigint NOT NULL DEFAULT 0, ADD COLUMN schedules_failing bigint NOT NULL DEFAULT 0;

-- The body and the extras of a message whose copies share them.
CREATE SEQUENCE content_ids;
CREATE TABLE contents (id bigint PRIMARY KEY, extras bytea, body bytea NOT NULL)
    WITH (vacuum_truncate = false, vacuum_index_cleanup = on, toast.vacuum_truncate = false);
ALTER TABLE contents ALTER body SET STORAGE EXTERNAL;
-- Contents that have lost a copy, and may have none left.
CREATE TABLE releases (number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, content_ids bigint[] NOT NULL)
    WITH (vacuum_truncate = false, vacuum_index_cleanup = on);

ALTER TABLE messages
    -- Whose copy it is, as JSON. A line feed and its number in a FIFO topic may follow.
    ADD COLUMN subscriber bytea,
    -- If this is set, the row's own body is empty and it has no extras.
    ADD COLUMN content_id bigint;
CREATE INDEX messages_content ON messages (content_id) WHERE content_id IS NOT NULL;
ALTER TABLE states ADD COLUMN passed_over bigint NOT NULL DEFAULT 0;
ALTER TABLE broadcasts ADD COLUMN subscriber bytea;

ALTER TABLE cluster
    -- The encryption keys that rows may need, and those that a rotation has replaced.
    ADD COLUMN key_ids text[] NOT NULL DEFAULT '{}', ADD COLUMN retired_key_ids text[] NOT NULL DEFAULT '{}',
    -- While this is set, nothing is written with another key. `conversion` rises whenever it is set.
    ADD COLUMN sole_key_id text, ADD COLUMN conversion bigint NOT NULL DEFAULT 0,
    -- An estimate, which only the end of a conversion takes to zero.
    ADD COLUMN unconverted_bytes bigint NOT NULL DEFAULT 0;
-- The key that it encrypts with.
ALTER TABLE nodes ADD COLUMN key_id text;

-- ANALYZE keeps samples of a column's values, which would stay in the clear after a conversion. Giving a column the
-- type that it has drops its samples and rewrites nothing, but it resets the column's storage.
DROP VIEW IF EXISTS live_nodes;
ALTER TABLE messages ALTER body TYPE bytea, ALTER extras TYPE bytea, ALTER reason TYPE bytea;
ALTER TABLE broadcasts ALTER body TYPE bytea, ALTER extras TYPE bytea;
ALTER TABLE redrives ALTER plan TYPE bytea, ALTER failure TYPE bytea;
ALTER TABLE catalog ALTER entry TYPE bytea;
ALTER TABLE nodes ALTER report TYPE bytea;
ALTER TABLE messages ALTER body SET STORAGE EXTERNAL, ALTER body SET STATISTICS 0, ALTER extras SET STATISTICS 0,
    ALTER reason SET STATISTICS 0;
ALTER TABLE broadcasts ALTER body SET STORAGE EXTERNAL, ALTER body SET STATISTICS 0, ALTER extras SET STATISTICS 0;
ALTER TABLE contents ALTER body SET STATISTICS 0, ALTER extras SET STATISTICS 0;
ALTER TABLE redrives ALTER plan SET STATISTICS 0, ALTER failure SET STATISTICS 0;
ALTER TABLE schedules ALTER schedule SET STATISTICS 0;
ALTER TABLE catalog ALTER entry SET STATISTICS 0;
ALTER TABLE nodes ALTER report SET STATISTICS 0;
