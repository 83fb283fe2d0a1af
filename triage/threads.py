"""Shares this machine's cores among jobs that run at once, so that no library starts more threads than are free."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")
_this_thread = threading.local()


def cores() -> int:
    """The cores that the caller may use: all of them, or its share if it is one of several jobs."""
    if _has_share():
        return _this_thread.cores
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[Any]:
    """For sparse or small products, where further BLAS threads would only spin. A pool has set it for its jobs."""
    return nullcontext() if _has_share() else threadpool_limits(1, "blas")


@contextmanager
def thread_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Polars, SciPy and the tree libraries release the interpreter's lock, so threads fill the cores."""
    take_share = partial(_take_share, max(cores() // threads, 1))
    pool = ThreadPoolExecutor(threads, initializer=take_share if threads > 1 else None)
    try:
        with one_blas_thread() if threads > 1 else nullcontext():
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def at_once(jobs: Sequence[Callable[[], Result]], most: int | None = None) -> list[Result]:
    """Each job's result, in order, with at most `most` of them running at a time."""
    # Three jobs on two cores end sooner if all start together than if the third runs alone.
    useful = len(jobs) if len(jobs) < 2 * cores() else cores()
    if (threads := min(useful, most or useful)) <= 1:
        return [job() for job in jobs]
    with thread_pool(threads) as pool:
        # The context tells a log which run the job belongs to.
        return [future.result() for future in [pool.submit(copy_context().run, job) for job in jobs]]


def _has_share() -> bool:
    return hasattr(_this_thread, "cores")


def _take_share(share: int) -> None:
    _this_thread.cores = share
