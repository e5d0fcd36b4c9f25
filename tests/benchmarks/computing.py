"""A job that computes in Python, for `tplqueue worker` and for its peers' commands to import."""

import time
from typing import ClassVar

import attrs

import tplqueue
from tests.system.journal import Journal

STEPS = 500_000
WARM_UP = -1
"""The index of the jobs that are sent until every process has run one. They only wait."""


def compute(index):
    began = time.time()
    if index == WARM_UP:
        time.sleep(0.02)
    else:
        sum(number * number for number in range(STEPS))
    Journal().note("computed", index, began=began)


@attrs.frozen
class Compute:
    payload_id: ClassVar[str] = "bench.compute/v1"
    index: int


@tplqueue.handler
def handle(payload: Compute) -> None:
    compute(payload.index)
