"""Storing runs in one statement: what `insert_runs` does, as a function in the database.

One statement is one round trip, is whole even on a connection in autocommit, and never has to be undone by failing,
which would spoil a caller's transaction.
"""

from collections.abc import Sequence

import orjson

from tplqueue import DuplicateKey
from tplqueue.contracts import NewRun
from tplqueue_adapters.caches._sql.formats import wrong_format
from tplqueue_adapters.caches._sql.schema import COLUMNS, FORMAT, default
from tplqueue_adapters.caches._sql.statements import ALL_COLUMNS
from tplqueue_adapters.caches._sql.transaction import to_json, whole_row
from tplqueue_adapters.caches.postgres._dialect import CHANNEL, CLOCK, SQL

MOST_BYTES = 256 * 2**20


def _value(place: int, name: str) -> str:
    """A producer from before a column was added sends a shorter row, and gets that column's default."""
    given = SQL.field(place, COLUMNS[name])
    return f"coalesce({given}, {default(name)})" if default(name) else given


_VALUES = {name: _value(place, name) for place, name in enumerate(COLUMNS)}
_VALUES |= {"sequence": "fresh.sequence", "enqueued_at": "moment", "due_at": f"moment + {_VALUES['due_at']}"}
_IS_STORED = "EXISTS (SELECT FROM tplqueue.jobs WHERE run_id = {}->>0 AND number = 0 OFFSET 0)"
_IS_KEY = "queue = queue_name AND kind = 'key' AND name"

# A run is [id, rows, blobs] and a claim is [run id, key, lifetime, exclusive]. The answer has the holder of each key
# that was taken, by the id of the run that wanted it; or, if that run was exclusive, it is [key, holder].
# The columns are filled in afterwards, so that adding one leaves the function's fingerprint as it is.
FUNCTION = f"""
    CREATE OR REPLACE FUNCTION tplqueue.enqueue_runs(queue_name text, runs jsonb, claims jsonb, bytes bytea)
    RETURNS text LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
    SET plan_cache_mode = force_generic_plan AS $body$
    DECLARE
        moment double precision := {CLOCK};
        claim jsonb;
        holder text;
        taken text[] := '{{}}';
        pairs text[] := '{{}}';
        holders jsonb;
    BEGIN
        FOR place IN 0 .. jsonb_array_length(claims) - 1 LOOP
            claim := claims->place;
            CONTINUE WHEN {_IS_STORED.format("claim")};
            LOOP
                SELECT value INTO holder FROM tplqueue.marks
                WHERE {_IS_KEY} = claim->>1 AND (expires_at IS NULL OR expires_at > moment);
                EXIT WHEN FOUND;
                DELETE FROM tplqueue.marks WHERE {_IS_KEY} = claim->>1 AND expires_at <= moment;
                INSERT INTO tplqueue.marks (queue, kind, name, value, expires_at)
                VALUES (queue_name, 'key', claim->>1, claim->>0, moment + (claim->>2)::double precision)
                ON CONFLICT (queue, kind, name) DO NOTHING;  -- DO UPDATE would lock another run's key
                EXIT WHEN FOUND;
            END LOOP;
            IF holder IS NULL THEN
                taken := taken || (claim->>1);
            ELSIF (claim->3)::boolean THEN
                DELETE FROM tplqueue.marks WHERE {_IS_KEY} = ANY (taken);
                RETURN json_build_array(claim->>1, holder);
            ELSE
                pairs := pairs || (claim->>0);  -- one at a time, which extends the array in place
                pairs := pairs || holder;
            END IF;
        END LOOP;
        holders := jsonb_object(pairs);

        WITH fresh AS MATERIALIZED (
            SELECT r.run, nextval('tplqueue.counter') AS sequence FROM jsonb_array_elements(runs) AS r (run)
            WHERE holders->(r.run->>0) IS NULL AND NOT {_IS_STORED.format("r.run")}
        ), added AS (
            INSERT INTO tplqueue.jobs <columns>
            FROM fresh, jsonb_array_elements(fresh.run->1) AS b
        )
        INSERT INTO tplqueue.blobs (run_id, number, part, data)
        SELECT b.value->>0, {SQL.field(1, "integer")}, b.value->>2,
            substr(bytes, {SQL.field(3, "integer")}, {SQL.field(4, "integer")})
        FROM fresh, jsonb_array_elements(fresh.run->2) AS b;

        PERFORM pg_notify('{CHANNEL}', queue_name);
        RETURN holders;
    END $body$;
"""
_INSERTED = f"({ALL_COLUMNS}) SELECT {', '.join(_VALUES.values())}"
CREATE_FUNCTION = FUNCTION.replace("<columns>", _INSERTED)

# In a newer store it answers with the format instead. An error would spoil a caller's transaction.
_UNLESS_NEWER = (
    f"coalesce((SELECT format::text FROM tplqueue.store WHERE format > {FORMAT}), tplqueue.enqueue_runs({{}}))"
)
_FROM_BYTES = "convert_from($1, 'UTF8'), convert_from($2, 'UTF8')::jsonb, convert_from($3, 'UTF8')::jsonb, $4"
INSERT = f"SELECT {_UNLESS_NEWER.format('$1, $2::jsonb, $3::jsonb, $4')}"
INSERT_AS_BYTES = f"SELECT convert_to({_UNLESS_NEWER.format(_FROM_BYTES)}, 'UTF8')"
"""The same for a connection whose encoding is not ours to choose, and may lack some of our characters."""


def insert_parameters(runs: Sequence[NewRun], most_jobs: int) -> tuple[str, str, str, bytes] | None:
    """Return the parameters of `INSERT`, or `None` if the runs are too much for one statement."""
    if sum(len(run.rows) for run in runs) > most_jobs:
        return None
    packed, claims, parts, size = [], [], [], 0
    for run in runs:
        index = []
        for key, data in run.blobs.items():
            index.append((*key, size + 1, len(data)))
            parts.append(data)
            size += len(data)
        packed.append((run.rows[0].run_id, list(map(whole_row, run.rows)), index))
        if run.key is not None:
            claims.append((run.rows[0].run_id, run.key, run.key_lifetime, run.exclusive))
    if size > MOST_BYTES:
        return None
    claims.sort(key=lambda claim: claim[1])  # or two producers could each wait for a key that the other has taken
    return runs[0].rows[0].queue, to_json(packed), to_json(claims), b"".join(parts)


def inserted_ids(runs: Sequence[NewRun], answer: str | bytes | None, where: object) -> list[str]:
    """Read the answer to `INSERT`."""
    holders = orjson.loads(answer or "")
    if isinstance(holders, int):
        raise wrong_format(holders, f"the store in {where}")
    if isinstance(holders, list):
        raise DuplicateKey(*holders)
    return [holders.get(run.rows[0].run_id, run.rows[0].run_id) for run in runs]
