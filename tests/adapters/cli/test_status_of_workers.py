import json

from tests.adapters.cli.support import lines
from tplqueue import Kernel


def test_status_names_a_workers_stuck_jobs_and_broken_executors(tplqueue, client, url):
    about = {"host": "web-1", "pid": 7, "slots": 8, "payload_ids": ["mail"], "stuck": ["abc", "def"]}
    about |= {"broken": {"video": "BrokenProcessPool: \x1b[2J"}, "paused": True}
    cache = Kernel().cache(url)
    cache.open(create=False)
    with cache.transaction() as transaction:
        transaction.swap_mark("default", "worker", "w", None, json.dumps(about), transaction.now() + 3600)
    cache.close()
    shown = "\n".join(lines(tplqueue("status")))
    assert "Worker 7 on web-1, taking no new jobs, 8 slots: mail" in shown
    assert "2 jobs stuck after a timeout or cancel: abc, def" in shown
    assert r"Stopped taking video: BrokenProcessPool: \x1b[2J" in shown
