import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.stored.helpers import job, root, tries
from tplqueue import JobEvent, JobStatus

HOSTILE = 'é"}\\\n{"forged": 1}\r\x1b[2J\u2028\0\ud800'


class UnspeakableError(Exception):
    def __str__(self):
        raise RuntimeError("not a word")


def event(status=JobStatus.SUCCEEDED, name="job", job_id="j", at=1000.0, attempt=1, queue="q", **fields):
    return JobEvent(status, job_id, name, job_id, True, "id", queue, attempt, at, **fields)


async def run_mixed_graph(queue):
    """`flaky` succeeds at its second attempt, `broken` fails, and so `top` is skipped."""
    await queue.enqueue(root("top").after(job("flaky", 1, retry=tries(2)), job("broken", 1)))
    await queue.join()


class Scrape:
    """Prometheus's text, whose values are summed by name and labels. A metric that is not there gives `None`."""

    def __init__(self, text):
        self.samples = [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]

    @classmethod
    def of_port(cls, port):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=60) as response:
            return cls(response.read())

    def __call__(self, metric, **labels):
        found = [s.value for s in self.samples if s.name == f"tplqueue_{metric}" and labels.items() <= s.labels.items()]
        return sum(found) if found else None
