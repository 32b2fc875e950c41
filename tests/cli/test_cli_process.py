"""What only a real process shows: signals, a full disk, a terminal, and the first run."""

import os
import pty
import resource
import shutil
import signal
import termios
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import pksvd_cli
from pksvd_cli.batch.execution.local import JOBS_PER_PROCESS

FAST = "--sigma 20 --preset fast"


def test_ctrl_c_while_compiling(start, image, files, tmp_path_factory):
    image("a.png")
    process = start("denoise a.png", env={"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))})
    assert b"compiling" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate() == (b"", b"pksvd: interrupted\n")
    assert process.returncode == 130
    assert set(files()) == {"a.png"}


def test_ctrl_c_while_writing_leaves_no_partial_file(start, files, wait_until):
    np.save("a.npy", np.random.default_rng(0).integers(0, 256, (2500, 2500, 3), np.uint8))
    process = start("denoise a.npy --sigma 0 -o out/a.webp")
    wait_until(lambda: any(Path().glob("out/.*")))
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert set(files("out")) <= {"a.webp"}
    assert all(files("out").values())


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_skip_existing_finishes_a_stopped_run(pksvd, start, image, files, stop, code):
    for seed in range(JOBS_PER_PROCESS + 8):
        image(f"in/{seed}.png", shape=(24, 24), seed=seed)
    pksvd(f"denoise in {FAST} -o whole --threads 1")
    process = start(f"denoise in {FAST} -o out --threads 2 --json")
    for _ in range(3):
        process.stdout.readline()
    process.send_signal(stop)
    # The worker process shares stderr, so this also waits for that to end.
    assert b"error" not in process.communicate()[1].lower()
    assert process.returncode == code
    if stop != signal.SIGKILL:  # That one may leave a partial file.
        assert files("out").items() <= files("whole").items()
    pksvd(f"denoise in {FAST} -o out --skip-existing")
    assert files("out") == files("whole")


def test_skip_existing_finishes_a_run_that_ran_out_of_space(pksvd, start, image, files):
    image("in/large.png", shape=(200, 200))
    image("in/small.png")
    limit = 10_000
    process = start("denoise in --sigma 0", prepare=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    errors = process.communicate()[1].decode().splitlines()
    assert process.returncode == 1
    assert len(errors) == 1
    assert "cannot write in_denoised/large.png" in errors[0]
    assert set(files("in_denoised")) == {"small.png"}
    pksvd("denoise in --sigma 0 --skip-existing")
    assert set(files("in_denoised")) == {"small.png", "large.png"}


def test_a_closed_stdout_ends_the_run_quietly(start, image):
    image("a.png")
    process = start("compare a.png a.png")
    process.stdout.close()
    assert process.stderr.read() == b""
    assert process.wait() == 1


def on_a_terminal(start, line):
    """Run a command on a pseudo-terminal. Returns its exit code, and all that it showed."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process = start(line, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    return process.wait(), shown.decode()


def test_a_terminal_gets_a_bar_and_no_image(start, image):
    image("a.png")
    code, shown = on_a_terminal(start, f"denoise a.png {FAST}")
    assert code == 0
    assert "100%|" in shown
    code, shown = on_a_terminal(start, "denoise a.png -o -")
    assert code == 2
    assert "terminal" in shown


@pytest.mark.slow
def test_eight_first_runs_at_once(start, image, files, tmp_path_factory):
    image("a.png")
    cache = {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    racing = [start(f"denoise a.png {FAST} -o out/{number}.png", env=cache) for number in range(8)]
    assert [process.wait() for process in racing] == [0] * 8
    assert start(f"denoise a.png {FAST} -o out/next.png", env=cache).communicate()[1] == b""
    assert len(files("out")) == 9
    assert len(set(files("out").values())) == 1


@pytest.mark.slow
def test_a_read_only_install_with_no_home(start, image, tmp_path):
    package = tmp_path / "site/pksvd_cli"
    shutil.copytree(Path(pksvd_cli.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder is wanted stops even root, whom permission bits do not.
    for folder in package.glob("**/"):
        (folder / "__pycache__").touch()
    Path("no").touch()
    nowhere = str(tmp_path / "no/home")
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR"], nowhere)
    image("a.png")
    process = start(f"denoise a.png {FAST} --report r.html", env=variables | {"PYTHONPATH": str(package.parent)})
    assert b"compiling" in process.communicate()[1]
    assert process.returncode == 0
    assert Path("a_denoised.png").exists()
