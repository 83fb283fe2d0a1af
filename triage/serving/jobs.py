"""Starts the months' jobs, one at a time."""

import queue
import subprocess
import sys
import threading
from collections.abc import Mapping

from triage.serving.months import Month, Months


class Jobs:
    """Each runs in a process of its own, so that a large month neither slows scoring nor takes the server down."""

    def __init__(self, months: Months, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._waiting: queue.SimpleQueue[Month] = queue.SimpleQueue()
        self.crashed: set[int] = set()
        """Months whose job died. That is not written down, so a restart of the server tries them again."""
        for month in months.all():
            if month.status.state == "working":
                self.start(month)
        threading.Thread(target=self._work, daemon=True).start()

    def start(self, month: Month) -> None:
        self.crashed.discard(month.number)
        self._waiting.put(month)

    def _work(self) -> None:
        while month := self._waiting.get():
            # A traceback could quote a record, so the job's output goes nowhere.
            command, nowhere = [sys.executable, "-m", "triage.serving.job", str(month.folder)], subprocess.DEVNULL
            if subprocess.run(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=self._environment).returncode:
                self.crashed.add(month.number)
