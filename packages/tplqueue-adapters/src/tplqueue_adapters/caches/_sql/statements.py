"""Every statement, by name.

A batch goes in as one JSON parameter and comes out as one JSON value. A driver gives up the GIL for each row, and
beside a busy thread it takes milliseconds to get it back.
"""

import abc
import functools
from collections.abc import Sequence

from tplqueue.contracts import Stage
from tplqueue_adapters.caches._sql.schema import (
    CHANGING_COLUMNS,
    COLUMNS,
    ENDING,
    EXPIRING,
    GROUPED,
    HAS_PERMITS,
    IN_A_LANE,
    IS_DELAYED,
    LISTED_BY,
    UNGROUPED,
    column,
)

ROW = ", ".join(f"j.{column(name)}" for name in COLUMNS)
ALL_COLUMNS = ", ".join(map(column, COLUMNS))
OWN_COLUMNS = ("run_id", "number", "sequence", "id", "payload", "edges")
"""What tends to differ between the rows of a batch. In all else they are often alike."""
ADDED_ALIKE = tuple(name for name in COLUMNS if name not in OWN_COLUMNS)
SAVED_ALIKE = tuple(name for name in CHANGING_COLUMNS if name not in OWN_COLUMNS)
READY_ORDER = "priority DESC, sequence, number"
READY_AFTER = {"priority = $4 AND (sequence, number) > ($5, $6)": "sequence, number", "priority < $4": READY_ORDER}
"""What follows a place, as two ranges of the index with the order in each. An OR would scan from the start."""


