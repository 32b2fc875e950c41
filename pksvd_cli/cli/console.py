"""All that the user sees: results on stdout, and progress, notes and errors on stderr."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from pksvd_cli.reports.escaping import printable

if TYPE_CHECKING:
    from pksvd_cli.reports.records import Record

_BAR_FORMAT = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc:<32.32}"
_STDOUT = 1
_STDERR = 2


class Console:
    """Prints lines and keeps the progress bar below them. Any thread may call it.

    Parameters
    ----------
    as_json : bool
        Results are printed as JSON, one object a line.
    quiet : bool
        Only errors are printed, and JSON if that is asked for.
    stdout_is_taken : bool
        An image goes to stdout, so results go to stderr.
    """

    # Whoever read stdout has gone. The work goes on, since the files are what matters.
    results_were_lost = False

    def __init__(self, *, as_json: bool = False, quiet: bool = False, stdout_is_taken: bool = False) -> None:
        self._as_json = as_json
        self._quiet = quiet
        self._stdout_is_taken = stdout_is_taken
        self._lock = threading.Lock()
        self._bar: Any = None
        # Both are keyed by a job's number.
        self._job_sizes: Mapping[int, int] = {}
        self._fractions_done: dict[int, float] = {}
        self._finished_jobs = 0

    def result(self, lines: Iterable[str], facts: dict[str, Any] | None = None) -> None:
        """Print the lines, or with `--json` the facts."""
        if self._as_json and facts is not None:
            from pksvd_cli.reports.data import strict_json

            self._print(strict_json(facts), to_stderr=False)
        elif not (self._as_json or self._quiet):
            for line in lines:
                self._print(printable(line), to_stderr=self._stdout_is_taken)

    def note(self, message: str) -> None:
        """Tell of something that is no error."""
        if not self._quiet:
            self._print(f"pksvd: {printable(message)}", to_stderr=True)

    def notes_on(self, name: object, notes: Iterable[str]) -> None:
        """Print each note after the name of the input that it is about."""
        for note in notes:
            self.note(f"{name}: {note}")

    def error_or_notes(self, record: Record) -> None:
        """Print why an input failed, or else its notes."""
        if record.error is None:
            self.notes_on(record.input, record.notes)
        else:
            self.error(f"{record.input}: {record.error}")

    def error(self, message: str) -> None:
        """Print an error, even with `--quiet`."""
        self._print(f"pksvd: error: {printable(message)}", to_stderr=True)

    def image(self, content: bytes) -> None:
        """Send an encoded image to stdout."""
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()

    @contextmanager
    def working(self, job_sizes: Mapping[int, int]) -> Iterator[None]:
        """On a terminal, show one bar for jobs of these sizes in pixels. Say so if kernels have to be compiled."""
        from pksvd_cli.kernels.compiling import on_first_compile

        def announce_compiling() -> None:
            self.note("compiling for this machine (first run only)")

        is_terminal = sys.stderr and sys.stderr.isatty()
        with ExitStack() as stack:
            stack.enter_context(on_first_compile(announce_compiling))
            if job_sizes and is_terminal and not self._quiet:
                stack.enter_context(self._progress_bar(job_sizes))
            yield

    def progress(self, job: int, stage: str, done: float) -> None:
        """Show that job number `job` is in `stage`, with the fraction `done` of all its work behind it."""
        with self._lock:
            if self._bar is None or job not in self._job_sizes:
                return
            label = stage
            if len(self._job_sizes) > 1:
                label = f"{self._finished_jobs}/{len(self._job_sizes)} {stage}"
            self._bar.set_description_str(label, refresh=False)

            step = (done - self._fractions_done.get(job, 0)) * self._job_sizes[job]
            remaining = self._bar.total - self._bar.n
            self._bar.update(min(step, remaining))
            self._fractions_done[job] = done

    def finished(self, job: int) -> None:
        """Count job number `job` as done."""
        if job in self._job_sizes:
            self._finished_jobs += 1
        self.progress(job, "", 1)

    @contextmanager
    def _progress_bar(self, job_sizes: Mapping[int, int]) -> Iterator[None]:
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # Its default is a semaphore that would outlive Ctrl-C.
        with tqdm(total=sum(job_sizes.values()), bar_format=_BAR_FORMAT, leave=False, miniters=0, smoothing=0) as bar:
            self._job_sizes = job_sizes
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def _print(self, line: str, *, to_stderr: bool) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            try:
                click.echo(line, err=to_stderr)
            except OSError:
                if not to_stderr:
                    Console.results_were_lost = True
                _silence(_STDERR if to_stderr else _STDOUT)
            if self._bar is not None:
                self._bar.refresh()


def _silence(descriptor: int) -> None:
    """Point a broken stream at the null device, since Python flushes it once more as it ends."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
