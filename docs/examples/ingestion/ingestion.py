"""A web service that takes its tenants' documents, and has a rate-limited API read their pages."""

import asyncio
import os
import urllib.request
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from fastapi import FastAPI, Query, Request
from fastapi.responses import JSONResponse

from tplqueue import CacheQueue, DataJob, Failure, JobStatus, Kernel, ParallelQueue, Rate, RunNotFound, handler

DATA = Path("ingested").resolve()
OCR_URL = os.environ.get("OCR_URL", "http://127.0.0.1:8001")
OCR_RATE = Rate("ocr", int(os.environ.get("OCR_RATE", "10")), per=1)


@dataclass(frozen=True)
class Split:
    payload_id: ClassVar[str] = "ingestion.split/v1"
    document: str


@dataclass(frozen=True)
class Page:
    payload_id: ClassVar[str] = "ingestion.page/v1"
    document: str
    number: int
    offset: int
    size: int


@dataclass(frozen=True)
class Summarize:
    payload_id: ClassVar[str] = "ingestion.summarize/v1"


def extract_text(page: bytes) -> str:
    with urllib.request.urlopen(OCR_URL, page, timeout=30) as response:
        return str(response.read(), "utf-8")


@handler
def split(payload: Split) -> DataJob[Any]:
    """Fan out: the graph returned here joins the run. A form feed parts one page from the next."""
    pages, offset = [], 0
    for number, page in enumerate((DATA / payload.document / "upload").read_bytes().split(b"\f"), 1):
        pages.append(DataJob(Page(payload.document, number, offset, len(page)), name=f"page {number}"))
        offset += len(page) + 1
    return DataJob(Summarize()).after(*pages, allow_failure=True)


@handler(limits=[OCR_RATE])  # for all workers together
def read_page(page: Page) -> int:
    """A job may run twice, and writing the same file again is harmless."""
    with (DATA / page.document / "upload").open("rb") as upload:
        upload.seek(page.offset)
        text = extract_text(upload.read(page.size))
    (DATA / page.document / f"{page.number}.txt").write_text(text, encoding="utf-8")
    return len(text.split())


@handler
def summarize(_: Summarize, inputs: list[int | Failure]) -> dict[str, int]:
    return {"words": sum(words for words in inputs if not isinstance(words, Failure))}


kernel = Kernel([split, read_page, summarize])
# With a short lease, the pages of a killed process are soon free.
queue = CacheQueue(f"sqlite:///{DATA}/jobs.db", ParallelQueue("ingestion", 8), kernel=kernel, lease=3)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    DATA.mkdir(exist_ok=True)
    async with queue:
        yield


app = FastAPI(lifespan=lifespan)


@app.exception_handler(RunNotFound)
def not_found(_: Request, error: RunNotFound) -> JSONResponse:
    return JSONResponse({"detail": "No such run"}, 404)


def save(content: bytes) -> str:
    """Keep an upload on disk, so that its jobs need only its name."""
    folder = DATA / uuid.uuid4().hex
    folder.mkdir()
    with (folder / "upload").open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return folder.name


@app.post("/runs", status_code=202)
async def upload(request: Request, tenant: Annotated[str, Query(pattern=r"^[\w-]{1,100}$")]) -> dict[str, str]:
    document = await asyncio.to_thread(save, await request.body())
    run = await queue.enqueue(Split(document), group=tenant)  # its pages inherit the group, and groups take turns
    return {"id": run.id, "document": document}


@app.get("/runs/{run_id}")
def status(run_id: str) -> dict[str, Any]:  # a Client blocks, and FastAPI runs a plain function on a thread
    info = queue.client.info(run_id)
    pages = info.payloads.get(Page.payload_id, {})
    return {
        "status": info.status.name,
        "pages": sum(pages.values()),
        "read": pages.get(JobStatus.SUCCEEDED, 0),
        "failed": pages.get(JobStatus.FAILED, 0),
        "errors": {failure.name: str(failure.error) for failure in info.errors},
        "result": queue.client.result(run_id) if info.status is JobStatus.SUCCEEDED else None,
    }


@app.post("/runs/{run_id}/cancel")
def cancel(run_id: str) -> dict[str, bool]:
    return {"cancelled": queue.client.cancel(run_id)}