class Statements(abc.ABC):
    """The SQL, with the few words that differ between databases left to a subclass. Parameters are `$1`, `$2`..."""

    prefix: str
    """What comes before a table's name."""
    for_update: str
    skip_locked: str
    by_code_point: str
    """What makes text sort as the tables' does."""

    @abc.abstractmethod
    def items(self, parameter: str) -> str:
        """A table `b` with a row for each item of a JSON array. `b.value` is the item and `b.key` its place."""

    @abc.abstractmethod
    def texts(self, parameter: str) -> str:
        """A table `b` whose column `value` is each string of a JSON array."""

    @abc.abstractmethod
    def field(self, place: int, kind: str) -> str:
        """One element of the array `b.value`, as a value of an SQL type."""

    @abc.abstractmethod
    def as_json(self, columns: str) -> str:
        """An aggregate that gives a JSON array with an array of these columns for each row."""

    @abc.abstractmethod
    def each(self, table: str, condition: str, lock: str = "") -> str:
        """A join that walks `b` and looks up the rows `j` of each item, never the reverse."""

    @abc.abstractmethod
    def update_each(self, table: str, changes: str, batch: str, condition: str) -> str:
        """An update of the row `j` that each item of a batch names. It ends in its `WHERE` clause."""

    @abc.abstractmethod
    def delete_found(self, table: str, key: str, found: str) -> str:
        """A delete of the rows `j` that `found`, a query from `FROM` on, yields. `key` is the table's."""

    @abc.abstractmethod
    def due_rows(self, delayed: str) -> str:
        """A query for the first `$3` rows that are `delayed` and due by `$2`. `b` has their priorities, falling."""

    @abc.abstractmethod
    def first_of_each(self, rows: str) -> str:
        """A join with the rows `j` that `rows`, a query from `FROM` on, yields for each row of the tables before."""

    @abc.abstractmethod
    def listed(self, columns: str, by: str, conditions: str, first: str) -> str:
        """A query for some columns of roots, from the index of the field `by`.

        Its values are in the array `$2` and the endings in `$3`. `first` is an order and a limit, or empty.
        """

    def __init__(self) -> None:
        jobs, blobs, marks = (self.prefix + table for table in ("jobs", "blobs", "marks"))
        batch, field, each = self.items("$1"), self.field, self.each
        has_key = f"j.run_id = {field(0, 'text')} AND j.number = {field(1, 'integer')}"
        is_mark = "queue = $1 AND kind = $2 AND name = $3"

        self.get = self._rows(f"SELECT {ROW} FROM {batch} {each(jobs, has_key)}")
        self.get_locked = self._rows(f"SELECT {ROW} FROM {batch} {each(jobs, has_key, self.for_update)}")
        self.of_run = self._rows(f"""
            SELECT {ROW} FROM {jobs} j
            WHERE run_id = $1 AND number > $4 AND stage IN (SELECT value FROM {self.texts("$2")})
            ORDER BY number LIMIT $3
        """)
        delayed = f"queue = $1 AND {IS_DELAYED}"
        priorities, highest = f"SELECT priority FROM {jobs} WHERE {delayed}", "ORDER BY priority DESC LIMIT 1"
        self.due = self._rows(f"""
            WITH RECURSIVE b (level) AS (
                SELECT ({priorities} {highest})
                UNION ALL SELECT ({priorities} AND priority < b.level {highest}) FROM b WHERE b.level IS NOT NULL
            ) {self.due_rows(delayed)}
        """)
        is_head = f"""j.number = 0 AND j.run_id = (
            SELECT run_id FROM {jobs} WHERE queue = $1 AND lane = b.value AND {IN_A_LANE}
            ORDER BY has_turn DESC, sequence LIMIT 1
        )"""
        self.lane_heads = self._rows(f"SELECT {ROW} FROM {self.texts('$2')} {each(jobs, is_head)}")

        values = ", ".join(field(place, kind) for place, kind in enumerate(COLUMNS.values()))
        self.add = f"INSERT INTO {jobs} ({ALL_COLUMNS}) SELECT {values} FROM {batch}"
        changes = ", ".join(
            f"{column(name)} = {field(at, kind)}" for at, (name, kind) in enumerate(CHANGING_COLUMNS.items(), 2)
        )
        self.save = self.update_each(jobs, changes, batch, has_key)
        # For rows that are alike: what they share comes as parameters, which are read once and not for each row.
        own = [field(place, COLUMNS[name]) for place, name in enumerate(OWN_COLUMNS)]
        values = ", ".join([*own, *(f"${at}" for at, _ in enumerate(ADDED_ALIKE, 2))])
        columns = ", ".join(map(column, OWN_COLUMNS + ADDED_ALIKE))
        self.add_alike = f"INSERT INTO {jobs} ({columns}) SELECT {values} FROM {batch}"
        self.save_alike = self.update_each(jobs, f"sequence = {own[2]}, {_given(SAVED_ALIKE)}", batch, has_key)
        self.save_fields = functools.cache(lambda fields: self.update_each(jobs, _given(fields), batch, has_key))
        is_root = f"j.run_id = {field(0, 'text')} AND j.number = 0"
        # IS TRUE keeps the planner from finding the rows by their stage.
        is_held = f"AND (j.lease_token = {field(1, 'text')} AND j.stage = 'leased' AND NOT j.cancelled) IS TRUE"
        self.save_unread = functools.cache(
            lambda fields: f"{self.update_each(jobs, _given(fields), batch, is_root)} {is_held}"
        )
        self.delete_jobs = self.delete_found(jobs, "run_id, number", f"FROM {batch} {each(jobs, has_key)}")
        self.delete_blobs = self.delete_found(blobs, "run_id, number, part", f"FROM {batch} {each(blobs, has_key)}")

        # `$2` is all the blobs joined, and each item says where in it to cut.
        self.write = f"""
            INSERT INTO {blobs} (run_id, number, part, data)
            SELECT {field(0, "text")}, {field(1, "integer")}, {field(2, "text")},
                substr($2, {field(3, "integer")}, {field(4, "integer")})
            FROM {batch} WHERE true
            ON CONFLICT (run_id, number, part) DO UPDATE SET data = excluded.data
        """

        unexpired = "(expires_at IS NULL OR expires_at > $4)"
        self.mark = f"SELECT {self.as_json('name, value')} FROM {marks} WHERE {is_mark} AND {unexpired}"
        self.marks = f"""
            SELECT {self.as_json("name, value")} FROM {marks}
            WHERE queue = $1 AND kind = $2 AND (expires_at IS NULL OR expires_at > $3)
        """
        self.make_mark = f"""
            INSERT INTO {marks} AS m (queue, kind, name, value, expires_at) VALUES ($1, $2, $3, $5, $6)
            ON CONFLICT (queue, kind, name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
            WHERE m.expires_at <= $4
        """
        holds = f"{is_mark} AND {unexpired} AND value = $5"
        self.change_mark = f"UPDATE {marks} SET value = $6, expires_at = $7 WHERE {holds}"
        self.delete_mark = f"DELETE FROM {marks} WHERE {holds}"
        expired = f"FROM {marks} j WHERE queue = $1 AND expires_at <= $2 ORDER BY expires_at"
        self.any_expired_mark = f"SELECT 1 {expired} LIMIT 1"
        self.sweep_marks = self.delete_found(marks, "queue, kind, name", f"{expired} LIMIT $3 {self.skip_locked}")

        self.count_runs = f"""
            SELECT count(*) FROM (
                SELECT 1 FROM {jobs} WHERE queue = $1 AND {LISTED_BY["payload_id"]} AND {ENDING} = '' LIMIT $2
            ) AS unfinished
        """
        tallies = f"SELECT {self.as_json('stage, payload_id, jobs, timed')} FROM"
        self.tally_queue = f"""{tallies} (
            SELECT stage, NULL AS payload_id, count(*) AS jobs, count(due_at) AS timed
            FROM {jobs} WHERE queue = $1 AND stage <> 'ready' GROUP BY stage
            UNION ALL
            SELECT 'ready', payload_id, CAST(sum(part) AS bigint), 0 FROM (
                SELECT payload_id, count(*) AS part FROM {jobs} WHERE queue = $1 AND {UNGROUPED} GROUP BY payload_id
                UNION ALL SELECT payload_id, count(*) FROM {jobs} WHERE queue = $1 AND {GROUPED} GROUP BY payload_id
            ) AS parts GROUP BY payload_id
        ) AS tallies"""
        self.tally_run = f"""{tallies} (
            SELECT stage, payload_id, count(*) AS jobs, count(due_at) AS timed
            FROM {jobs} WHERE run_id = $1 GROUP BY stage, payload_id
        ) AS tallies"""
        # One index probe for each queue. DISTINCT would read every row, and so may min() of a table thought small.
        first = "ORDER BY queue LIMIT 1"
        self.next_queue = f"""
            SELECT {self.as_json("name")} FROM (SELECT min(queue) AS name FROM (
                SELECT * FROM (SELECT queue FROM {jobs} WHERE queue > $1 AND {UNGROUPED} {first}) AS ready
                UNION ALL SELECT * FROM (SELECT queue FROM {jobs} WHERE queue > $1 AND {GROUPED} {first}) AS grouped
                UNION ALL SELECT * FROM (SELECT queue FROM {jobs} WHERE queue > $1 AND stage <> 'ready' {first}) AS rest
                UNION ALL SELECT * FROM (SELECT queue FROM {marks} WHERE queue > $1 {first}) AS marked
            ) AS candidates) AS first
        """
        self.tally_groups = f"""SELECT {self.as_json("name, jobs")} FROM (
            SELECT group_name AS name, count(*) AS jobs FROM {jobs} WHERE queue = $1 AND {GROUPED}
            GROUP BY group_name ORDER BY jobs DESC, group_name LIMIT $2
        ) AS tallies"""
        self.expiring = self._rows(
            f"""SELECT {ROW} FROM {jobs} j WHERE queue = $1 AND {EXPIRING} AND expires_at <= $2
            ORDER BY expires_at LIMIT $3"""
        )
        self.permit_holders = self._rows(f"SELECT {ROW} FROM {jobs} j WHERE {HAS_PERMITS}")
        self.ready_groups, self.ready_of_groups = self._ready_groups(), self._ready_of_groups("")
        self.timed = functools.cache(self._timed)
        self.next_root = self._rows(f"SELECT {ROW} FROM {jobs} j WHERE run_id >= $1 ORDER BY run_id, number LIMIT 1")
        kinds = f"SELECT payload_id FROM {jobs} WHERE queue = $1 AND {LISTED_BY['payload_id']} AND {ENDING} ="
        self.payload_ids = f"""
            WITH RECURSIVE walk (ending, id) AS (
                SELECT b.value, ({kinds} b.value ORDER BY payload_id LIMIT 1) FROM {self.texts("$2")}
                UNION ALL SELECT ending, ({kinds} walk.ending AND payload_id > walk.id ORDER BY payload_id LIMIT 1)
                FROM walk WHERE id IS NOT NULL
            ) SELECT {self.as_json("id")} FROM (SELECT DISTINCT id FROM walk WHERE id IS NOT NULL) AS ids
        """

    def roots(self, by: str, others: Sequence[tuple[str, bool]], *, oldest: bool) -> str:
        """The first `$8` roots of a listing."""
        first = "ORDER BY enqueued_at, run_id LIMIT $8" if oldest else "ORDER BY enqueued_at DESC, run_id DESC LIMIT $8"
        rows = self.each(f"{self.prefix}jobs", "j.run_id = b.run_id AND j.number = 0")
        return self._rows(f"SELECT {ROW} FROM ({self._listing('run_id, enqueued_at', by, others, first)}) AS b {rows}")

    def tally_roots(self, by: str, others: Sequence[tuple[str, bool]], *, causes: bool) -> str:
        """The count of a listing, or its `$8` largest counts by payload id and cause."""
        kinds, grouped = (
            ("payload_id, cause, ", "WHERE cause IS NOT NULL GROUP BY payload_id, cause") if causes else ("", "")
        )
        return f"""SELECT {self.as_json(f"{kinds}runs")} FROM (
            SELECT {kinds}count(*) AS runs FROM ({self._listing(f"{kinds}run_id", by, others, "")}) AS b {grouped}
            ORDER BY runs DESC LIMIT $8
        ) AS tallies"""

    def _listing(self, columns: str, by: str, others: Sequence[tuple[str, bool]], first: str) -> str:
        """`$4` to `$7` are the bounds. Each of `others` is a field, and whether it has a value, from `$9` on."""
        tests = [f"{column(name)} IS NULL" for name, is_given in others if not is_given]
        tests += [f"{column(name)} = ${at}" for at, name in enumerate((name for name, given in others if given), 9)]
        within = "(enqueued_at, run_id) > ($4, $5) AND (enqueued_at, run_id) < ($6, $7)"
        return self.listed(columns, by, " AND ".join(["queue = $1", LISTED_BY[by], within, *tests]), first)

    def _blobs_of_batch(self) -> str:
        """The blobs `j` that the items of `$1` name."""
        run_id, number, part = self.field(0, "text"), self.field(1, "integer"), self.field(2, "text")
        has_key = f"j.run_id = {run_id} AND j.number = {number} AND j.part = {part}"
        return f"{self.items('$1')} {self.each(f'{self.prefix}blobs', has_key)}"

    def _ready_groups(self) -> str:
        """The top priority under `$5`, and each payload id's next `$3` groups at it: after `$4`, and from the first.

        It takes one index probe for each group.
        """
        rows = f"FROM {self.prefix}jobs j WHERE queue = $1 AND {GROUPED} AND j.payload_id ="
        return f"""
            WITH RECURSIVE heads AS (
                SELECT b.value AS payload_id, (
                    SELECT priority {rows} b.value AND priority < CAST($5 AS bigint) ORDER BY priority DESC LIMIT 1
                ) AS priority FROM {self.texts("$2")}
            ), walk (payload_id, priority, wraps, name, steps) AS (
                SELECT payload_id, priority, wraps, (CASE WHEN wraps THEN '' ELSE $4 END) {self.by_code_point}, 0
                FROM heads, (SELECT false AS wraps UNION ALL SELECT true) AS halves
                WHERE priority = (SELECT max(priority) FROM heads)
                UNION ALL
                SELECT payload_id, priority, wraps, (
                    SELECT group_name {rows} walk.payload_id AND j.priority = walk.priority AND group_name > walk.name
                    ORDER BY group_name LIMIT 1
                ), steps + 1
                FROM walk WHERE name IS NOT NULL AND steps < $3 AND (NOT wraps OR name < $4)
            )
            SELECT {self.as_json("priority, name")} FROM walk WHERE steps > 0 AND name IS NOT NULL
        """

    def _ready_of_groups(self, lock: str) -> str:
        """The first `$5` rows at priority `$3` for each pair of a payload id in `$2` and a group in `$4`."""
        rows = f"FROM {self.prefix}jobs WHERE queue = $1 AND {GROUPED} AND priority = $3 AND payload_id ="
        first = self.first_of_each(f"{rows} ids.id AND group_name = b.value ORDER BY sequence, number LIMIT $5 {lock}")
        ids = f"SELECT b.value AS id FROM {self.texts('$2')} WHERE (SELECT 1 {rows} b.value LIMIT 1) = 1"
        return self._rows(
            f"WITH ids AS MATERIALIZED ({ids}) SELECT {ROW} FROM ids CROSS JOIN {self.texts('$4')} {first}"
        )

    def _timed(self, stages: Sequence[Stage], latest: bool) -> str:
        """Up to `$3` rows of each stage in queue `$1`, due by `$2`. Stages are literals, to match the partial index."""
        each = (
            f"""SELECT * FROM (
                SELECT {ROW} FROM {self.prefix}jobs j
                WHERE queue = $1 AND stage <> 'ready' AND stage = '{Stage(stage)}' AND due_at <= $2
                ORDER BY due_at {"DESC" if latest else ""} LIMIT $3
            ) AS stage_{place}"""
            for place, stage in enumerate(stages)
        )
        return self._rows(" UNION ALL ".join(each))

    def _rows(self, query: str) -> str:
        return f"SELECT {self.as_json(ROW)} FROM ({query}) AS j"


def _given(columns: Sequence[str]) -> str:
    """Set columns to the parameters from `$2` on."""
    return ", ".join(f"{column(name)} = ${at}" for at, name in enumerate(columns, 2))
