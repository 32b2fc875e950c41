"""Worker processes for long runs of small images, whose time goes mostly to Python and so holds the GIL.

A worker takes pickled calls on stdin and answers on stdout. When stdin closes, for whatever reason, it cleans
up and ends at once. The pools of `multiprocessing` outlive a killed parent, and leak semaphores.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from pksvd_cli.batch.outputs.writing import abandon_writes
from pksvd_cli.errors import PksvdError

# How long a dismissed worker gets to clean up before it is killed.
_ENDING_SECONDS = 0.5

_running: list[WorkerProcess] = []
_starting = threading.Lock()
_abandoned = threading.Event()


class WorkerProcess:
    """A child process that runs one call at a time."""

    def __init__(self) -> None:
        with _starting:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # Ctrl-C is for the parent to act on. Each system ignores the other's way to say so.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            _running.append(self)
        assert self._process.stdin and self._process.stdout
        self._calls = self._process.stdin
        self._answers = self._process.stdout

    def call[Result](self, function: Callable[[], Result]) -> Result:
        """Run `function` in the worker, and return its result. Raises PksvdError if the process dies."""
        try:
            # Pickled twice, so that the worker's main thread imports nothing and keeps watching stdin.
            pickle.dump(pickle.dumps(function), self._calls)
            self._calls.flush()
            return pickle.load(self._answers)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            if _abandoned.is_set():
                threading.Event().wait()  # This process is about to end, and the image is not to blame.
            raise PksvdError("the process working on it died, perhaps for want of memory") from error

    def dismiss(self) -> None:
        """Tell it to end, by closing its stdin."""
        with suppress(OSError):
            self._calls.close()

    def wait_or_kill(self) -> None:
        """Give a dismissed worker a moment to end by itself."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_SECONDS)
        self._process.kill()

    def close(self) -> None:
        """End it, and release its pipes."""
        self.dismiss()
        self.wait_or_kill()
        self._answers.close()
        _running.remove(self)


def abandon_work() -> None:
    """End all workers and all writes, and leave no partial file. The caller must then end this process."""
    _abandoned.set()
    _starting.acquire()  # It is never released, so that no new worker starts.
    workers = list(_running)
    for worker in workers:
        worker.dismiss()
    abandon_writes()
    for worker in workers:
        worker.wait_or_kill()


def _serve() -> None:
    """The worker's main loop."""
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr  # A stray `print` must not get among the answers.

    def answer(call: bytes) -> None:
        with suppress(BrokenPipeError):
            function = pickle.loads(call)
            pickle.dump(function(), answers)
            answers.flush()

    # The parent would wait for ever on a call that raised.
    threading.excepthook = lambda failure: os._exit(1)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            call = pickle.load(sys.stdin.buffer)
            threading.Thread(target=answer, args=[call]).start()
    abandon_writes()
    os._exit(0)


if __name__ == "__main__":
    _serve()
