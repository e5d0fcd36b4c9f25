"""Restoring the kept stores, and looking into a store without tplqueue."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from tplqueue import Kernel

FOLDER = Path(__file__).parent

POSTGRES_SCHEMA = """
    WITH ours AS (SELECT * FROM pg_class WHERE relnamespace = 'tplqueue'::regnamespace)
    SELECT concat_ws(' ', relname, relkind, relpersistence, reloptions, pg_get_indexdef(oid)) FROM ours
    UNION ALL SELECT concat_ws(' ', table_name, ordinal_position, column_name, data_type, collation_name, is_nullable,
        column_default) FROM information_schema.columns WHERE table_schema = 'tplqueue'
    UNION ALL SELECT concat_ws(' ', relname, pg_get_constraintdef(c.oid))
        FROM ours JOIN pg_constraint c ON conrelid = ours.oid
    UNION ALL SELECT pg_get_triggerdef(t.oid) FROM ours JOIN pg_trigger t ON tgrelid = ours.oid
    UNION ALL SELECT concat_ws(' ', sequencename, data_type, increment_by, cache_size, cycle)
        FROM pg_sequences WHERE schemaname = 'tplqueue'
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'tplqueue'::regnamespace
    UNION ALL SELECT 'format ' || format || ' ' || shape FROM tplqueue.store
"""
SQLITE_SCHEMA = """
    SELECT sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite%'
    UNION ALL SELECT 'format ' || user_version FROM pragma_user_version
    UNION ALL SELECT shape FROM store
    UNION ALL SELECT 'application ' || application_id FROM pragma_application_id
"""


def restore(number, url):
    if url.startswith("sqlite"):
        shutil.copyfile(FOLDER / f"{number}.sqlite", url.removeprefix("sqlite:///"))
    else:
        with psycopg.connect(url) as connection:
            connection.execute("DROP SCHEMA IF EXISTS tplqueue CASCADE")
            connection.execute((FOLDER / f"{number}.sql").read_bytes())


def migrate(url):
    with closing(Kernel().cache(url)) as cache:
        return cache.migrate()


def schema_of(url):
    """What the database says that it holds, without comments and layout."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            found = db.execute(SQLITE_SCHEMA).fetchall()
    else:
        with psycopg.connect(url) as connection:
            found = connection.execute(POSTGRES_SCHEMA).fetchall()
    return sorted(" ".join(re.findall(r"\w+|\S", re.sub(r"--.*", "", text))) for (text,) in found)


def sql(url, statement):
    """Run SQL, in which tables need no schema, and return its rows."""
    if url.startswith("sqlite"):
        connection = sqlite3.connect(url.removeprefix("sqlite:///"), timeout=60, isolation_level=None)
    else:
        connection = psycopg.connect(url, autocommit=True, options="-c search_path=tplqueue")
    with closing(connection):
        cursor = connection.execute(statement)
        return None if cursor.description is None else cursor.fetchall()


def format_of(url):
    return sql(url, "PRAGMA user_version" if url.startswith("sqlite") else "SELECT format FROM store")[0][0]


def contents(url):
    """The rows of `jobs`, `blobs` and `marks`, in the 31 columns at most that format 1 has."""
    return [{row[:31] for row in sql(url, f"SELECT * FROM {table}")} for table in ("jobs", "blobs", "marks")]
