import json
import os
import signal
import socket
import sys
import time
import urllib.error
import urllib.request
from collections import Counter

import pytest

from tests.system.fleet import PATIENCE, ROOT, Process, wait_until
from tplqueue import Client

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

SLOTS = 8
EXAMPLE = ROOT / "docs" / "examples" / "ingestion"

# The example as it is, but for a call of the API that keeps a journal, takes time, and obeys two kinds of page.
WATCHED = """
import os, signal, time
import ingestion
from ingestion import app, extract_text

journal = os.open("journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def watched(page):
    os.write(journal, page + b"\\n")
    open(f"worker-{os.getpid()}", "w").close()
    time.sleep(0.006)  # long enough that the worker leases for its slots alone
    if page == b"kill" and not os.path.exists("killed"):
        os.mkdir("killed")
        os.kill(os.getpid(), signal.SIGKILL)
    while page.startswith(b"wait") and not os.path.exists("go"):
        time.sleep(0.01)
    return page.decode() if page.startswith(b"page-") else extract_text(page)  # 2,000 requests would take long

ingestion.extract_text = watched
"""


class Server:
    """The socket outlives each process, so a request waits until one is up."""

    def __init__(self, app, folder, listener, **variables):
        self.app, self.folder, self.listener, self.variables = app, folder, listener, variables
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.processes = []
        self.start()

    def start(self):
        descriptor = self.listener.fileno()
        self.server = Process(
            [sys.executable, "-m", "uvicorn", self.app, "--fd", str(descriptor), "--no-access-log"],
            self.folder / f"{self.app.partition(':')[0]}-{len(self.processes)}.log",
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(EXAMPLE), "no_proxy": "*"} | self.variables,
            pass_fds=[descriptor],
        )
        self.processes.append(self.server)

    def stop(self):
        for process in self.processes:
            process.crash()
            print(process.log)  # pytest shows it beside a failure

    def request(self, path, body=None):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            self.url + path, body, PATIENCE
        ) as answer:
            return json.load(answer)


class Service(Server):
    def upload(self, pages, tenant="north"):
        answer = self.request(f"/runs?tenant={tenant}", b"\f".join(pages))
        return f"/runs/{answer['id']}", self.folder / "ingested" / answer["document"]

    def wait_for(self, run, **expected):
        def reached():
            time.sleep(0.1)  # so that polling does not take the server's time
            status = self.request(run)
            return status if status.items() >= expected.items() else None

        return wait_until(reached)

    def started_pages(self):
        return Counter((self.folder / "journal").read_bytes().splitlines())


@pytest.fixture
def rate():
    return 100_000


@pytest.fixture
def api(tmp_path, rate):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        api = Server("ocr_api:app", tmp_path, listener, OCR_RATE=str(rate))
        yield api
        api.stop()


@pytest.fixture
def service(tmp_path, api):
    (tmp_path / "watched.py").write_text(WATCHED)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service = Service("watched:app", tmp_path, listener, OCR_URL=api.url, **api.variables)
        yield service
        service.stop()


def texts(document):
    return {int(path.stem): path.read_bytes() for path in document.glob("*.txt")}


def test_an_upload_shows_its_progress_and_a_bad_page_does_not_lose_the_others(service):
    run, document = service.upload([b"one two", b"\xff", b"wait for me", "żółć".encode()])
    under_way = service.wait_for(run, pages=4, read=2, failed=1)
    assert (under_way["status"], under_way["result"]) == ("RUNNING", None)

    (service.folder / "go").touch()
    done = service.wait_for(run, status="SUCCEEDED")
    assert (done["read"], done["failed"], done["result"]) == (3, 1, {"words": 6})
    assert list(done["errors"]) == ["page 2"] and "400" in done["errors"]["page 2"]
    assert texts(document) == {1: b"one two", 3: b"wait for me", 4: "żółć".encode()}

    with pytest.raises(urllib.error.HTTPError, match="404") as refusal:
        service.request("/runs/unknown")
    refusal.value.close()


@pytest.mark.parametrize("rate", [25])
def test_two_workers_serve_several_tenants_in_turn_and_the_api_refuses_nothing(service, api):
    service.start()
    api.request("/counts")  # or requests would pile up before it, and arrive at once
    wait_until(lambda: all("startup complete" in process.log for process in service.processes))
    with Client(f"sqlite:///{service.folder}/ingested/jobs.db", "ingestion") as client:
        client.pause("ingestion.page/v1")  # so that the order does not depend on how fast the uploads are
        sizes = {"north": 120, "south": 4, "east": 4}
        runs = {tenant: service.upload([tenant.encode()] * size, tenant)[0] for tenant, size in sizes.items()}
        wait_until(lambda: client.statistics().ready_by_payload == {"ingestion.page/v1": 128})
        client.resume("ingestion.page/v1")
    for tenant, size in sizes.items():
        done = service.wait_for(runs[tenant], status="SUCCEEDED")
        assert (done["read"], done["result"]) == (size, {"words": size})
    assert api.request("/counts") == {"accepted": 128, "refused": 0}
    assert set((service.folder / "journal").read_text().split()[40:]) == {"north"}
    assert len(list(service.folder.glob("worker-*"))) == 2


@pytest.mark.parametrize("rate", [1])
def test_the_api_refuses_a_caller_who_comes_too_fast(api):
    with pytest.raises(urllib.error.HTTPError, match="429") as refusal:
        list(map(api.request, ["/"] * 100, [b"1"] * 100))
    refusal.value.close()
    assert api.request("/counts")["refused"] == 1


def test_a_cancelled_upload_starts_no_more_pages(service):
    run, _ = service.upload(b"wait %d" % number for number in range(100))
    wait_until(lambda: len(service.started_pages()) == SLOTS)
    assert service.request(f"{run}/cancel", b"") == {"cancelled": True}

    (service.folder / "go").touch()
    assert service.wait_for(run, status="CANCELLED")["result"] is None
    assert len(service.started_pages()) <= SLOTS + 1  # the split was very short, so one may have been leased ahead
    assert service.request(f"{run}/cancel", b"") == {"cancelled": False}


def test_killed_at_page_1500_of_2000_it_repeats_only_the_pages_in_flight(service):
    pages = {number: b"kill" if number == 1500 else b"page-%d" % number for number in range(1, 2001)}
    run, document = service.upload(pages.values())
    assert service.server.exit_status() == -signal.SIGKILL
    assert 1400 < len(texts(document)) < 2000

    service.start()
    done = service.wait_for(run, status="SUCCEEDED")
    assert (done["read"], done["result"]) == (2000, {"words": 2000})
    assert texts(document) == pages
    repeated = service.started_pages() - Counter(pages.values())
    assert b"kill" in repeated and repeated.total() <= 2 * SLOTS
