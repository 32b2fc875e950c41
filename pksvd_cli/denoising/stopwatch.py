"""Keeping time and reporting progress over the stages of a run."""

from collections import defaultdict
from time import perf_counter

from pksvd_cli.threads import Progress


class Stopwatch:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._name: str | None = None
        self._done = 0.0
        self._since = perf_counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def start(self, name: str, done: float) -> None:
        """End the current stage. `done` is the share of the whole run that is behind."""
        now = perf_counter()
        self._seconds[self._name or name] += now - self._since
        self._name = name
        self._done = done
        self._since = now
        self.report()

    def report(self) -> None:
        if self._name is not None:
            self._progress(self._name, self._done)

    def finish(self) -> dict[str, float]:
        """The seconds spent in each stage."""
        if self._name is not None:
            self.start(self._name, 1.0)
        return dict(self._seconds)
