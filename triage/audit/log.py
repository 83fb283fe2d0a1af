"""A folder's log: the `triage` logger's records from the run that is writing it, and from no other."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from triage.audit.portable import portable_text

_logger = logging.getLogger("triage")
_current: ContextVar[logging.Handler | None] = ContextVar("run_log", default=None)
_level_lock = threading.Lock()


class _RunLog(logging.FileHandler):
    level_to_restore = logging.NOTSET

    def filter(self, record: logging.LogRecord) -> bool:
        return _current.get() is self and self.stream is not None

    def format(self, record: logging.LogRecord) -> str:
        # Tracebacks are left out: they hold paths, and may quote a record.
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{stamp} {record.levelname} {portable_text(record.getMessage())}"


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Log this thread's records to a file. A worker thread joins in through `contextvars.copy_context().run`."""
    handler = _RunLog(path, encoding="utf-8", errors="backslashreplace")
    handler.setLevel(logging.INFO)
    with _level_lock:
        others = _open_logs()
        handler.level_to_restore = others[0].level_to_restore if others else _logger.level
        _logger.setLevel(min(_logger.getEffectiveLevel(), logging.INFO))
        _logger.addHandler(handler)
    outer = _current.get()
    _current.set(handler)
    try:
        yield
    finally:
        _current.set(outer)
        with _level_lock:
            _logger.removeHandler(handler)
            if not _open_logs():
                _logger.setLevel(handler.level_to_restore)
        with suppress(OSError):  # A full disk is reported by whichever write meets it next.
            handler.close()


def _open_logs() -> list[_RunLog]:
    return [handler for handler in _logger.handlers if isinstance(handler, _RunLog)]
