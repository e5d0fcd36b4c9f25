"""A stand-in for somebody else's API: it reads a page, and refuses callers who come too fast."""

import os
import time

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import PlainTextResponse

RATE = int(os.environ.get("OCR_RATE", "10"))


class TokenBucket:
    """Fills at `RATE` tokens a second, and holds one second's worth."""

    def __init__(self) -> None:
        self.tokens, self.filled_at = float(RATE), time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self.tokens, self.filled_at = min(RATE, self.tokens + (now - self.filled_at) * RATE), now
        if self.tokens < 1:
            return False
        self.tokens -= 1
        return True


app = FastAPI()
bucket = TokenBucket()
counts = {"accepted": 0, "refused": 0}


@app.post("/", response_class=PlainTextResponse)
async def read(request: Request) -> str:
    if not bucket.take():
        counts["refused"] += 1
        raise HTTPException(429)
    counts["accepted"] += 1
    try:
        return (await request.body()).decode()
    except UnicodeDecodeError:
        raise HTTPException(400) from None


@app.get("/counts")
async def read_counts() -> dict[str, int]:
    return counts
