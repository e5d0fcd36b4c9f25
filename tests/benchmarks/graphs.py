"""Graphs of jobs that do nothing: the cost of dependencies."""

from functools import partial

from .checks import ran_in_order
from .harness import JOBS_PER_SECOND, Comparison, peer, timed
from .runners import GRAPHLIB, on_graphlib, on_tplqueue
from .shapes import chain, fan_in, layers


def rate(runner, graph):
    ran = []

    async def body(index):
        ran.append(index)

    seconds = timed(partial(runner, graph, body))
    ran_in_order(graph, ran)
    return len(graph) / seconds


def graphs(settings):
    generated = [shape(settings.size(20_000)) for shape in (chain, fan_in, layers)]
    on_dask = peer("peer_dask", "dask", "rate")
    for graph in [*generated, *settings.workflows]:
        race = partial(
            Comparison,
            title=f"{graph.name} of {len(graph):,} no-op jobs",
            unit=JOBS_PER_SECOND,
            ours=partial(rate, on_tplqueue, graph),
        )
        yield race(peers={GRAPHLIB: partial(rate, on_graphlib, graph)}, goal=None)
        dask = {f"Dask threaded, chunksize={size}": partial(on_dask, graph, size) for size in (1, 128)}
        yield race(peers=dask, goal=None)
