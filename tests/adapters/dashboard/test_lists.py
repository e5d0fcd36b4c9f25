"""Finding runs, over HTTP."""

from tests.core.helpers import NEVER
from tests.stored.helpers import Orphan, Step, ended, job, root, worker_on
from tplqueue import Client


def listed(site, **query):
    return [run["id"] for run in site.data("runs", **query)["runs"]]


def test_pages_reach_every_run_in_either_order(site, client):
    ids, found, after = client.enqueue_many([Step(str(number)) for number in range(620)]), [], {}
    while after is not None:
        page = site.data("runs", order="oldest", **after)
        found += [run["id"] for run in page["runs"]]
        after = page["next"] and {"after": page["next"]}
    assert (found, listed(site), site.data("count")) == (ids, ids[:-51:-1], 620)


def test_a_list_merges_the_queues_or_keeps_to_a_filter(cache_url, site, client):
    with Client(cache_url, "other") as other:
        first = other.enqueue(root("r"), key="a&b=c", delay=NEVER)
        between = client.now().timestamp()
        second = client.enqueue(Orphan(), lane="<x>\n", group="g")
    assert listed(site, state="waiting") == [second, first]
    for query in ({"queue": "other"}, {"name": "r"}, {"key": "a&b=c"}, {"until": between}):
        assert listed(site, **query) == [first]
    for query in ({"lane": "<x>\n"}, {"group": "g"}, {"payload_id": Orphan.payload_id}, {"since": between}):
        assert listed(site, **query) == [second]
    assert listed(site, queue="\0") == listed(site, state="running") == []


def test_a_wrong_address_is_told_what_is_wrong(site):
    for query in ("show=nothing", "since=nan", "until=1e99", "job=-1", f"job={'9' * 5_000}"):
        assert site.status("GET", f"/api/events?{query}") == 400
    assert "unknown state 'asleep'" in site.event("runs", state="asleep")["trouble"]
    assert "the page before" in site.event("runs", after="x")["trouble"]
    assert site.data("run", id="no such\0run") is None


def test_a_run_is_found_by_its_id_as_pasted_its_key_or_its_lane(site, client):
    run_id, _ = client.enqueue(Step("a"), key="order-17", lane="mine"), client.enqueue(Step("b"))
    for text in (f"{run_id.upper()} ", run_id[:-4], "order-17", "mine"):
        assert [run["id"] for run in site.data("search", text=text)["runs"]] == [run_id]
    assert site.data("run", id=f"{run_id.upper()} ")["id"] == run_id


async def test_a_dead_letter_names_the_job_that_failed_it_and_is_counted_by_its_cause(cache_url, site, app):
    async with worker_on(cache_url, app.step) as queue:
        await ended(
            await queue.enqueue(root("r").after(job("harmless", 1), allow_failure=True).after(job("needed", 1)))
        )
    (letter,) = site.data("runs", state="failed")["runs"]
    assert (letter["error"]["name"], "raise BoomError(label)" in letter["error"]["traceback"]) == ("needed", True)
    assert [(group["cause"], group["count"]) for group in site.data("causes")] == [("BoomError: needed", 1)]
    assert site.data("run", id=letter["id"])["job"]["name"] == "needed"
