"""Work that runs ahead of whoever takes its results, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import Any, TypeVar

Item = TypeVar("Item")


def in_order(items: Iterable[Item], start: Callable[[Item], Callable[[], Any]], ahead: int) -> Iterator[Any]:
    """`start` begins work on an item and gives a function that waits for it. At most `ahead` are under way."""
    waiting: deque[Callable[[], Any]] = deque()
    for item in items:
        waiting.append(start(item))
        if len(waiting) >= ahead:
            yield waiting.popleft()()
    while waiting:
        yield waiting.popleft()()


def prefetched(items: Iterator[Item], ahead: int) -> Iterator[Item]:
    """The same items, of which none may be None. A thread prepares the next ones while the caller works on this one."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = in_order(repeat(items), lambda rest: thread.submit(next, rest, None).result, 1 + ahead)
        yield from takewhile(lambda item: item is not None, coming)
    finally:
        thread.shutdown(cancel_futures=True)
