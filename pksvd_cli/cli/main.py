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

    codes: list[int] = []
    command = threading.Thread(target=lambda: codes.append(run()))
    command.start()
    while command.is_alive():
        command.join(0.1)
    # Otherwise the interpreter's last collection walks all of Numba's objects, which delays every exit.
    gc.freeze()
    sys.exit(codes[0] if codes else 1)


def _fill_closed_streams() -> None:
    """Otherwise the next file to be opened would take a closed stream's number, and receive what is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    from pksvd_cli.batch.execution.processes import abandon_work

    abandon_work()
    with suppress(OSError):
        os.write(2, b"\n" * os.isatty(2) + b"pksvd: interrupted\n")
    os._exit(128 + number)
