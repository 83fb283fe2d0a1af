"""Work that runs ahead of whoever takes its results, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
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
