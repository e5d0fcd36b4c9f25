"""Graphs of jobs on bounded queues, with retries and observers."""

import importlib
from typing import TYPE_CHECKING

from tplqueue._dispatch.exits import run_loop
from tplqueue._frontend.blocking import BlockingQueue, BlockingRun
from tplqueue._frontend.run import Run
from tplqueue._frontend.statistics import Statistics
from tplqueue._frontend.token import CancelToken
from tplqueue._graph.data import DataJob, DataJobRoot, RootableJob
from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.limits import Concurrency, Rate
from tplqueue._graph.rules import Failure
from tplqueue._memory.queues import FifoQueue, ParallelQueue
from tplqueue._observe.events import JobEvent, Observer, Progress
from tplqueue._observe.hub import Subscription
from tplqueue._plugins.handlers import Handler, handler, is_handler
from tplqueue._plugins.kernel import Kernel
from tplqueue.contracts.current import CurrentJob, current_job
from tplqueue.contracts.errors import (
    CacheError,
    CacheUnavailable,
    CursorMoved,
    DuplicateKey,
    GraphError,
    JobCancelled,
    JobFailed,
    PermanentError,
    PluginError,
    QueueClosed,
    QueueFull,
    RunNotFound,
    SerializationError,
    Snooze,
    StoredError,
    TplqueueError,
    UnknownField,
)
from tplqueue.contracts.retry import NoRetry, Retry, RetryPolicy
from tplqueue.contracts.status import JobStatus
from tplqueue.hookspecs import hookimpl

if TYPE_CHECKING:
    from tplqueue._client.client import Client
    from tplqueue._client.info import (
        AttemptInfo,
        CacheStatistics,
        CursorMove,
        JobAttempts,
        JobData,
        JobInfo,
        LetterGroup,
        LimitInfo,
        RunInfo,
        RunPage,
        RunState,
        RunSummary,
        Wait,
        WorkerInfo,
    )
    from tplqueue._client.search import RunFilter
    from tplqueue._client.supervision import WorkerLeases
    from tplqueue._queue.cache_queue import CacheQueue
else:
    # These take half the time of the import. A program that stores no job needs none, and a producer no worker.
    _LOADED_ON_USE = ("_client.info", "_client.search", "_client.client", "_client.supervision", "_queue.cache_queue")

    def __getattr__(name: str) -> object:
        for module in _LOADED_ON_USE if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list({*globals(), *__all__})


__all__ = [
    "AttemptInfo",
    "BlockingQueue",
    "BlockingRun",
    "CacheError",
    "CacheQueue",
    "CacheStatistics",
    "CacheUnavailable",
    "CancelToken",
    "Client",
    "Concurrency",
    "CurrentJob",
    "CursorMove",
    "CursorMoved",
    "DataJob",
    "DataJobRoot",
    "DuplicateKey",
    "Failure",
    "FifoQueue",
    "GraphError",
    "Handler",
    "Job",
    "JobAttempts",
    "JobCancelled",
    "JobData",
    "JobEvent",
    "JobFailed",
    "JobInfo",
    "JobRoot",
    "JobStatus",
    "Kernel",
    "LetterGroup",
    "LimitInfo",
    "NoRetry",
    "Observer",
    "ParallelQueue",
    "PermanentError",
    "PluginError",
    "Progress",
    "QueueClosed",
    "QueueFull",
    "Rate",
    "Retry",
    "RetryPolicy",
    "RootableJob",
    "Run",
    "RunFilter",
    "RunInfo",
    "RunNotFound",
    "RunPage",
    "RunState",
    "RunSummary",
    "SerializationError",
    "Snooze",
    "Statistics",
    "StoredError",
    "Subscription",
    "TplqueueError",
    "UnknownField",
    "Wait",
    "WorkerInfo",
    "WorkerLeases",
    "current_job",
    "handler",
    "hookimpl",
    "is_handler",
    "run_loop",
]
