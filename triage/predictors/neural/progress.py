"""Progress with the time remaining, through the log, so that it reaches the terminal and the run folder alike."""

import logging
import time
from datetime import timedelta

EVERY_SECONDS = 15
log = logging.getLogger(__name__)


class Progress:
    def __init__(self, doing: str, total: float) -> None:
        self.doing, self.total, self.done = doing, total, 0.0
        self.started = self.reported = time.monotonic()

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        if (now := time.monotonic()) - self.reported >= EVERY_SECONDS:
            self.reported = now
            left = timedelta(seconds=round((now - self.started) * (self.total / self.done - 1)))
            log.info("%s: %.0f%% done, about %s left.", self.doing, 100 * self.done / self.total, left)
