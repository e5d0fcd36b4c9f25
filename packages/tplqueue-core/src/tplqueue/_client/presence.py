"""The workers that a queue has, and those that it has lost."""

import json

import attrs

from tplqueue._client.info import WorkerInfo
from tplqueue._graph.job import moment
from tplqueue.contracts.cache import Transaction

_MOST_GONE = 100


def workers(transaction: Transaction, queue: str) -> tuple[WorkerInfo, ...]:
    """List a queue's live workers."""
    return tuple(_info(*mark) for mark in sorted(transaction.marks(queue, "worker").items()))


def gone_workers(transaction: Transaction, queue: str) -> tuple[WorkerInfo, ...]:
    """List the latest of the workers that have fallen silent without signing off."""
    live = transaction.marks(queue, "worker")
    seen = transaction.marks(queue, "seen")
    live |= transaction.marks(queue, "worker")  # on both sides, since one may come or go between two reads
    gone = [_info(*mark) for mark in seen.items() if mark[0] not in live]
    return tuple(sorted(gone, key=lambda worker: str(worker.last_seen), reverse=True)[:_MOST_GONE])


def _info(worker_id: str, mark: str) -> WorkerInfo:
    about, known = json.loads(mark), attrs.fields_dict(WorkerInfo).keys() - {"id"}  # a later version may say more
    about["last_seen"] = moment(about.get("last_seen"))
    return WorkerInfo(id=worker_id, **{key: value for key, value in about.items() if key in known})
