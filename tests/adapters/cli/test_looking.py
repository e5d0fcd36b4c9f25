import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

from tests.adapters.cli.support import complaint, lines, work
from tests.core.helpers import PATIENCE
from tests.stored.helpers import App, Orphan, Step, eventually, job, root, tries, worker_on
from tplqueue import Client, DataJob, JobStatus, current_job, handler
from tplqueue_adapters.cli._tree import layout

HOSTILE = "[red]:smile:\x1b[2J\x9b\r"
ESCAPED = r"[red]:smile:\x1b[2J\x9b\r"


def tree(result):
    return lines(result)[lines(result).index("Job | Attempts | State") + 2 :]


async def test_status_tells_what_runs_what_failed_and_what_no_worker_handles(cache_url, tplqueue, client):
    app = App()
    app.gate("slow")
    dead, slow = client.enqueue(root("bad", fails=1)), client.enqueue(root("slow"))
    orphan = client.enqueue(Orphan())
    with Client(cache_url, "mail") as mail:
        mail.enqueue(Step("later"), delay=3600)
    async with worker_on(cache_url, app.step):
        await eventually(lambda: client.statistics().dead_letters and "slow" in app.calls)
        await eventually(lambda: client.statistics().workers)
        shown, data = "\n".join(lines(tplqueue("status"))), json.loads(tplqueue("status", "--json").stdout)
    for expected in (
        r"default \| 1 \| 1 \| 0 \| 0 \| 1 \| 0 \| 0\nmail \| 0 \| 0 \| 1 \| 0",
        r"default: 2 unfinished runs, 1 dead letter; the oldest ready job is \d+s old",
        rf"Worker {os.getpid()} on .*, 4 slots: test.step/v1",
        r"No live worker handles test.orphan/v1 \(1 job ready\)",
        r"Last failure, \d+s ago: bad: BoomError: bad",
        rf"{slow} \| running .*\n{orphan} \| waits: handler .*\n{dead} \| failed",
        r"mail: 1 unfinished run, 0 dead letters\n  No live worker",
    ):
        assert re.search(expected, shown), shown
    default, mail = data["queues"]
    assert (default["running"], default["unhandled"], mail["waiting"]) == (1, {"test.orphan/v1": 1}, 1)
    assert [run["id"] for run in default["listed_runs"]] == [slow, orphan, dead]


def test_status_of_a_misspelt_queue_suggests_the_nearest(tplqueue, client):
    client.enqueue(Step("a"))
    result = tplqueue("status", "--queue", "defualt", "--json")
    assert [queue["queue"] for queue in json.loads(result.stdout)["queues"]] == ["defualt"]
    assert "did you mean 'default'" in result.stderr


async def test_show_tells_what_each_job_of_a_diamond_waits_for(cache_url, tplqueue, client):
    app = App()
    app.gate("slow")

    @handler
    async def step(payload: Step):
        current_job().progress(3, 4)
        return await app.step(payload, [])

    source = job("source")
    branches = job("slow"), job("flaky", fails=1, retry=tries(2, 36_000)), DataJob(Orphan())
    run = client.enqueue(root("top", lane="a").after(*(each.after(source) for each in branches), job("bad", fails=1)))
    behind, later = client.enqueue(root("behind", lane="a")), client.enqueue(root("later", delay=36_000))

    def settled():
        jobs = {info.name: info for info in client.jobs(run)}
        return jobs["slow"].progress and jobs["flaky"].error and jobs["bad"].error and client.statistics().workers

    async with worker_on(cache_url, step):
        await eventually(settled)
        drawn = [re.sub(r"\d+[sh]\b", "T", line) for line in tree(tplqueue("show", run))]
    assert drawn[:11] == [
        "top | waits for a dependency",
        "├ slow | 1 | running for T, 3/4 (75%)",
        "│ └ #1 source | 1 | succeeded",
        "├ flaky | 1 | retries in T",
        "│ └ see #1 source",
        "├ test.orphan/v1 | no live worker handles test.orphan/v1",
        "│ └ see #1 source",
        "└ bad | 1 | failed",
        "",
        "Error in flaky",
        "    BoomError: flaky",
    ]
    assert tree(tplqueue("show", behind))[0] == "behind | waits for its lane, a"
    assert "This queue has no live worker." in lines(tplqueue("show", behind))
    assert re.fullmatch(r"later \| delayed, starts in (9|10)h", tree(tplqueue("show", later))[0])


def test_show_finds_the_front_of_a_deep_chain(tplqueue, client):
    chain = job("done")
    for number in range(1500):
        chain = job(f"link {number}").after(chain)
    run = client.enqueue(root("top").after(*(DataJob(Orphan()).after(chain) for _ in range(2))))
    shown = tplqueue("show", run, columns=80)
    assert any(line.endswith("… done | waits for a worker") for line in tree(shown))
    assert len(lines(shown)) < 25
    whole = tplqueue("show", run, "--all")
    assert sum("link" in line and "see" not in line for line in tree(whole)) == 1500
    assert max(map(len, whole.stdout.splitlines())) < 110


