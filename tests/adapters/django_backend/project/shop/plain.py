"""Handlers for a worker that knows nothing of the backend, in a module that sets Django up by itself."""

from dataclasses import dataclass
from typing import ClassVar

import django
from asgiref.sync import sync_to_async
from django.db import connection

from tplqueue import handler

django.setup()


def backend_pid():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@dataclass
class Plain:
    payload_id: ClassVar[str] = "plain"


@dataclass
class Async:
    payload_id: ClassVar[str] = "async"


@handler
def plain(_: Plain) -> int:
    return backend_pid()


@handler
async def asynchronous(_: Async) -> int:
    return await sync_to_async(backend_pid)()
