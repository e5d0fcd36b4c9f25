"""The server's limits, which share one SQLSTATE whether or not they pass."""

import psycopg
import pytest

from tests.adapters.postgres.support import Echo, eventually, fan_in, sql, worker
from tplqueue import CacheError, CacheUnavailable

FULL = "too many notifications in the NOTIFY queue"


def refuse_commits(url, message, when):
    """Fail commits as a full queue does. Before PostgreSQL 17, it takes 8 GB to fill the real one."""
    sql(
        url,
        f"""
        CREATE SEQUENCE refusals;
        CREATE TABLE mended ();
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF EXISTS (SELECT FROM mended) THEN RETURN NULL; END IF;
            PERFORM nextval('refusals');
            RAISE '{message}' USING ERRCODE = '54000';
        END $$;
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT OR UPDATE ON tplqueue.jobs INITIALLY DEFERRED
        FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION refuse();
        """,
    )


async def test_a_job_that_succeeds_while_the_notification_queue_is_full_keeps_its_result(client, postgres_url):
    run_id = client.enqueue(fan_in(3))
    refuse_commits(postgres_url, FULL, "NEW.number = 0 AND NEW.stage = 'succeeded'")
    async with worker(postgres_url) as queue:
        await eventually(
            lambda: client.info(run_id).finished_at or sql(postgres_url, "SELECT last_value > 4 FROM refusals")[0]
        )
        sql(postgres_url, "INSERT INTO mended DEFAULT VALUES")
        assert await (await queue.get(run_id)) == 3


@pytest.mark.parametrize(
    ("message", "kind"),
    [(FULL, CacheUnavailable), ("total size of jsonb array elements exceeds the maximum", CacheError)],
)
def test_only_a_limit_that_passes_is_an_outage(client, postgres_url, message, kind):
    client.now()
    refuse_commits(postgres_url, message, "true")
    with psycopg.connect(postgres_url, autocommit=True) as callers:
        for connection in (None, callers):
            with pytest.raises(CacheError, match=message) as caught:
                client.enqueue(Echo(), connection=connection)
            assert type(caught.value) is kind
