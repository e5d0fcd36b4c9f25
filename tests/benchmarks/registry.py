"""Every benchmark by name: a function from the settings to its comparisons."""

from . import (
    backlog,
    distance,
    durable,
    events,
    flat,
    fleet,
    flow,
    footprint,
    function_tasks,
    graphs,
    growth,
    idle,
    large_runs,
    latency,
    noop,
    on_django,
    on_redis,
    payloads,
    rates,
    replay,
    slot_time,
    stored_growth,
)

REAL_WORK = {
    "slot-time": slot_time.slot_time,
    "slow-disk": slot_time.slow_disk,
    "round-trips": distance.round_trips,
    "payload-size": payloads.payload_size,
    "payload-ids": payloads.payload_ids,
    "snapshot": latency.snapshot,
    "peak-memory": payloads.peak_memory,
    "idle-queues": latency.idle_queues,
    "cancel-wait": large_runs.cancel_wait,
    "producer-wait": large_runs.producer_wait,
    "priority": latency.priority,
    "loop-stall": large_runs.loop_stall,
    "proxy": distance.proxy,
}
"""The headline: a database across a network, jobs that take time, and data of real size."""

BENCHMARKS = {
    **REAL_WORK,
    "coroutines": noop.coroutines,
    "suspending": noop.suspending,
    "observer": noop.observed,
    "functions": noop.functions,
    "graphs": graphs.graphs,
    "memory": footprint.memory,
    "import": footprint.import_time,
    "replay": replay.replay,
    "growth": growth.growth,
    "events": events.events,
    "enqueue": durable.enqueue,
    "drain": durable.drain,
    "function-task": function_tasks.function_task,
    "redis": on_redis.redis,
    "django": on_django.django,
    "steps": durable.steps,
    "idle": idle.idle,
    "fleet": fleet.fleet,
    "stored-growth": stored_growth.stored_growth,
    "backlog": backlog.backlog,
    "flat": flat.flat,
    "rates": rates.rates,
    "turns": flow.turns,
    "held-back": flow.held_back,
    "flow-cost": flow.flow_cost,
}

DISTRIBUTIONS = (
    *("tplqueue-core", "apsw", "psycopg"),
    *("aiojobs", "dask", "huey", "dbos", "pgqueuer", "asyncpg", "uvloop", "celery", "dramatiq"),
    *("django", "django-tasks-db"),
)
"""Those whose versions are printed beside the figures."""
