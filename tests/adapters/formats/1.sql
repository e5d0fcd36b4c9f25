SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA tplqueue;
CREATE FUNCTION tplqueue.insert_runs(queue_name text, runs jsonb, claims jsonb, bytes bytea) RETURNS text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
    DECLARE
        moment double precision := date_part('epoch', clock_timestamp());
        claim jsonb;
        holder text;
        taken text[] := '{}';
        pairs text[] := '{}';
        holders jsonb;
    BEGIN
        FOR place IN 0 .. jsonb_array_length(claims) - 1 LOOP
            claim := claims->place;
            CONTINUE WHEN EXISTS (SELECT FROM tplqueue.jobs WHERE run_id = claim->>0 AND number = 0 OFFSET 0);
            LOOP
                SELECT value INTO holder FROM tplqueue.marks
                WHERE queue = queue_name AND kind = 'key' AND name = claim->>1 AND (expires_at IS NULL OR expires_at > moment);
                EXIT WHEN FOUND;
                INSERT INTO tplqueue.marks AS m
                VALUES (queue_name, 'key', claim->>1, claim->>0, moment + (claim->>2)::double precision)
                ON CONFLICT (queue, kind, name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
                WHERE m.expires_at <= moment;
                EXIT WHEN FOUND;
            END LOOP;
            IF holder IS NULL THEN
                taken := taken || (claim->>1);
            ELSIF (claim->3)::boolean THEN
                DELETE FROM tplqueue.marks WHERE queue = queue_name AND kind = 'key' AND name = ANY (taken);
                RETURN json_build_array(claim->>1, holder);
            ELSE
                pairs := pairs || (claim->>0);  -- one at a time, which extends the array in place
                pairs := pairs || holder;
            END IF;
        END LOOP;
        holders := jsonb_object(pairs);
        WITH fresh AS MATERIALIZED (
            SELECT r.run, nextval('tplqueue.counter') AS sequence FROM jsonb_array_elements(runs) AS r (run)
            WHERE holders->(r.run->>0) IS NULL AND NOT EXISTS (SELECT FROM tplqueue.jobs WHERE run_id = r.run->>0 AND number = 0 OFFSET 0)
        ), added AS (
            INSERT INTO tplqueue.jobs SELECT (b.value->>0)::text, (b.value->>1)::integer, (b.value->>2)::text, (b.value->>3)::text, (b.value->>4)::text, (b.value->>5)::text, (b.value->>6)::text, (b.value->>7)::text, (b.value->>8)::text, (b.value->>9)::text, (b.value->>10)::integer, moment, fresh.sequence, (b.value->>13)::text, moment + (b.value->>14)::double precision, (b.value->>15)::double precision, (b.value->>16)::boolean, (b.value->>17)::boolean, (b.value->>18)::boolean, (b.value->>19)::integer, (b.value->>20)::integer, (b.value->>21)::integer, (b.value->>22)::integer, (b.value->>23)::boolean, (b.value->>24)::text, (b.value->>25)::double precision, (b.value->>26)::double precision, (b.value->>27)::integer, (b.value->>28)::integer, (b.value->>29)::text, (b.value->>30)::text
            FROM fresh, jsonb_array_elements(fresh.run->1) AS b
        )
        INSERT INTO tplqueue.blobs
        SELECT b.value->>0, (b.value->>1)::integer, b.value->>2,
            substr(bytes, (b.value->>3)::integer, (b.value->>4)::integer)
        FROM fresh, jsonb_array_elements(fresh.run->2) AS b;
        PERFORM pg_notify('tplqueue', queue_name);
        RETURN holders;
    END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE tplqueue.blobs (
    run_id text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    part text NOT NULL COLLATE pg_catalog."C",
    data bytea NOT NULL
);
CREATE SEQUENCE tplqueue.counter
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE tplqueue.jobs (
    run_id text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    queue text COLLATE pg_catalog."C",
    id text COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    payload_id text COLLATE pg_catalog."C",
    serializer text COLLATE pg_catalog."C",
    options text COLLATE pg_catalog."C",
    payload text COLLATE pg_catalog."C",
    lane text COLLATE pg_catalog."C",
    priority integer,
    enqueued_at double precision,
    sequence bigint,
    stage text COLLATE pg_catalog."C",
    due_at double precision,
    finished_at double precision,
    has_turn boolean,
    held boolean,
    cancelled boolean,
    size integer,
    pending integer,
    attempts integer,
    losses integer,
    alone boolean,
    token text COLLATE pg_catalog."C",
    lease double precision,
    started_at double precision,
    replacement integer,
    source integer,
    result_of text COLLATE pg_catalog."C",
    progress text COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_index_cleanup='on', vacuum_truncate='off');
CREATE TABLE tplqueue.marks (
    queue text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    expires_at double precision
);
CREATE TABLE tplqueue.store (
    format integer NOT NULL
);
INSERT INTO tplqueue.blobs VALUES ('18f66b5a9255aa822f432cea92ad6971', 0, 'edges', '\x5b5b315d2c5b5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a9255aa822f432cea92ad6971', 1, 'edges', '\x5b5b5d2c5b5b302c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a9424a69c1ba913e8486789e9', 0, 'payload', '\x7b2274657874223a22c5bcc3b3c582c48720f09f9982227d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a9424a69c1ba913e8486789e9', 0, 'result', '\x22c5bcc3b3c582c48720f09f998222');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a9439acae180636020858483d', 0, 'result', '\x3c737472696e673e302e32303c2f737472696e673e');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 0, 'edges', '\x5b5b312c325d2c5b5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 1, 'edges', '\x5b5b5d2c5b5b302c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 1, 'result', '\x22736f756e6422');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 2, 'edges', '\x5b5b5d2c5b5b302c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 2, 'error', '\x7b226a6f625f6964223a20223138663636623561393435323130333264616437646363383065363531343336222c20226e616d65223a20227765616b206c696e6b222c202273756d6d617279223a20224c6f6f6b75704572726f723a206e6f206d656e646564222c202274726163656261636b223a202254726163656261636b20286d6f737420726563656e742063616c6c206c617374293a5c6e202046696c65205c22646973706174636865722e70795c222c206c696e65203139322c20696e205f776f726b5c6e2020202076616c7565203d207969656c642066726f6d20617474656d70742e737461727428292e5f5f61776169745f5f28295c6e2020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22617474656d70742e70795c222c206c696e65203135362c20696e205f61776169745f6f66666c6f61645c6e202020207261697365206f66666c6f61642e6572726f725c6e202046696c65205c22746872656164732e70795c222c206c696e652038362c20696e205f72756e5c6e202020206f66666c6f61642e76616c7565203d206f66666c6f61642e63616c6c28295c6e20202020202020202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226f66666c6f61642e70795c222c206c696e652037362c20696e205f5f63616c6c5f5f5c6e2020202072657475726e2073656c662e636f6e746578742e72756e2873656c662e666e2c202a73656c662e61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226d616b652e70795c222c206c696e652035352c20696e206661696c5c6e202020207261697365204c6f6f6b75704572726f7228665c226e6f207b7061796c6f61642e746578747d5c22295c6e4c6f6f6b75704572726f723a206e6f206d656e6465645c6e227d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945b55e8fe6912dea9795f3e', 0, 'error', '\x7b226a6f625f6964223a20223138663636623561393435623535653866653639313264656139373935663365222c20226e616d65223a2022666c616b792f7631222c202273756d6d617279223a2022436f6e6e656374696f6e4572726f723a206e6f7420796574222c202274726163656261636b223a202254726163656261636b20286d6f737420726563656e742063616c6c206c617374293a5c6e202046696c65205c22646973706174636865722e70795c222c206c696e65203139322c20696e205f776f726b5c6e2020202076616c7565203d207969656c642066726f6d20617474656d70742e737461727428292e5f5f61776169745f5f28295c6e2020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22617474656d70742e70795c222c206c696e65203135362c20696e205f61776169745f6f66666c6f61645c6e202020207261697365206f66666c6f61642e6572726f725c6e202046696c65205c22746872656164732e70795c222c206c696e652038362c20696e205f72756e5c6e202020206f66666c6f61642e76616c7565203d206f66666c6f61642e63616c6c28295c6e20202020202020202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226f66666c6f61642e70795c222c206c696e652037362c20696e205f5f63616c6c5f5f5c6e2020202072657475726e2073656c662e636f6e746578742e72756e2873656c662e666e2c202a73656c662e61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226170702e70795c222c206c696e652037352c20696e20666c616b655c6e20202020726169736520436f6e6e656374696f6e4572726f72285c226e6f74207965745c22295c6e436f6e6e656374696f6e4572726f723a206e6f74207965745c6e227d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 1, 'edges', '\x5b5b322c332c345d2c5b5b302c747275655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 2, 'edges', '\x5b5b5d2c5b5b312c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 2, 'result', '\x226f6e6522');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 3, 'edges', '\x5b5b5d2c5b5b312c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 4, 'edges', '\x5b5b5d2c5b5b312c66616c73655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 4, 'result', '\x22332e303022');
INSERT INTO tplqueue.blobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 0, 'edges', '\x5b5b312c325d2c5b5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 1, 'edges', '\x5b5b5d2c5b5b302c747275655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 1, 'error', '\x7b226a6f625f6964223a20223138663636623561613532313731356139333163383864346564623761303037222c20226e616d65223a202266726167696c652f7631222c202273756d6d617279223a20224c6f6f6b75704572726f723a206e6f20657863757365222c202274726163656261636b223a202254726163656261636b20286d6f737420726563656e742063616c6c206c617374293a5c6e202046696c65205c22646973706174636865722e70795c222c206c696e65203139322c20696e205f776f726b5c6e2020202076616c7565203d207969656c642066726f6d20617474656d70742e737461727428292e5f5f61776169745f5f28295c6e2020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c22617474656d70742e70795c222c206c696e65203135362c20696e205f61776169745f6f66666c6f61645c6e202020207261697365206f66666c6f61642e6572726f725c6e202046696c65205c22746872656164732e70795c222c206c696e652038362c20696e205f72756e5c6e202020206f66666c6f61642e76616c7565203d206f66666c6f61642e63616c6c28295c6e20202020202020202020202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226f66666c6f61642e70795c222c206c696e652037362c20696e205f5f63616c6c5f5f5c6e2020202072657475726e2073656c662e636f6e746578742e72756e2873656c662e666e2c202a73656c662e61726773295c6e20202020202020202020205e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5c6e202046696c65205c226d616b652e70795c222c206c696e652035352c20696e206661696c5c6e202020207261697365204c6f6f6b75704572726f7228665c226e6f207b7061796c6f61642e746578747d5c22295c6e4c6f6f6b75704572726f723a206e6f206578637573655c6e227d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 2, 'edges', '\x5b5b5d2c5b5b302c747275655d5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5b1ca2715ce13aa53ff52f4e76', 0, 'edges', '\x5b5b315d2c5b5d5d');
INSERT INTO tplqueue.blobs VALUES ('18f66b5b1ca2715ce13aa53ff52f4e76', 1, 'edges', '\x5b5b5d2c5b5b302c66616c73655d5d5d');
INSERT INTO tplqueue.jobs VALUES ('18f66b5a9255aa822f432cea92ad6971', 0, 'default', '18f66b5a9255aa822f432cea92ad6971', NULL, 'join/v1', 'json', NULL, '{}', NULL, 0, 1577966397.6898174, 1, 'cancelled', 1577966397.6927454, 1577966397.6927454, false, false, true, 2, 0, 0, 0, false, NULL, NULL, NULL, NULL, 1, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a9255aa822f432cea92ad6971', 1, 'default', '18f66b5a925797a2e988bb8855277689', NULL, 'say/v1', 'json', NULL, '{"text":"never"}', NULL, 0, 1577966397.6898174, 1, 'cancelled', NULL, 1577966397.6927454, false, false, false, 0, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a9424a69c1ba913e8486789e9', 0, 'default', '18f66b5a9424a69c1ba913e8486789e9', NULL, 'say/v1', 'json', '{"key": "kept"}', NULL, NULL, 0, 1577966397.6955793, 2, 'succeeded', 1577966397.9558287, 1577966397.9558287, false, false, false, 1, 0, 1, 0, false, '18f66b5aa208ee4ec86cc7cd868a065c', 3, 1577966397.938307, NULL, NULL, '', NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a9439acae180636020858483d', 0, 'default', '18f66b5a9439acae180636020858483d', NULL, 'double/v1', 'xml', '{"key": "expired"}', '<object><string key="amount">0.10</string></object>', NULL, 0, 1577966397.6978643, 3, 'succeeded', 1577966397.9558287, 1577966397.9558287, false, false, false, 1, 0, 1, 0, false, '18f66b5aa208ee4ec86cc7cd868a065c', 3, 1577966397.938307, NULL, NULL, 'double/v1', NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 0, 'default', '18f66b5a94509a7c2068a8f8a1420606', NULL, 'join/v1', 'json', NULL, '{}', NULL, 0, 1577966397.6985364, 4, 'skipped', 1577966397.9587545, 1577966397.9587545, false, false, false, 3, 0, 0, 0, false, NULL, NULL, NULL, NULL, 2, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 1, 'default', '18f66b5a9450d3702498144956515948', NULL, 'say/v1', 'json', NULL, '{"text":"sound"}', NULL, 0, 1577966397.6985364, 4, 'succeeded', NULL, 1577966397.9558287, false, false, false, 0, 0, 1, 0, false, '18f66b5aa208ee4ec86cc7cd868a065c', 3, 1577966397.938307, NULL, NULL, '', NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a94509a7c2068a8f8a1420606', 2, 'default', '18f66b5a94521032dad7dcc80e651436', 'weak link', 'fragile/v1', 'json', NULL, '{"text":"mended"}', NULL, 0, 1577966397.6985364, 4, 'failed', NULL, 1577966397.9587545, false, false, false, 0, 0, 1, 0, false, '18f66b5aa208ee4ec86cc7cd868a065c', 3, 1577966397.938307, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945b55e8fe6912dea9795f3e', 0, 'default', '18f66b5a945b55e8fe6912dea9795f3e', NULL, 'flaky/v1', 'json', '{"run_retry": {"kind": "exponential", "max_delay": null, "jitter": 0.0, "max_attempts": 2, "delay": 3600.0, "factor": 2.0}}', '{"good_attempt":2}', NULL, 0, 1577966397.6990983, 5, 'delayed', 1577969997.9621208, NULL, false, false, false, 1, 0, 1, 0, false, '18f66b5aa3a2c59076e2d9e7ba574080', 3, 1577966397.9574704, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 0, 'default', '18f66b5a945fcd08ec774a00e2712eda', NULL, 'split/v1', 'json', NULL, '{}', 'orders', 0, 1577966397.6993785, 6, 'blocked', NULL, NULL, true, false, false, 5, 1, 1, 0, false, '18f66b5aa3a2c59076e2d9e7ba574080', 3, 1577966397.9574704, 1, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 1, 'default', '18f66b5aa3ec5c3c7bf031dbf74f6158', NULL, 'join/v1', 'json', NULL, '{}', 'orders', 0, 1577966397.6993785, 6, 'blocked', NULL, NULL, false, false, false, 0, 1, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 2, 'default', '18f66b5aa3ece5bc410221e4da9b7e5b', NULL, 'say/v1', 'json', NULL, '{"text":"one"}', 'orders', 0, 1577966397.6993785, 6, 'succeeded', NULL, 1577966397.9667351, false, false, false, 0, 0, 1, 0, false, '18f66b5aa3fd055004392214f023fa17', 3, 1577966397.9634407, NULL, NULL, '', NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 3, 'default', '18f66b5aa3ee206c0f543ec5802c2322', NULL, 'slow/v1', 'json', NULL, '{"text":"two"}', 'orders', 0, 1577966397.6993785, 6, 'overdue', 1577966400.9676764, NULL, false, false, false, 0, 0, 0, 0, false, '18f66b5aa3fd055004392214f023fa17', 3, 1577966397.9634407, NULL, NULL, NULL, '[3, 10]');
INSERT INTO tplqueue.jobs VALUES ('18f66b5a945fcd08ec774a00e2712eda', 4, 'default', '18f66b5aa3ef5feab5ef23fab48ee067', NULL, 'double/v1', 'json', NULL, '{"amount":"1.50"}', 'orders', 0, 1577966397.6993785, 6, 'succeeded', NULL, 1577966397.9667351, false, false, false, 0, 0, 1, 0, false, '18f66b5aa3fd055004392214f023fa17', 3, 1577966397.9634407, NULL, NULL, 'double/v1', NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5a9463649af801f4220f1217d5', 0, 'default', '18f66b5a9463649af801f4220f1217d5', NULL, 'say/v1', 'json', NULL, '{"text":"second"}', 'orders', 0, 1577966397.6996083, 7, 'blocked', NULL, NULL, false, true, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 0, 'default', '18f66b5aa5210b7ae742ac728a7c0317', NULL, 'join/v1', 'json', NULL, '{}', NULL, 0, 1577966397.9809003, 8, 'blocked', NULL, NULL, false, false, false, 3, 1, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 1, 'default', '18f66b5aa521715a931c88d4edb7a007', NULL, 'fragile/v1', 'json', NULL, '{"text":"excuse"}', NULL, 0, 1577966397.9809003, 8, 'failed', NULL, 1577966398.2253513, false, false, false, 0, 0, 1, 0, false, '18f66b5ab3005eee1f1c7e430756afb6', 3, 1577966398.218241, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5aa5210b7ae742ac728a7c0317', 2, 'default', '18f66b5aa523bcc6fccd477da8213b28', NULL, 'slow/v1', 'json', NULL, '{"text":"slow"}', NULL, 0, 1577966397.9809003, 8, 'leased', 1577966401.7251618, NULL, false, false, false, 0, 0, 0, 0, false, '18f66b5ab3005eee1f1c7e430756afb6', 3, 1577966398.218241, NULL, NULL, NULL, '[3, 10]');
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1c7201e8f0f7429396adfff0', 0, 'default', '18f66b5b1c7201e8f0f7429396adfff0', NULL, 'say/v1', 'json', NULL, '{"text":"third"}', 'orders', 0, 1577966399.9829144, 9, 'arrived', 1577966399.9829144, NULL, false, true, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1c8a62d8b316cf6f7deb1aff', 0, 'default', '18f66b5b1c8a62d8b316cf6f7deb1aff', NULL, 'say/v1', 'json', '{"delay": 3600.0}', '{"text":"later"}', NULL, 0, 1577966399.9839754, 10, 'delayed', 1577969999.9839754, NULL, false, true, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1c93ee20ae40f1abfec6092e', 0, 'default', '18f66b5b1c93ee20ae40f1abfec6092e', NULL, 'double/v1', 'xml', '{"timeout": 600.0}', '<object><string key="amount">9.90</string></object>', NULL, 5, 1577966399.9845643, 11, 'ready', NULL, NULL, false, false, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1c9be6ac011efd376ae00f06', 0, 'default', '18f66b5b1c9be6ac011efd376ae00f06', NULL, 'flaky/v1', 'json', '{"run_retry": {"kind": "exponential", "max_delay": null, "jitter": 0.0, "max_attempts": 3, "delay": 0.001, "factor": 2.0}}', '{"good_attempt":3}', NULL, 0, 1577966399.9850523, 12, 'ready', NULL, NULL, false, false, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1ca2715ce13aa53ff52f4e76', 0, 'default', '18f66b5b1ca2715ce13aa53ff52f4e76', NULL, 'join/v1', 'json', NULL, '{}', NULL, 0, 1577966399.9855704, 13, 'blocked', NULL, NULL, false, false, false, 2, 1, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1ca2715ce13aa53ff52f4e76', 1, 'default', '18f66b5b1ca352decedd9814b8fb10e6', NULL, 'flaky/v1', 'json', '{"retry": {"kind": "exponential", "max_delay": null, "jitter": 0.0, "max_attempts": 3, "delay": 0.001, "factor": 2.0}}', '{"good_attempt":2}', NULL, 0, 1577966399.9855704, 13, 'ready', NULL, NULL, false, false, false, 0, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1d184418192846a696c19083', 0, 'default', '18f66b5b1d184418192846a696c19083', NULL, 'header/v1', 'json', '{"headers": {"tenant": "north"}}', '{"name":"tenant"}', NULL, 0, 1577966399.9940784, 14, 'ready', NULL, NULL, false, false, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.jobs VALUES ('18f66b5b1d5610b8f80ec704737cd956', 0, 'default', '18f66b5b1d5610b8f80ec704737cd956', NULL, 'say/v1', 'json', '{"key": "schedule:nightly:2020-01-02T01:30:00+00:00"}', '{"text":"2020-01-02"}', 'schedule:nightly', 0, 1577966399.9979775, 15, 'arrived', 1577966399.9979775, NULL, false, true, false, 1, 0, 0, 0, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO tplqueue.marks VALUES ('default', 'key', 'kept', '18f66b5a9424a69c1ba913e8486789e9', 33334743137.95789);
INSERT INTO tplqueue.marks VALUES ('default', 'cursor', 'schedule:nightly', '{"expression":"30 2 * * *","zone":"Europe/Warsaw","since":"2020-01-01T12:00:00+00:00","last_occasion":"2020-01-02T01:30:00+00:00","next_occasion":"2020-01-03T01:30:00+00:00","last_run_id":"18f66b5b1d5610b8f80ec704737cd956","last_outcome":"dispatched","error":null,"skipped":0,"skipped_capped":false}', NULL);
INSERT INTO tplqueue.marks VALUES ('default', 'key', 'schedule:nightly:2020-01-02T01:30:00+00:00', '18f66b5b1d5610b8f80ec704737cd956', 33334743140.260284);
INSERT INTO tplqueue.marks VALUES ('default', 'cursor', 'runs', '{"cancelled": "18f66b5a9255aa822f432cea92ad6971", "succeeded": "18f66b5a9424a69c1ba913e8486789e9", "succeeded in xml": "18f66b5a9439acae180636020858483d", "dead": "18f66b5a94509a7c2068a8f8a1420606", "backing off": "18f66b5a945b55e8fe6912dea9795f3e", "fanned out": "18f66b5a945fcd08ec774a00e2712eda", "second in lane": "18f66b5a9463649af801f4220f1217d5", "leased": "18f66b5aa5210b7ae742ac728a7c0317", "third in lane": "18f66b5b1c7201e8f0f7429396adfff0", "delayed": "18f66b5b1c8a62d8b316cf6f7deb1aff", "ready in xml": "18f66b5b1c93ee20ae40f1abfec6092e", "with a run''s policy": "18f66b5b1c9be6ac011efd376ae00f06", "with a job''s policy": "18f66b5b1ca2715ce13aa53ff52f4e76", "with headers": "18f66b5b1d184418192846a696c19083", "scheduled": "18f66b5b1d5610b8f80ec704737cd956"}', NULL);
INSERT INTO tplqueue.marks VALUES ('default', 'worker', 'w1', '{"host": "example", "pid": 1, "slots": 4, "payload_ids": ["double/v1", "flaky/v1", "fragile/v1", "join/v1", "say/v1", "slow/v1", "split/v1"]}', 33113966400);
INSERT INTO tplqueue.marks VALUES ('default', 'key', 'expired', '18f66b5a9439acae180636020858483d', 1577966400);
INSERT INTO tplqueue.store VALUES (1);
SELECT pg_catalog.setval('tplqueue.counter', 15, true);
ALTER TABLE ONLY tplqueue.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (run_id, number, part);
ALTER TABLE ONLY tplqueue.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (run_id, number) WITH (fillfactor='45');
ALTER TABLE ONLY tplqueue.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (queue, kind, name);
CREATE INDEX jobs_ready ON tplqueue.jobs USING btree (queue, payload_id, priority DESC, sequence, number) WHERE (stage = 'ready'::text);
CREATE INDEX jobs_timed ON tplqueue.jobs USING btree (queue, stage, due_at) WHERE (stage <> 'ready'::text);
CREATE INDEX marks_expiring ON tplqueue.marks USING btree (queue, expires_at) WHERE (expires_at IS NOT NULL);
CREATE INDEX runs_unfinished ON tplqueue.jobs USING btree (queue, lane, has_turn DESC, sequence) WITH (fillfactor='45') WHERE ((number = 0) AND (finished_at IS NULL));