async def test_show_finds_why_a_wide_run_stands_still_past_its_first_jobs(store, tplqueue, client):
    leaves = [job(f"leaf {number}", fails=int(number == 1100)) for number in range(1200)]
    run = client.enqueue(root("top").after(*leaves, DataJob(Orphan())))
    async with worker_on(store, App().step):
        await eventually(lambda: client.statistics().succeeded == 1199 and client.statistics().failed)
        shown = lines(tplqueue("show", run))
    assert "test.step/v1 | 1 waiting, 1,199 succeeded, 1 failed" in shown
    assert any(line.endswith("leaf 1100 | 1 | failed") for line in shown)
    assert any(line.endswith("no live worker handles test.orphan/v1") for line in shown)
    assert len(shown) < 30
    assert not json.loads(tplqueue("show", run, "--json").stdout)["all_jobs_listed"]
    assert len(json.loads(tplqueue("show", run, "--json", "--all").stdout)["jobs"]) == 1202


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_accounts_for_every_job_once_and_stays_short(seed, tplqueue, client):
    chance = random.Random(seed)
    (model,) = client.jobs(client.enqueue(Step("model")))
    size, reach = chance.choice([5, 30, 31, 400]), chance.choice([2, 10, 400])
    edges = {number: set() for number in range(size)}
    for number in range(1, size):
        for _ in range(chance.randint(1, 3)):
            edges[chance.randrange(max(0, number - reach), number)].add(str(number))
    statuses = [JobStatus.SUCCEEDED, JobStatus.STORED, JobStatus.FAILED]
    jobs = [
        attrs.evolve(model, id=str(n), dependencies=sorted(to), payload_id=str(n % 40), status=chance.choice(statuses))
        for n, to in edges.items()
    ]
    drawn = layout(jobs, everything=False)
    ids = [line.job.id for line in drawn if line.job]
    assert len(set(ids)) == len(ids) == size - sum(line.left_out.total() for line in drawn if line.left_out)
    assert {each.id for line in drawn for each in line.elsewhere} <= set(ids)
    assert len(ids) <= 30
    assert sorted(line.job.id for line in layout(jobs, everything=True) if line.job) == sorted(map(str, edges))


@pytest.mark.parametrize("columns", [None, 60, 80, 200])
def test_stored_text_stays_text_and_ids_stay_whole(store, tplqueue, columns):
    with Client(store, HOSTILE) as client:
        run = client.enqueue(root(HOSTILE, fails=1, lane=HOSTILE, key=HOSTILE))
    work(store, HOSTILE)
    for command in (["status"], ["show", run], ["show", run, "--traceback"], ["dead", "list"], ["runs"]):
        result = tplqueue(*command, columns=columns)
        shown = "\n".join(lines(result))
        assert run in shown and ESCAPED in shown
        assert shown.replace("\n", "").isprintable()
        assert tplqueue(*command, "--json").stdout.replace("\n", "").isprintable()
    assert "Traceback (most recent call last):" in tplqueue("show", run, "--traceback").stdout
    assert json.loads(tplqueue("show", run, "--json").stdout)["run"]["errors"][0]["error"] == f"BoomError: {HOSTILE}"


@pytest.mark.parametrize(
    "command", ["status", "runs", "dead groups", "show a", "cancel a", "dead list", "dead retry --all", "dead drop a"]
)
def test_no_command_but_enqueue_creates_a_store(tplqueue, command):
    assert "typo.db" in complaint(tplqueue(*command.split(), "--cache", "sqlite:///typo.db", status=1))
    assert list(Path().iterdir()) == []


def test_reading_creates_no_tables(cache_url, tplqueue):
    assert complaint(tplqueue("status", status=1)) == complaint(tplqueue("status", status=1))


@pytest.mark.parametrize("command", ["status", "show", "plugins"])
@pytest.mark.parametrize("stray", ["postgresql://me:hunter2@localhost/db", "postgresql://localhost/?password=hunter2"])
def test_a_url_given_without_its_flag_keeps_its_password_to_itself(tplqueue, client, command, stray):
    assert "hunter2" not in complaint(tplqueue(command, stray, status=1 if command == "show" else 2))


def test_a_closed_pipe_and_a_narrow_encoding_cause_no_noise(store, client):
    run = client.enqueue(root("zoë"))
    command = [sys.executable, "-m", "tplqueue_adapters.cli", "show", run, "--cache", store]
    options = {"stderr": subprocess.PIPE, "timeout": PATIENCE, "env": os.environ | {"PYTHONIOENCODING": "ascii"}}
    assert rb"zo\xeb" in subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as closed:
        for more in ([], ["--json"]):
            assert subprocess.run(command + more, stdout=closed, check=False, **options).stderr == b""
