import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from pksvd_cli.cli.app import run


@dataclass
class Ran:
    """A command's exit code, stdout and stderr."""

    code: int
    out: str
    err: str

    @property
    def records(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return [json.loads(line, parse_constant=refuse) for line in self.out.splitlines()]

    @property
    def errors(self):
        return [line for line in self.err.splitlines() if line.startswith("pksvd: error: ")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pksvd(capsys):
    """Run a command line in this process and check its exit code. Extra words are passed unsplit."""

    def call(line, *words, code=0):
        exit_code = run([*line.split(), *map(str, words)])
        out, err = capsys.readouterr()
        ran = Ran(exit_code, out, err)
        assert ran.code == code, ran.err
        assert "unexpected" not in ran.err
        return ran

    return call


@pytest.fixture
def refused(pksvd, files):
    """Check that a command line gets one error line, and changes no file. Returns the line."""

    def call(line, *words, code=2):
        before = files()
        ran = pksvd(line, *words, code=code)
        assert ran.err.splitlines() == ran.errors
        assert len(ran.errors) == 1
        assert files() == before
        return ran.errors[0]

    return call


@pytest.fixture
def files():
    """The content of every file below a folder, hidden ones included."""

    def read(folder="."):
        paths = [path for path in Path(folder).rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}

    return read


@pytest.fixture
def image():
    """Write an 8-bit picture of a disc on a ramp, with white noise, and return its pixels."""

    def write(name, sigma=20, shape=(48, 56), seed=0):
        rows, columns = np.indices(shape[:2])
        ramp = 70 + 50 * columns / shape[1]
        in_disc = np.hypot(rows - 22, columns - 26) < 14
        clean = np.where(in_disc, ramp + 60, ramp)
        if len(shape) == 3:
            clean = clean[..., None] + 10 * np.arange(shape[2])
        noisy = clean + sigma * np.random.default_rng(seed).standard_normal(shape)
        pixels = noisy.round().clip(0, 255).astype(np.uint8)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(iio.imwrite("<bytes>", pixels, extension=Path(name).suffix or ".png"))
        return pixels

    return write


@pytest.fixture
def start():
    """Start `pksvd`, or another module, as a real process. It is killed when the test ends."""
    started = []

    def popen(line, *, module="pksvd_cli", env=None, prepare=lambda: None, **options):
        def before_exec():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # Shells make their background jobs ignore it.
            prepare()

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", module, *line.split()]
        environment = os.environ | (env or {})
        process = subprocess.Popen(command, env=environment, preexec_fn=before_exec, **pipes | options)
        started.append(process)
        return process

    yield popen
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def wait_until():
    """Poll a condition, and fail if it does not come true in three minutes."""

    def wait(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait
