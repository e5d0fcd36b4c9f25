"""The columns that the migration from format 1 has to work out, from JSON that not every database can parse."""

import json
from collections.abc import Callable

import orjson

from tplqueue.contracts import cause_of
from tplqueue_adapters.caches._sql.statements import Statements

_BATCH = 2_000


def backfill(sql: Statements, as_text: str, ask: Callable[..., str | bytes | None]) -> None:
    """Give roots their keys and causes. `as_text` decodes the blob `data`, and `ask` runs a statement."""
    jobs, field = f"{sql.prefix}jobs", sql.field
    error = f"""SELECT {as_text} FROM {sql.prefix}blobs b
        WHERE b.run_id = j.run_id AND b.number = coalesce(j.source, 0) AND part = 'error'"""
    is_dead = "stage IN ('failed', 'skipped')"
    find = f"""SELECT {sql.as_json("run_id, options, error")} FROM (
        SELECT run_id, options, CASE WHEN {is_dead} THEN ({error}) END AS error FROM {jobs} j
        WHERE run_id > $1 AND number = 0 AND ({is_dead} OR options LIKE '%"key"%') ORDER BY run_id LIMIT {_BATCH}
    ) AS found"""
    changes = f"run_key = {field(1, 'text')}, cause = {field(2, 'text')}"
    update = sql.update_each(jobs, changes, sql.items("$1"), f"j.run_id = {field(0, 'text')} AND j.number = 0")
    after = ""
    while found := orjson.loads(ask(find, after) or "[]"):
        filled = [
            (run_id, json.loads(options or "{}").get("key"), error and cause_of(json.loads(error)["summary"]))
            for run_id, options, error in found
        ]
        ask(update, orjson.dumps(filled).decode())
        after = max(run_id for run_id, _, _ in found)
