"""What adapters implement, and the checks that they share with core."""

from tplqueue.contracts.cache import ALL_QUEUES, NO_LIMIT, Cache, MarkKind, Transaction, insert_runs
from tplqueue.contracts.causes import cause_of
from tplqueue.contracts.config import checked_config
from tplqueue.contracts.current import running_as
from tplqueue.contracts.errors import Conflict
from tplqueue.contracts.executor import KillableExecutor, ReportProgress, ignoring_executors
from tplqueue.contracts.follow_up import FollowUp
from tplqueue.contracts.middleware import Middleware
from tplqueue.contracts.monitor import Monitor
from tplqueue.contracts.retry import RetrySpec, backing_off_with, next_retry
from tplqueue.contracts.rows import BlobKey, JobKey, JobRow, NewRun, ReadyPlace, RootQuery, Stage, Tally
from tplqueue.contracts.scheduler import Scheduler
from tplqueue.contracts.serializer import MOST_BYTES, Serializer, StoredAs
from tplqueue.contracts.signatures import signature
from tplqueue.contracts.values import Duration, label, limit, optional_limit, seconds, unknown

__all__ = [
    "ALL_QUEUES",
    "MOST_BYTES",
    "NO_LIMIT",
    "BlobKey",
    "Cache",
    "Conflict",
    "Duration",
    "FollowUp",
    "JobKey",
    "JobRow",
    "KillableExecutor",
    "MarkKind",
    "Middleware",
    "Monitor",
    "NewRun",
    "ReadyPlace",
    "ReportProgress",
    "RetrySpec",
    "RootQuery",
    "Scheduler",
    "Serializer",
    "Stage",
    "StoredAs",
    "Tally",
    "Transaction",
    "backing_off_with",
    "cause_of",
    "checked_config",
    "ignoring_executors",
    "insert_runs",
    "label",
    "limit",
    "next_retry",
    "optional_limit",
    "running_as",
    "seconds",
    "signature",
    "unknown",
]
