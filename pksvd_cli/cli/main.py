"""The `pksvd` process: its signals and its exit."""

import gc
import io
import os
import signal
import sys
import threading
from contextlib import suppress
from types import FrameType
from typing import NoReturn

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_STDERR = 2  # The last of the three standard file descriptors.
_SIGNAL_EXIT_BASE = 128  # Shells report death by a signal as this plus the signal's number.
_POLL_SECONDS = 0.1


def main() -> NoReturn:
    """Run the command on a second thread.

    Python handles signals only on the main thread, between bytecodes. Keeping that thread idle lets Ctrl-C
    act at once, also while a kernel, a codec or the compiler is busy.
    """
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As `nohup` arranges.
            signal.signal(number, _stop)
    _fill_closed_streams()
    # The kernels bring their own threads. A BLAS pool would only be slow to start and compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from pksvd_cli.cli.app import run

    exit_code = 1  # It stays so if the command ends in an exception.

    def run_command() -> None:
        nonlocal exit_code
        exit_code = run()

    command = threading.Thread(target=run_command)
    command.start()
    while command.is_alive():
        command.join(_POLL_SECONDS)
    # Otherwise the interpreter's last collection walks all of Numba's objects, which delays every exit.
    gc.freeze()
    sys.exit(exit_code)


def _fill_closed_streams() -> None:
    """Open the null device as each standard stream that is closed.

    Otherwise the next file to be opened would take a closed stream's number, and receive what is printed.
    """
    descriptor = os.open(os.devnull, os.O_RDWR)
    while descriptor <= _STDERR:
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    """The signal handler: remove partial files, end the workers, and exit at once."""
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.SIG_IGN)
    from pksvd_cli.batch.execution.processes import abandon_work

    abandon_work()
    message = b"pksvd: interrupted\n"
    if os.isatty(_STDERR):
        message = b"\n" + message  # The line holds the progress bar and the echoed ^C.
    with suppress(OSError):
        os.write(_STDERR, message)
    os._exit(_SIGNAL_EXIT_BASE + number)
