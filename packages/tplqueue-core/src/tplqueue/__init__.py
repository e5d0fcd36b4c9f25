"""Graphs of jobs on bounded queues, with retries and observers."""

from tplqueue._dispatch.blocking import BlockingQueue, BlockingRun
from tplqueue._dispatch.exits import run_loop
from tplqueue._dispatch.queues import FifoQueue, ParallelQueue
from tplqueue._dispatch.run import Run
from tplqueue._dispatch.statistics import Statistics
from tplqueue._dispatch.token import CancelToken
from tplqueue._durable.client import Client
from tplqueue._durable.queue import CacheQueue
from tplqueue._durable.records import CacheStatistics, CursorMove, JobInfo, RunInfo, RunSummary, WorkerInfo
from tplqueue._graph.data import DataJob, DataJobRoot
from tplqueue._graph.job import Job, JobRoot
from tplqueue._graph.rules import Failure
from tplqueue._observe.events import JobEvent, Observer, Progress
from tplqueue._observe.hub import Subscription
from tplqueue._plugins.handlers import Handler, handler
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
    StoredError,
    TplqueueError,
)
from tplqueue.contracts.retry import NoRetry, Retry, RetryPolicy
from tplqueue.contracts.status import JobStatus
from tplqueue.hookspecs import hookimpl

__all__ = [
    "BlockingQueue",
    "BlockingRun",
    "CacheError",
    "CacheQueue",
    "CacheStatistics",
    "CacheUnavailable",
    "CancelToken",
    "Client",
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
    "JobCancelled",
    "JobEvent",
    "JobFailed",
    "JobInfo",
    "JobRoot",
    "JobStatus",
    "Kernel",
    "NoRetry",
    "Observer",
    "ParallelQueue",
    "PermanentError",
    "PluginError",
    "Progress",
    "QueueClosed",
    "QueueFull",
    "Retry",
    "RetryPolicy",
    "Run",
    "RunInfo",
    "RunNotFound",
    "RunSummary",
    "SerializationError",
    "Statistics",
    "StoredError",
    "Subscription",
    "TplqueueError",
    "WorkerInfo",
    "current_job",
    "handler",
    "hookimpl",
    "run_loop",
]
