"""Runs one function over a stream of batches, on this machine's cores or on a Ray cluster, and keeps their order."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from triage.data.ahead import in_order
from triage.threads import thread_pool

Work = Callable[[Any], Any]
Mapper = Callable[[Iterable[Any]], Iterator[Any]]
PROGRESS_SECONDS = 5
log = logging.getLogger(__name__)


@contextmanager
def on_threads(work: Work, threads: int) -> Iterator[Mapper]:
    """Threads fill the cores with one copy of a model."""
    with thread_pool(threads) as pool:
        yield lambda items: in_order(items, lambda item: pool.submit(work, item).result, 2 * threads)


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
