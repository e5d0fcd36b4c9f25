"""How soon the dashboard answers with a million stored jobs: `python -m tests.benchmarks.dashboard`."""

import json
import statistics
import tempfile
import time

from tests.adapters.dashboard.helpers import serving
from tests.servers import Postgres
from tests.stored.helpers import Orphan, Step
from tplqueue import Client, DataJob, DataJobRoot, Kernel
from tplqueue.contracts import JobRow, Stage
from tplqueue_adapters.dashboard import Dashboard

STAGES = [Stage.SUCCEEDED] * 60 + [Stage.READY] * 29 + [Stage.FAILED]
SINGLES, FAN_OUT, BATCH = 900_000, 100_000, 9_000
ERROR = json.dumps({"job_id": "", "name": "send", "summary": "OSError", "traceback": "a line\n" * 200}).encode()


def fill(url):
    """Write the rows of a day's runs of one job, and enqueue one large run. Return that one's id."""
    cache, now = Kernel().cache(url), time.time()
    cache.open(create=True)

    def row(number):
        run_id, stage, at = f"{number:032x}", STAGES[number % len(STAGES)], now - 86_400 * (1 - number / SINGLES)
        ended = None if stage is Stage.READY else at
        fixed = (run_id, 0, "default", run_id, None, Step.payload_id, "json", None, None, None, 0, at)
        return JobRow(*fixed, sequence=number, stage=stage, due_at=ended, finished_at=ended, size=1)

    for start in range(0, SINGLES, BATCH):
        rows = [row(number) for number in range(start, start + BATCH)]
        with cache.transaction() as transaction:
            transaction.add(rows)
            transaction.write({(row.run_id, 0, "error"): ERROR for row in rows if row.stage is Stage.FAILED})
    run_id = Client(cache).enqueue(DataJobRoot(Orphan()).after(*(DataJob(Step("")) for _ in range(FAN_OUT - 1))))
    cache.close()
    return run_id


def timed(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - began) * 1000


def measure(url, run_id):
    pages = {
        "overview": ("overview", {}),
        "chart": ("chart", {}),
        "succeeded runs": ("runs", {"state": "succeeded"}),
        "waiting runs": ("runs", {"state": "waiting"}),
        "dead letters": ("runs", {"state": "failed"}),
        "the large run": ("run", {"id": run_id}),
    }
    for name, (topic, query) in pages.items():
        first, further = [], []
        for _ in range(5):
            with serving(Dashboard(url, without_token=True)) as site:
                first.append(timed(site.data, topic, **query))
                further.append(timed(site.data, topic, **query))
        print(f"  {name}: {statistics.median(first):.0f} ms, then {statistics.median(further):.0f} ms", flush=True)
    with serving(Dashboard(url, without_token=True)) as site:
        letters = site.data("runs", state="failed")["runs"][:5]
        print(f"  retry: {statistics.median(timed(site.act, 'retry', run['id']) for run in letters):.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        print("SQLite")
        url = f"sqlite:///{folder}/jobs.db"
        measure(url, fill(url))
    with Postgres() as server:
        print("PostgreSQL")
        run_id = fill(server.url())
        server.execute("VACUUM ANALYZE")
        measure(server.url(), run_id)


if __name__ == "__main__":
    main()
