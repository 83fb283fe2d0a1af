"""Runs one function over a stream of batches, on this machine's cores or on a Ray cluster, and keeps their order."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from triage.data.ahead import in_order

Work = Callable[[Any], Any]
Mapper = Callable[[Iterable[Any]], Iterator[Any]]
PROGRESS_SECONDS = 5
log = logging.getLogger(__name__)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def on_threads(work: Work, threads: int) -> Iterator[Mapper]:
    """Polars, SciPy and CatBoost release the interpreter's lock, so threads fill the cores with one copy of a model."""
    pool = ThreadPoolExecutor(threads)
    try:
        with threadpool_limits(1 if threads > 1 else None, "blas"):  # Its own threads would only spin beside ours.
            yield lambda items: in_order(items, lambda item: pool.submit(work, item).result, 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


class Progress:
    """Logs a count every few seconds."""

    def __init__(self, verb: str, already: int = 0) -> None:
        self.verb, self.already, self.count = verb, already, already
        self.started = self.shown = time.monotonic()

    def add(self, records: int) -> None:
        self.count += records
        if (now := time.monotonic()) - self.shown >= PROGRESS_SECONDS:
            self.shown, rate = now, (self.count - self.already) / (now - self.started)
            log.info("%s %s records (%s a second).", self.verb, f"{self.count:,}", f"{rate:,.0f}")
