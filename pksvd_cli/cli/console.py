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


class Console:
    """`stdout_is_taken`: an image goes to stdout, so results go to stderr."""

    # Whoever read stdout has gone. The work goes on, since the files are what matters.
    results_were_lost = False

    def __init__(self, *, as_json: bool = False, quiet: bool = False, stdout_is_taken: bool = False) -> None:
        self._as_json, self._quiet, self._stdout_is_taken = as_json, quiet, stdout_is_taken
        self._lock = threading.Lock()
        self._bar: Any = None
        self._sizes: Mapping[int, int] = {}
        self._shares_done: dict[int, float] = {}
        self._finished = 0

    def result(self, lines: Iterable[str], facts: dict[str, Any] | None = None) -> None:
        """Print the lines, or with `--json` the facts."""
        if self._as_json and facts is not None:
            from pksvd_cli.reports.data import strict_json

            self._print(strict_json(facts), to_stderr=False)
        elif not (self._as_json or self._quiet):
            for line in lines:
                self._print(printable(line), to_stderr=self._stdout_is_taken)

    def note(self, message: str) -> None:
        if not self._quiet:
            self._print(f"pksvd: {printable(message)}", to_stderr=True)

    def notes_on(self, name: object, notes: Iterable[str]) -> None:
        for note in notes:
            self.note(f"{name}: {note}")

    def remarks(self, record: "Record") -> None:
        """Why an input failed, or else its notes."""
        if record.error is None:
            self.notes_on(record.input, record.notes)
        else:
            self.error(f"{record.input}: {record.error}")

    def error(self, message: str) -> None:
        self._print(f"pksvd: error: {printable(message)}", to_stderr=True)

    def image(self, content: bytes) -> None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()

    @contextmanager
    def working(self, sizes: Mapping[int, int]) -> Iterator[None]:
        """On a terminal, show one bar for jobs of these sizes. Say so if kernels have to be compiled."""
        from pksvd_cli.kernels.compiling import on_first_compile

        with ExitStack() as stack:
            stack.enter_context(on_first_compile(lambda: self.note("compiling for this machine (first run only)")))
            if sizes and sys.stderr and sys.stderr.isatty() and not self._quiet:
                from tqdm import tqdm

                tqdm.set_lock(threading.RLock())  # Its default is a semaphore that would outlive Ctrl-C.
                bar = tqdm(total=sum(sizes.values()), bar_format=_BAR_FORMAT, leave=False, miniters=0, smoothing=0)
                self._bar, self._sizes = stack.enter_context(bar), sizes
                stack.callback(setattr, self, "_bar", None)
            yield

    def progress(self, job: int, stage: str, done: float) -> None:
        with self._lock:
            if self._bar is not None and job in self._sizes:
                count = f"{self._finished}/{len(self._sizes)} " if len(self._sizes) > 1 else ""
                self._bar.set_description_str(count + stage, refresh=False)
                step = (done - self._shares_done.get(job, 0)) * self._sizes[job]
                self._bar.update(min(step, self._bar.total - self._bar.n))
                self._shares_done[job] = done

    def finished(self, job: int) -> None:
        self._finished += job in self._sizes
        self.progress(job, "", 1)

    def _print(self, line: str, *, to_stderr: bool) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            try:
                click.echo(line, err=to_stderr)
            except OSError:
                Console.results_were_lost |= not to_stderr
                # Python flushes the stream once more as it ends.
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2 if to_stderr else 1)
            if self._bar is not None:
                self._bar.refresh()
